"""Logs and layer lists that TensorRT 8.5.3.1 and 8.6.0 wrote on an H200."""

import gzip

import pytest

from core.engines.layers import read_layers, read_number_types
from core.home import Home
from core.logs.reading import explain_log
from core.records import Cell, Result
from core.verdicts.failures import judge_stop
from runners.catalog import Catalog
from runners.launch import Exit
from runners.outcome import Outcome
from tests.paths import CASES


@pytest.fixture
def recorded(tmp_path):
    def unpack(name):
        (tmp_path / name).write_bytes(gzip.decompress((CASES / f"recorded/tensorrt-8/{name}.gz").read_bytes()))
        return tmp_path / name

    return unpack


@pytest.mark.parametrize(
    ("log", "blames", "next_step"),
    [
        ("8.6.0-qdq-without-int8", "flags", "Add --int8."),
        ("8.5.3-half-without-fp16", "flags", "Add --fp16."),
        ("8.6.0-bfloat16", "model", ""),
    ],
)
def test_a_refused_type_is_not_blamed_on_tensorrt(recorded, log, blames, next_step):
    cause = explain_log(recorded(f"{log}.log"))[0]
    assert cause.blames == blames and next_step in cause.next_step


@pytest.mark.parametrize("log", ["8.6.0-cache-first", "8.6.0-cache-second", "8.6.0-nms"])
def test_a_healthy_build_has_no_error_to_explain(recorded, log):
    assert not [found for found in explain_log(recorded(f"{log}.log")) if found.kind == "error"]


def test_an_abort_for_a_missing_library_is_the_set_ups_fault(recorded, tmp_path):
    files = Home(tmp_path / "home").files
    outcome = Outcome(exit=Exit(cause="signal", signal="SIGABRT"), stage="build")
    result = Result(outcome=outcome, log=files.put(recorded("8.5.3-cudnn-missing.log")))
    judgement = judge_stop(files, Cell(number=1, runner=Catalog().get("trt-8.5").runner, result=result), script=False)
    assert (judgement.verdict, judgement.cause) == ("unavailable", "setup")


@pytest.mark.parametrize(
    ("engine", "node", "precision"),
    [
        ("8.5.3-convolutions-fp16", "conv3", "fp16"),
        ("8.6.0-convolutions-fp16", "conv3", "fp16"),
        ("8.5.3-overflow-all-fp16", "norm/mean", "fp16"),
        ("8.6.0-resnet18-int8", "/act1/Relu", "int8"),
        ("8.6.0-nms", "node_of_count", "fp32"),
        ("8.6.0-nonzero", "node_of_places", None),
    ],
)
def test_layers_name_their_nodes_and_precision(recorded, engine, node, precision):
    path = recorded(f"{engine}.layers.json")
    assert [layer.precision for layer in read_layers(path) if node in layer.nodes] == [precision]
    assert precision is None or precision in read_number_types(path)
