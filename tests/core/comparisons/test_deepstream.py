"""Settings taken from DeepStream's nvinfer file."""

import numpy as np
import pytest
from PIL import Image

from core.comparisons.deepstream import open_nvinfer, with_nvinfer
from core.comparisons.imported import ResultFile
from core.comparisons.request import Request
from core.errors import Refused
from core.inputs.labels import read_labels
from core.inputs.nvinfer import parse_nvinfer
from core.inputs.preprocess import to_tensor
from core.inputs.recipes import recipe_for
from core.models.info import ModelInfo, TensorInfo

CONFIG = """\
# A detector.
[property]
gpu-id=0
net-scale-factor=0.5
offsets=10;20;30
model-color-format=1
onnx-file=/opt/models/detector.onnx
labelfile-path=labels.txt
infer-dims=3;32;32
batch-size=4
## 0=FP32, 1=INT8, 2=FP16
network-mode=2
maintain-aspect-ratio=1
symmetric-padding=1
cluster-mode=2

[class-attrs-all]
pre-cluster-threshold=0.25

[class-attrs-2]
pre-cluster-threshold=0.6
"""
PROFILE = "--minShapes=images:1x3x32x32 --optShapes=images:4x3x32x32 --maxShapes=images:4x3x32x32"
MODEL = ModelInfo(inputs=(TensorInfo(name="images", dtype="float32", shape=("n", 3, "h", "w")),), outputs=())


def filled(config=CONFIG, **given):
    return with_nvinfer(Request(model="m.onnx", nvinfer=config, **given), MODEL)


@pytest.mark.parametrize(("symmetric", "rows"), [(1, range(8, 24)), (0, range(16))])
def test_a_picture_is_prepared_as_nvinfer_does(symmetric, rows):
    request, _ = filled(CONFIG.replace("symmetric-padding=1", f"symmetric-padding={symmetric}"))
    tensor = to_tensor(Image.new("RGB", (100, 52), (200, 100, 50)), recipe_for(MODEL, "yolo", request.preprocess))
    expected = np.empty((32, 32, 3), np.float32)
    expected[:], expected[rows] = (-5, -10, -15), (20, 40, 85)
    np.testing.assert_array_equal(tensor[0].transpose(1, 2, 0), expected)


def test_the_file_gives_flags_and_threshold_and_lists_what_is_not_followed():
    request, notes = filled(results=[ResultFile("board")])
    assert request.flags == (request.results[0].flags,) == (f"--fp16 {PROFILE}",)
    assert request.threshold == 0.25
    left_out = [part.split()[0] for part in notes[0].split("Not followed: ")[1:]]
    assert left_out == ["cluster-mode,", "[class-attrs-2].", "labelfile-path,"]


def test_what_the_user_gives_wins():
    request, _ = filled(flags=["", "--noTF32"], threshold=0.5, preprocess={"resize": "crop"})
    assert request.flags == (PROFILE, f"--noTF32 {PROFILE}")
    assert (request.threshold, request.preprocess["resize"]) == (0.5, "crop")


def test_int8_without_calibration_is_fp16_and_says_so():
    request, notes = filled("[property]\nnetwork-mode=1")
    assert request.flags == ("--fp16",) and "builds FP16" in notes[0]
    assert (request.preprocess["resize"], request.preprocess["scale"]) == ("stretch", 1)


def test_the_yaml_form_reads_the_same():
    lines = [f"{line[1:-1]}:" if line[:1] == "[" else "  " + line.replace("=", ": ") for line in CONFIG.splitlines()]
    assert parse_nvinfer("\n".join(lines)) == parse_nvinfer(CONFIG)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[primary-gie]\nconfig-file=a.txt", "no \\[property\\] section"),
        ("batch-size=1", "cannot be read"),
        ("[property]\nbatch-size=four", "batch-size must be a number"),
        ("[property]\nnetwork-mode=7", "from 0 to 3"),
        ("[property]\noffsets=1;2", "3 numbers"),
    ],
)
def test_a_broken_file_names_the_cause(text, cause):
    with pytest.raises(Refused, match=cause):
        parse_nvinfer(text)


def test_the_model_and_labels_are_found_beside_a_copied_file(tmp_path):
    (config := tmp_path / "config.txt").write_text(CONFIG)
    picture, model, labels = tmp_path / "a.png", tmp_path / "detector.onnx", tmp_path / "labels.txt"
    with pytest.raises(Refused, match=r"/opt/models/detector\.onnx, which is not here"):
        open_nvinfer(config, picture, [], None)
    model.touch(), labels.touch()
    assert open_nvinfer(config, picture, [], None) == (CONFIG, model, [picture], labels)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('item {\n  name: "/m/01"\n  id: 1\n  display_name: "cat"\n}', ("0", "cat")),
        ("mode: paddle\narch: DETR\nlabel_list:\n- cat\n- dog", ("cat", "dog")),
        ("vehicle: car\nvehicle: bus", ("vehicle: car", "vehicle: bus")),
        (CONFIG, "class names are in labels.txt"),
        ("[property]\nbatch-size=1", "no labelfile-path"),
        ("mode: paddle\narch: DETR", "holds settings"),
        ('{"do_normalize": false, "size": {"height": 160}}', "config.json beside it"),
    ],
)
def test_a_configuration_file_gives_its_class_names_or_says_where_they_are(tmp_path, text, expected):
    (path := tmp_path / "given.txt").write_text(text)
    if isinstance(expected, tuple):
        assert read_labels(path) == expected
    else:
        with pytest.raises(Refused, match=expected):
            read_labels(path)
