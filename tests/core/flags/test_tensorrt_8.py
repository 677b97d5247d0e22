"""Flags, commands, layer lists and logs of TensorRT 8. The files are real output of 8.5.3.1 and 8.6.0 on an H200."""

import gzip

import pytest

from core.engines.layers import read_number_types
from core.flags.effective import NotApplicable, resolve
from core.flags.parse import parse_flags
from core.flags.trtexec import shell_text, trtexec_command
from core.logs.reading import explain_log
from core.models.info import ModelInfo, TensorInfo
from core.records import Cell, Result
from core.verdicts.precision import engine_precision, precision_notes
from runners.catalog import Catalog
from tests.paths import CASES

RECORDED = CASES / "recorded/tensorrt-8"
MODEL = ModelInfo(inputs=(TensorInfo(name="x", dtype="float32", shape=(1, 4)),), outputs=(), operators={"Conv": 1})


def cell_on(runner_id, flags, model=MODEL, **result):
    runner = Catalog().get(runner_id).runner
    effective = resolve(parse_flags(flags), runner, model, {"x": (1, 4)}, {}, {"p": "/opt/p.so"})
    return Cell(number=1, runner=runner, effective=effective, result=Result(**result))


def command(cell):
    return shell_text(trtexec_command(cell.effective, cell.runner, "m.onnx"), cell.effective, cell.runner)


@pytest.mark.parametrize(
    "flags",
    ["--bf16", "--stronglyTyped", "--builderOptimizationLevel=5", "--memPoolSize=tacticSharedMem:1M", "--vc"],
)
def test_what_8_5_lacks_is_not_applicable(flags):
    with pytest.raises(NotApplicable):
        cell_on("trt-8.5", flags)
    assert cell_on("trt-10.8", flags).effective


def test_cudnn_is_on_by_default_only_in_8():
    off = [cell_on(on, "--tacticSources=-CUDNN").effective.settings.tactic_sources for on in ("trt-8.6", "trt-10.8")]
    assert off == [{"CUDNN": False}, {}]


def test_commands_are_spelled_for_their_release():
    flags = "--memPoolSize=workspace:4G --plugins=p --skipInference"
    assert command(cell_on("trt-8.5", flags)).endswith("--memPoolSize=workspace:4096 --plugins=./p.so --buildOnly")
    assert command(cell_on("trt-8.6", flags)).endswith("workspace:4096 --staticPlugins=./p.so --skipInference")
    pattern = "--fp16 --precisionConstraints=obey --layerPrecisions=head/*:fp32"
    assert "\n# This trtexec ignores layer patterns" in command(cell_on("trt-8.6", pattern))
    assert "#" not in command(cell_on("trt-10.8", pattern))


def test_best_leaves_bf16_to_the_worker():
    cell = cell_on("trt-10.8", "--best", MODEL.replace(precision="quantized"))
    settings = cell.effective.settings
    assert (settings.builder_flags, settings.bf16_where_supported) == ({"FP16": True, "INT8": True}, True)
    assert command(cell) == "trtexec --onnx=m.onnx --best"


def test_an_engine_that_declined_fp16_is_judged_by_what_it_has():
    types = read_number_types(RECORDED / "8.6.0-overflow-fp16.layers.json")
    cells = [cell_on("trt-8.6.0", flags, number_types=types) for flags in ("--fp16", "--fp16 --noTF32")]
    assert [engine_precision(cell, MODEL) for cell in cells] == ["tf32", "fp32"]
    assert "says nothing about FP16" in precision_notes(cells[0], MODEL)[0]
    for types in (), ("fp16", "fp32"):
        cell = cell_on("trt-8.6.0", "--fp16", number_types=types)
        assert (engine_precision(cell, MODEL), precision_notes(cell, MODEL)) == ("fp16", [])


def test_a_compiled_layer_may_hide_fp16(tmp_path):
    (tmp_path / "layers.json").write_bytes(gzip.decompress((RECORDED / "8.6.0-detector.layers.json.gz").read_bytes()))
    cell = cell_on("trt-8.6.0", "--fp16", number_types=read_number_types(tmp_path / "layers.json"))
    assert engine_precision(cell, MODEL) == "fp16"
    assert "does not say" in precision_notes(cell, MODEL)[0]


def test_the_example_detector_fails_on_8_5_for_its_layer_normalization():
    cause = explain_log(RECORDED / "8.5.3-detector.log")[0]
    assert (cause.signature, cause.node) == ("plugin-missing", "/encoder/norm/LayerNormalization")
