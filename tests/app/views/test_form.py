"""The form that starts a comparison. Its jobs are queued and never run: the stored comparison shows what was meant."""

import io

import numpy as np
import pytest
from PIL import Image
from streamlit.testing.v1 import AppTest

from app.views import navigation
from core.comparisons import create, storage
from core.comparisons.request import Request
from core.errors import Refused
from core.home import Home
from runners.records import digest
from tests.rigs import models
from tests.rigs.bundles import imported_without_files
from tests.rigs.models import T, node, value

PICTURE = ["batch", 3, "height", "width"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRTDIFF_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("TRTDIFF_RUNNERS", str(tmp_path_factory.mktemp("runners")))
        patch.setattr(create, "ensure_job_process", lambda home: None)
        patch.setattr(navigation, "open_results", lambda comparison_id: None)
        yield Home()


@pytest.fixture(scope="module")
def model_with(tmp_path_factory):
    def make(name, **shapes):
        inputs = [value(key, T.FLOAT, shape) for key, shape in shapes.items()]
        outputs = [value(f"{key}_out", T.FLOAT, shape) for key, shape in shapes.items()]
        nodes = [node("Relu", [key], [f"{key}_out"]) for key in shapes]
        return models.save(tmp_path_factory.mktemp("model") / name, nodes, inputs, outputs)

    return make


def new_page():
    from app.views import new

    new.show()


def open_page(like=None):
    page = AppTest.from_function(new_page, default_timeout=90)
    if like:
        page.query_params["like"] = like.id
    return page.run()


def said(page, role=""):
    assert not page.exception
    return " ".join(element.proto.body for element in page.get("html") if role in element.proto.body)


def alerts(page):
    return said(page, 'role="alert"')


def upload(page, key, *files):
    """Each file is a path, or a name and its bytes."""
    named = [file if isinstance(file, tuple) else (file.name, file.read_bytes()) for file in files]
    box = page.file_uploader(key=key)
    given = [(*file, "application/octet-stream") for file in named]
    return box.set_value(given if box.accept_multiple_files else given[0]).run()


def box_of(name):
    return f"tensor-{digest(name)[:12]}"


def field(page, label):
    return next(one for one in (*page.text_input, *page.selectbox) if one.label == label)


def picture(name, colour="red"):
    Image.new("RGB", (40, 30), colour).save(file := io.BytesIO(), "PNG")
    return name, file.getvalue()


def npz(name, **arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return name, file.getvalue()


def start(home, page):
    assert not alerts(page) and not page.button(key="start").disabled
    assert not alerts(page.button(key="start").click().run())
    return storage.load(home, storage.recent(home)[0])


def test_what_was_typed_outlives_bad_pictures_and_another_model(home, model_with):
    page = upload(open_page(), "model", model_with("first.onnx", images=PICTURE))
    upload(page, "pictures", picture("a.png"))
    page.multiselect(key="runner-others").select("ort")
    field(page, "Mean").set_value("0.25")
    page.text_area[0].set_value("--shapes=images:1x3x48x96").run()
    assert "1 picture → 96 × 48" in said(page)

    upload(page, "pictures", picture("a.png"), ("notes.jpg", b"not a picture"))
    assert "notes.jpg" in alerts(page) and page.button(key="start").disabled
    upload(page, "pictures", picture("a.png"))
    upload(page, "model", ("broken.onnx", b"not a model"))
    assert "broken.onnx" in alerts(page) and "First correct the model" in said(page)
    page.file_uploader(key="model").set_value(None).run()
    assert page.button(key="start").disabled

    started = start(home, upload(page, "model", model_with("second.onnx", images=PICTURE)))
    assert started.name == "second.onnx" and started.inputs.recipe.mean == (0.25, 0.25, 0.25)
    assert started.inputs.shapes == {"images": (1, 3, 48, 96)}
    assert [(cell.runner.id, cell.flags) for cell in started.matrix] == [
        ("ort", ""),
        ("ort", "--shapes=images:1x3x48x96"),
    ]


def test_every_input_has_a_box_whose_errors_come_at_once_and_the_batch_follows_its_tensor(home, model_with):
    shapes = {f"x{number}": ["batch", "length"] for number in range(18)}
    page = upload(open_page(), "model", model_with("many.onnx", **shapes))
    page.multiselect(key="runner-others").select("ort")
    page.text_area[0].set_value("--fp61")
    upload(page, box_of("x17"), npz("cube.npz", data=np.ones((2, 2, 2, 2), np.float32)))
    assert "cube.npz" in alerts(page) and "--fp16" in alerts(page)
    assert "First correct the flag sets and the input tensors" in said(page)

    page.text_area[0].set_value("")
    page.number_input(key="batch").set_value(4)
    upload(page, "tensors", npz("rest.npz", **dict.fromkeys(list(shapes)[:17], np.ones((1, 7), np.float32))))
    started = start(home, upload(page, box_of("x17"), npz("row.npz", data=np.ones((1, 7), np.float32))))
    assert started.inputs.origins == dict.fromkeys(shapes, "file")
    assert started.matrix[0].copies == 4 and "x17:4x7" in started.matrix[0].flags


@pytest.fixture(scope="module")
def earlier(home, model_with, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "old.png").write_bytes(picture("old.png")[1])
    np.save(folder / "prompt.npy", np.full((1, 5), 3, np.float32))
    request = Request(
        model=model_with("earlier.onnx", images=PICTURE, prompt=[1, 5]),
        pictures=[folder / "old.png"],
        tensors=[("prompt", folder / "prompt.npy")],
        runners=["ort"],
        flags=["--noTF32"],
        preset="yolox",
        preprocess={"size": "64x32", "mean": "7"},
    )
    return create.create(home, request)


def test_another_model_shows_what_it_keeps_and_new_pictures_replace_the_old(home, earlier):
    page = open_page(earlier)
    assert "1 picture and the tensor for prompt" in said(page) and "64 × 32, letterbox, top-left, BGR" in said(page)
    upload(page, "model", ("next.onnx", home.files.path(earlier.model.files.file).read_bytes()))
    assert start(home, page).inputs.samples == earlier.inputs.samples

    started = start(home, upload(page, "pictures", picture("new.png", "blue")))
    assert [one.name for one in started.inputs.pictures] == ["new.png"]
    assert started.inputs.recipe == earlier.inputs.recipe
    assert started.inputs.samples[0].tensors["prompt"] == earlier.inputs.samples[0].tensors["prompt"]
    assert [(cell.runner.id, cell.flags) for cell in started.matrix] == [("ort", "--noTF32")]


def test_a_request_keeps_what_the_other_model_allows_and_never_puts_noise_for_a_tensor(home, earlier, model_with):
    def like(**shapes):
        return create.create(home, Request(model=model_with("other.onnx", **shapes), like=earlier.id)).inputs

    fixed = like(images=[1, 3, 48, 48], prompt=[1, 5])
    assert fixed.recipe == earlier.inputs.recipe.replace(width=48, height=48)
    assert fixed.samples[0].tensors["prompt"] == earlier.inputs.samples[0].tensors["prompt"]
    for changed in {"prompt": [1, 6]}, {"text": [1, 5]}:
        with pytest.raises(Refused, match=r"prompt.* not fit"):
            like(images=PICTURE, **changed)


def test_a_checkbox_has_a_plain_name_for_screen_readers(home, model_with):
    page = upload(open_page(), "model", model_with("first.onnx", images=PICTURE))
    assert page.checkbox(key="runner-trt-10.8").label == "TensorRT 10.8"
    assert not [box.label for box in page.checkbox if set(box.label) & set("`[")]
    assert any(caption.value.endswith(" GB") for caption in page.caption)


def test_pictures_that_a_bundle_left_out_are_not_said_to_be_kept(home):
    page = open_page(imported_without_files(home))
    assert "without its pictures" in alerts(page) and "Kept from" not in said(page)
