"""Samples of different shapes, several pictures at once, and guessed sizes."""

import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from core.comparisons.imported import ResultFile
from core.comparisons.samples import make_inputs, store_pictures
from core.errors import Refused
from core.flags.parse import parse_flags
from core.flags.profiles import plan_shapes, range_text
from core.home import Home
from core.models.info import ModelInfo, TensorInfo
from core.verdicts.as_json import comparison_json
from core.verdicts.samples import sample_name


@pytest.fixture
def own_home(tmp_path):
    return Home(tmp_path / "home")


def model_with(**shapes):
    return ModelInfo(inputs=tuple(TensorInfo(name=n, dtype="float32", shape=s) for n, s in shapes.items()), outputs=())


def inputs_for(home, model, tensors=(), pictures=(), **overrides):
    stored = store_pictures(home, pictures)
    return make_inputs(home, model, stored, tensors, {}, layout=None, preset="stretch", overrides=overrides)


def grey_pictures(folder, *levels):
    folder.mkdir()
    for level in levels:
        Image.new("RGB", (20, 20), (level,) * 3).save(folder / f"f{level}.png")
    return folder


def levels(home, sample, name):
    return np.rint(255 * home.files.array(sample.tensors[name]))


@pytest.mark.parametrize("zipped", [False, True])
def test_samples_of_different_lengths_keep_their_names_and_give_the_profile(own_home, tmp_path, zipped):
    (path := tmp_path / "samples").mkdir()
    for number, length in (10, 3), (2, 9), (1, 5):
        np.savez(path / f"s{number}.npz", x=np.ones((1, length)))
    if zipped:
        shutil.make_archive(path, "zip", path)
    model = model_with(x=("n", "tokens"))
    inputs = inputs_for(own_home, model, [(None, path.with_suffix(".zip") if zipped else path)])
    assert [sample_name(inputs, number) for number in range(3)] == ["s1.npz", "s2.npz", "s10.npz"]
    plan = plan_shapes(parse_flags(""), model, inputs.shapes, inputs.spans)
    assert range_text(plan.profiles[0]["x"]) == "min 1x3, opt 1x5, max 1x9"
    with pytest.raises(Refused, match="range from 1x3 to 1x9, outside its profile"):
        plan_shapes(parse_flags("--shapes=x:1x5"), model, inputs.shapes, inputs.spans)


def test_pictures_for_several_inputs_are_paired_in_order(own_home, tmp_path):
    model = model_with(left=(1, 3, 16, 24), right=(1, 16, 24, 3))
    left, right = grey_pictures(tmp_path / "left", 2, 10), grey_pictures(tmp_path / "right", 3, 11)
    inputs = inputs_for(own_home, model, [("left", left), ("right", right)])
    assert [[levels(own_home, s, name).mean() for name in ("left", "right")] for s in inputs.samples] == [
        [2, 3],
        [10, 11],
    ]
    assert not inputs.synthetic
    assert "--input right=FILE" in inputs_for(own_home, model, pictures=[left]).notes[0]


@pytest.mark.parametrize(("shape", "axis"), [((1, 2, 3, 16, 16), 1), ((1, 3, 2, 16, 16), 2), ((1, 1, 2, 16, 16, 3), 2)])
def test_frames_are_stacked_as_clips(own_home, tmp_path, shape, axis):
    frames, model = grey_pictures(tmp_path / "frames", 1, 2, 10, 20), model_with(clip=shape)
    clips = [levels(own_home, sample, "clip") for sample in inputs_for(own_home, model, pictures=[frames]).samples]
    assert [clip.shape for clip in clips] == [shape] * 2
    assert [frame.mean() for clip in clips for frame in np.moveaxis(clip, axis, 0)] == [1, 2, 10, 20]
    with pytest.raises(Refused, match="clips of 2 frames, and got 1 picture"):
        inputs_for(own_home, model, pictures=[frames / "f1.png"])


def test_only_a_size_that_nothing_gives_is_called_a_guess(own_home, tmp_path):
    pictures, model = [grey_pictures(tmp_path / "pictures", 1)], model_with(image=("n", 3, "h", "w"))
    assert "640 × 640 is a guess" in inputs_for(own_home, model, pictures=pictures).guess
    assert inputs_for(own_home, model, pictures=pictures, size=518).guess is None
    assert "x:1x64 is a guess" in inputs_for(own_home, model_with(x=("n", "tokens"))).guess
    assert inputs_for(own_home, model_with(x=("n", 8))).guess is None


def test_a_repaired_reference_says_what_was_done(bench, tmp_path):
    text = "g (double[2] x) => (double[2] y) { y = Atan(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 99, opset_import: ["": 17]> {text}'), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    np.save(tmp_path / "y.npy", np.arctan([1.0, 2.0]))
    results = [ResultFile("board", tmp_path / "y.npy")]
    found = comparison_json(
        bench.compare(tmp_path / "model.onnx", tensors=[("x", tmp_path / "x.npy")], results=results)
    )
    assert found["cells"][0]["verdict"] == "match"
    repairs, fallback = found["reference"]["notes"]
    assert "instead of 99" in repairs
    assert "could not run Atan" in fallback


def test_a_failed_reference_gives_its_whole_cause_and_the_guess(bench, tmp_path):
    text = "g (float[1,n] x) => (float[1,7] y) <int64[2] s = {1, 7}> { y = Reshape(x, s) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {text}'), tmp_path / "model.onnx")
    reason = comparison_json(bench.compare(tmp_path / "model.onnx", runners=["ort"]))["reference"]["reason"]
    assert "requested shape:{1,7}. The size may be the cause." in reason
    assert "x:1x64 is a guess" in reason
