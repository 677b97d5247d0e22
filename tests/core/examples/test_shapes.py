import ast

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

from core.examples.shapes import CLASS_NAMES, WIDTH, draw_scene
from core.models.conversion import Conversion
from core.models.graph.converting import convert
from core.models.graph.describe import describe
from core.models.graph.peaks import fp16_overflows
from core.models.rewrites.rewriting import rewrite
from tests.paths import ROOT

DETECTOR = ROOT / "core" / "examples" / "shapes-detector.onnx"


@pytest.fixture(scope="module")
def scenes():
    pictures, boxes = zip(*map(draw_scene, range(20)), strict=True)
    boxed = [ImageOps.pad(picture, (160, 160), Image.Resampling.BILINEAR, centering=(0, 0)) for picture in pictures]
    return np.float32(boxed).transpose(0, 3, 1, 2) / 255, boxes


@pytest.fixture
def sample(scenes, tmp_path):
    np.save(tmp_path / "images.npy", scenes[0][:4])
    return {"images": tmp_path / "images.npy"}


def test_a_seed_decides_the_scene():
    assert draw_scene(1) == draw_scene(1) != draw_scene(2)


def test_detector_is_small_and_has_the_operators_of_its_family():
    info = describe(DETECTOR, "")
    assert DETECTOR.stat().st_size < 1_000_000
    assert {"GridSample", "LayerNormalization", "TopK"} <= info.operators.keys()
    assert info.outputs[0].shape == ("batch", 300, 6)
    assert ast.literal_eval(info.metadata["names"]) == dict(enumerate(CLASS_NAMES))
    assert info.paths_in_docs == ()


@pytest.mark.parametrize("in_fp16", [False, True])
def test_detector_finds_each_shape_once(scenes, tmp_path, in_fp16):
    path = tmp_path / "fp16.onnx" if in_fp16 else DETECTOR
    if in_fp16:
        convert(DETECTOR, Conversion(to="fp16"), path)
    images, truths = scenes
    (output,) = onnxruntime.InferenceSession(path).run(None, {"images": images})
    for rows, boxes in zip(output, truths, strict=True):
        assert rows[len(boxes) - 1, 1] > 0.8
        assert rows[len(boxes), 1] < 0.3
        for box in boxes:
            errors_px = np.abs(rows[: len(boxes), 2:] * WIDTH - box[1:]).max(axis=1)
            assert errors_px.min() < 12
            assert rows[errors_px.argmin(), 0] == box.label


def test_detector_stays_in_the_range_of_fp16(sample):
    assert fp16_overflows(DETECTOR, [sample]) == []


def test_detector_survives_a_rewrite(sample, tmp_path):
    assert rewrite(DETECTOR, "gridsample-as-gathers", tmp_path / "out.onnx", [sample]).equivalent
