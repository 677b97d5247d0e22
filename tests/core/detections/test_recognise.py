"""Look-alikes, models that are no detectors, real exporters' signatures, and the user's own choice."""

import json
from pathlib import Path

import numpy as np
import pytest

from core.detections.decode import decode
from core.detections.recognise import check_layout_name, decoder_named, preset_for, recognise
from core.errors import Refused
from core.models.info import ModelInfo, TensorInfo
from tests.rigs.detectors import CELLS, DETECTORS, SIZE, by_class, centre, model_for, objects, padded

EXPORTS = [json.loads(line) for line in Path(__file__).with_name("exports.jsonl").read_text().splitlines()]
rng = np.random.default_rng(0)


def guess(outputs, **model):
    return recognise(model_for(outputs, **model), outputs, SIZE)


def assert_finds_the_objects(decoder, outputs):
    (found,) = decode(decoder, outputs, 1, SIZE)
    found = found.take(found.detected(0.45))
    np.testing.assert_allclose(np.column_stack([found.xyxy, found.scores, found.labels]), objects(), atol=1e-3)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export["name"])
def test_real_exports_are_known_by_signature_and_shapes(export):
    model = ModelInfo.model_validate(export["model"])
    assert preset_for(model) == export["preset"]
    decoder = recognise(model, {name: np.zeros(shape) for name, shape in export["shapes"].items()}, export["size"])
    assert (decoder and decoder.layout) == export["layout"]
    if decoder:
        assert decoder.positional == (("output1",) if "seg" in export["name"] else ())
        kinds = {"seg": "mask", "mask-rcnn": "mask", "pose": "keypoints"}
        assert {kind for word, kind in kinds.items() if word in export["name"]} <= {e.kind for e in decoder.extras}


@pytest.mark.parametrize(
    "shape", [(1, 1000), (1, 7), (1, 6), (1, 300, 6), (1, 197, 768), (1, 84, len(CELLS)), (1, 21, 64, 64), (1,), ()]
)
@pytest.mark.parametrize("name", ["output", "logits", "y"])
def test_an_arbitrary_tensor_has_no_layout(name, shape):
    assert guess({name: rng.normal(size=shape)}) is None


@pytest.mark.parametrize("shape", [(1, 1000), (1, 7), (1, 300, 6), (1, 100, 17)])
def test_probabilities_have_no_layout(shape):
    assert guess({"y": rng.uniform(size=shape)}) is None


def test_a_classifier_gets_imagenet_normalisation():
    assert preset_for(model_for({"logits": np.zeros((1, 1000))}, picture="input")) == "imagenet"


def test_a_model_without_a_picture_input_has_no_layout():
    detector = DETECTORS["dfine-fused"]
    model = detector.model.replace(inputs=(TensorInfo(name="x", dtype="float32", shape=(1, 128, 64)),))
    assert recognise(model, detector.outputs(objects()), SIZE) is None


@pytest.mark.parametrize("layout", ["dfine-fused", "yolo-end-to-end", "ultralytics-rtdetr", "yolo-nms"])
@pytest.mark.parametrize("one_class", [False, True])
def test_six_columns_are_told_apart_by_their_values_alone(layout, one_class):
    (tensor,) = DETECTORS[layout].outputs(objects()).values()
    if one_class:
        tensor[..., 0 if layout == "dfine-fused" else 5] = 0
    assert guess({"y": tensor}, picture="x").layout == layout


def test_two_class_scores_are_not_a_score_and_a_class():
    outputs = {"output0": DETECTORS["ultralytics-rtdetr-raw"].outputs(objects())["output0"][..., :6]}
    assert guess(outputs).layout == "ultralytics-rtdetr-raw"


@pytest.mark.parametrize(("layout", "width"), [("yolov5", 6), ("yolov5", 7), ("yolox", 6), ("yolox-decoded", 6)])
def test_raw_heads_with_few_classes_are_not_finished_rows(layout, width):
    ((name, tensor),) = DETECTORS[layout].outputs(objects()).items()
    assert guess({name: tensor[..., :width]}).layout == layout


def test_a_yolo_that_uses_gridsample_is_not_rt_detr():
    outputs = DETECTORS["yolo-end-to-end"].outputs(objects())
    model = model_for(outputs, operators=["GridSample"], metadata={"task": "detect", "stride": "32", "head": "Detect"})
    assert (preset_for(model), recognise(model, outputs, SIZE).layout) == ("yolo", "yolo-end-to-end")


