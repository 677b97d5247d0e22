"""What full TensorRT 8 and 10 have and TensorRT-RTX lacks: free choice of precision, timed tactics and plugins."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from PIL import Image

from core.engines.layers import read_layers
from core.flags.precision import always_strong
from core.verdicts.as_json import cell_json
from tests.paths import CASES
from tests.rigs import models
from tests.rigs.homes import verdicts
from tests.rigs.models import constant, node, normal, save, value
from tests.rigs.scenes import DETECTOR, write_scenes

pytestmark = pytest.mark.gpu

OVERFLOW = CASES / "runs/fp16-overflow.onnx"
ALL_FP16 = "--fp16 --precisionConstraints=obey --layerPrecisions=*:fp16"


@pytest.fixture
def compare(gpu_bench, gpu_runner):
    if always_strong(gpu_bench.home.catalog.get(gpu_runner).runner):
        pytest.skip("TensorRT 8 or 10")
    return lambda model, **request: gpu_bench.compare(model, runners=[gpu_runner], **request)


def precisions(bench, cell):
    layers = read_layers(bench.home.files.path(cell.result.layers))
    return {name: layer.precision for layer in layers for name in layer.nodes}


def convolutions(path):
    """Enough work that FP16 kernels pay for the casts around them."""
    nodes = [node("Conv", [f"x{at}", "w"], [f"x{at + 1}"], name=f"conv{at}", pads=[1] * 4) for at in range(6)]
    shape, weights = [4, 256, 48, 48], [constant("w", normal(256, 256, 3, 3) / 48)]
    save(path, nodes, [value("x0", T.FLOAT, shape)], [value("x6", T.FLOAT, shape)], weights)
    return path, {"x0": normal(*shape)}


def efficient_nms(path):
    names = ["count", "kept_boxes", "kept_scores", "classes"]
    options = {"score_threshold": 0.3, "iou_threshold": 0.5, "max_output_boxes": 4, "background_class": -1}
    nms = node(
        "EfficientNMS_TRT", ["boxes", "scores"], names, domain="TRT", score_activation=0, box_coding=0, **options
    )
    inputs = [value("boxes", T.FLOAT, [1, 6, 4]), value("scores", T.FLOAT, [1, 6, 1])]
    outputs = map(value, names, [T.INT32, T.FLOAT, T.FLOAT, T.INT32], [[1, 1], [1, 4, 4], [1, 4], [1, 4]])
    model = onnx.load(save(path, [nms], inputs, list(outputs)))
    model.opset_import.append(onnx.helper.make_opsetid("TRT", 1))
    onnx.save(model, path)
    boxes = np.float32([[[x, 0, x + 1, 1] for x in (0, 0.1, 2, 4, 4.1, 8)]])
    return path, {"boxes": boxes, "scores": np.float32([0.9, 0.8, 0.7, 0.6, 0.5, 0.1]).reshape(1, 6, 1)}


def test_an_engine_that_takes_fp16_is_judged_as_fp16(gpu_bench, compare, tmp_path):
    model, tensors = models.with_files(convolutions, tmp_path)
    judged = compare(model, tensors=tensors, flag_sets=["--fp16"])
    cell = judged.comparison.matrix[0]
    assert (verdicts(judged), cell_json(judged, cell)["precision"]) == (["match"], "fp16"), judged.summary
    assert "fp16" in precisions(gpu_bench, cell).values() and judged.of(cell).relative_l2 > 1e-4


def test_an_engine_that_stays_in_fp32_says_so(compare):
    judged = compare(OVERFLOW, flag_sets=[ALL_FP16.replace("*:fp16", "*:fp32") + " --layerOutputTypes=*:fp32"])
    said = cell_json(judged, judged.comparison.matrix[0])
    assert (said["verdict"], said["precision"]) == ("match", "fp32")
    assert "says nothing about FP16" in " ".join(said["notes"])


def test_layer_precisions_are_obeyed(gpu_bench, compare):
    judged = compare(OVERFLOW, flag_sets=[ALL_FP16, ALL_FP16 + ",norm/*:fp32"])
    assert verdicts(judged) == ["wrong", "match"], judged.summary
    assert [precisions(gpu_bench, cell)["norm/mean"] for cell in judged.comparison.matrix] == ["fp16", "fp32"]


def test_a_pattern_leaves_the_layers_that_compute_shapes_alone(compare, tmp_path):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Cast", ["shape"], ["real"], to=T.FLOAT),
        node("Mul", ["real", "factors"], ["scaled"]),
        node("Cast", ["scaled"], ["target"], to=T.INT64),
        node("Tanh", ["x"], ["t"]),
        node("Reshape", ["t", "target"], ["y"]),
    ]
    inputs, outputs = [value("x", T.FLOAT, ["n", 4098])], [value("y", T.FLOAT, ["a", "b"])]
    model = save(tmp_path / "shapes.onnx", nodes, inputs, outputs, [constant("factors", [2, 0.5])])
    judged = compare(model, flag_sets=[ALL_FP16])
    assert verdicts(judged) == ["match"], judged.summary


def test_a_timing_cache_spares_the_second_build_its_timing(gpu_bench, compare, tmp_path):
    model, tensors = models.with_files(models.convolution, tmp_path)
    request = {"tensors": tensors, "flag_sets": ["--timingCacheFile=shared.cache"], "rebuild": True}
    first, second = (compare(model, **request) for _ in range(2))
    assert verdicts(first) + verdicts(second) == ["match"] * 2
    logs = [gpu_bench.home.files.path(one.comparison.matrix[0].result.log).read_text() for one in (first, second)]
    assert logs[0].count(" Time: ") > 10 * logs[1].count(" Time: ")


def test_the_standard_nms_plugin_runs(gpu_bench, compare, tmp_path):
    model, tensors = models.with_files(efficient_nms, tmp_path)
    judged = compare(model, tensors=tensors)
    cell = judged.comparison.matrix[0]
    assert cell.batches, judged.summary
    outputs = {name: gpu_bench.home.files.array(sha) for name, sha in cell.batches[0].outputs.items()}
    assert outputs["count"].tolist() == [[3]]
    np.testing.assert_allclose(outputs["kept_scores"][0, :3], [0.9, 0.7, 0.6], atol=1e-6)
    assert outputs["kept_boxes"][0, :3, 0].tolist() == [0, 2, 4]


def test_an_output_changes_its_size_from_picture_to_picture(gpu_bench, compare, tmp_path):
    nodes = [
        node("Greater", ["images", "half"], ["bright"]),
        node("NonZero", ["bright"], ["places"]),
        node("Transpose", ["places"], ["rows"]),
        node("GatherND", ["images", "rows"], ["y"]),
    ]
    inputs, outputs = [value("images", T.FLOAT, [1, 3, 32, 32])], [value("y", T.FLOAT, ["found"])]
    model = save(tmp_path / "bright.onnx", nodes, inputs, outputs, [constant("half", 0.5)])
    counts = [5, 0, 700, 1]
    for count in counts:
        pixels = np.where(np.arange(1024) < count, 200 + np.arange(1024) % 50, 0).astype(np.uint8)
        Image.fromarray(pixels.reshape(32, 32)).convert("RGB").save(tmp_path / f"{count}.png")
    judged = compare(model, pictures=[tmp_path / f"{count}.png" for count in counts])
    assert verdicts(judged) == ["match"], judged.summary
    sizes = [gpu_bench.home.files.array(batch.outputs["y"]).size for batch in judged.comparison.matrix[0].batches]
    assert sizes == [3 * count for count in counts]


def test_locate_finds_the_node_that_overflows(gpu_bench, compare):
    judged = compare(OVERFLOW, flag_sets=[ALL_FP16])
    found = gpu_bench.json("investigate", "locate", judged.comparison.id, exit=0)
    assert found["nodes"] == ["norm/square"], found["summary"]


def test_bisect_finds_that_8_6_learned_layer_normalization(gpu_bench, needs_runners, tmp_path):
    needs_runners("trt-8.5", "trt-8.6.0")
    judged = gpu_bench.compare(DETECTOR, pictures=write_scenes(tmp_path, 1), runners=["trt-8.5"])
    assert verdicts(judged) == ["failed"]
    found = gpu_bench.json("investigate", "bisect", judged.comparison.id, "--runner=trt-8.5", "--runner=trt-8.6.0")
    assert (found["first_bad"], found["fixed_in"]) == ("trt-8.5", "trt-8.6.0"), found["summary"]
    assert "LayerNormalization" in judged.of(judged.comparison.matrix[0]).reason