def test_a_transposed_yolov8_is_not_yolox():
    outputs = {"output": DETECTORS["yolov8"].outputs(objects())["output0"].swapaxes(1, 2)[..., :82]}
    assert_finds_the_objects(guess(outputs), outputs)


def test_masks_and_keypoints_are_not_classes_even_without_metadata():
    head = DETECTORS["yolov8"].outputs(objects())["output0"]
    extras = rng.normal(0, 3, (1, 51, len(CELLS)))
    seg = {"output0": np.hstack([head, extras[:, :32]]), "output1": np.ones((1, 32, 64, 80))}
    pose = {"output0": np.hstack([head, extras + 100])}
    assert guess(seg).positional == ("output1",)
    assert_finds_the_objects(guess(seg), seg)
    assert_finds_the_objects(guess(pose), pose)
    assert guess({"output0": np.hstack([head, extras[:, :1]])}) is None


def test_outputs_that_follow_the_rows_are_not_positional():
    outputs = DETECTORS["rf-detr"].outputs(objects()) | {"masks": np.ones((1, 300, 8, 8)), "scene": np.ones((1, 512))}
    decoder = guess(outputs, picture="input")
    assert (decoder.outputs, decoder.positional) == (("dets", "labels", "masks"), ("scene",))


def test_a_plugin_graph_is_known_without_a_reference_or_declared_shapes():
    detector = DETECTORS["efficient-nms"]
    bare = tuple(tensor.replace(shape=None, dtype="float32") for tensor in detector.model.outputs)
    decoder = recognise(detector.model.replace(outputs=bare), None, SIZE)
    assert decoder.layout == "efficient-nms"
    assert_finds_the_objects(decoder, detector.outputs(objects()))


ROWS = padded(objects(), 50)


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("label,score,x1,y1,x2,y2", ROWS[:, [5, 4, 0, 1, 2, 3]]),
        ("Y1, X1, Y2, X2, _*2, score, label", ROWS[:, [1, 0, 3, 2, 0, 0, 4, 5]] / [*SIZE[::-1] * 2, 1, 1, 1, 1]),
        ("cx,cy,w,h,classes;transposed;nms=0.5", np.hstack([centre(ROWS), by_class(ROWS, ROWS[:, 4])]).T),
        ("classes*80,x1,y1,x2,y2;px;output=y", np.hstack([by_class(ROWS, ROWS[:, 4]), ROWS[:, :4]])),
    ],
)
def test_columns_can_be_mapped_by_hand(text, table):
    outputs = {"other": np.ones((1, 3)), "y": table[None]}
    assert_finds_the_objects(decoder_named(f"columns:{text}", model_for(outputs), outputs, SIZE), outputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yolo9000", "no layout named yolo9000. Choose one of .*dfine-fused"),
        ("columns:", "'' is none of x1"),
        ("columns:x1,y1,w,h,score", "the box is either"),
        ("columns:x1,y1,x2,y2", "needs a score or classes"),
        ("columns:x1,y1,x2,y2,score,score", "score is named twice"),
        ("columns:classes,x1,y1,x2,y2", "give their number"),
        ("columns:x1,y1,x2,y2,score;nms=7", "nms_iou"),
        ("columns:x1,y1,x2,y2,score;fast", "option 'fast'"),
        ('columns:{"scores": 4}', "scores"),
        ('columns:{"score": -1}', "cannot be negative"),
        ('columns:{"score": 4, "row_axis": 3}', "row_axis"),
        ("columns:{", "Invalid JSON"),
    ],
)
def test_malformed_layouts_are_refused_early(text, message):
    with pytest.raises(Refused, match=message):
        check_layout_name(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mmdeploy", r"reads dets \[B, K, 5\].*returns output \[1, 300, 6\]"),
        ("yolox", "one row for each grid cell of a 320 × 256 input"),
        ("columns:_,label,score,x1,y1,x2,y2", "reads 7 columns of output"),
        ("columns:label,score,x1,y1,x2,y2;output=boxes", "an output named boxes"),
    ],
)
def test_a_layout_that_does_not_fit_says_why(text, message):
    detector = DETECTORS["dfine-fused"]
    with pytest.raises(Refused, match=message):
        decoder_named(text, detector.model, detector.outputs(objects()), SIZE)
