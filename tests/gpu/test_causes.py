"""Whose fault a wrong result is, from real engines beside their controls."""

import numpy as np
import pytest
from onnx import TensorProto as T

from tests.paths import CASES
from tests.rigs.bundles import GRID_INPUTS
from tests.rigs.investigations import logsumexp, mean
from tests.rigs.models import constant, node, normal, save, value, with_files

pytestmark = pytest.mark.gpu


@pytest.fixture
def outcome(gpu_bench, needs_runners):
    """Returns a comparison's id, and the verdict and cause of its one cell."""

    def compare(model, tensors=(), runner="rtx-1.6", flags=""):
        needs_runners(runner)
        judged = gpu_bench.compare(model, tensors=tensors, runners=[runner], flag_sets=[flags], control=True)
        judgement = judged.of(judged.comparison.matrix[0])
        return judged.comparison.id, (judgement.verdict, judgement.cause)

    return compare


def large_variance(path):
    nodes = [node("Conv", ["x", "w"], ["c"]), node("BatchNormalization", ["c", "one", "zero", "zero", "var"], ["y"])]
    weights = {"w": 1000 * normal(4, 3, 1, 1), "one": np.ones(4), "zero": np.zeros(4), "var": np.full(4, 3e6)}
    inputs, outputs = [value("x", T.FLOAT, [1, 3, 8, 8])], [value("y", T.FLOAT, [1, 4, 8, 8])]
    save(path, nodes, inputs, outputs, [constant(*weight) for weight in weights.items()])
    return path, {"x": normal(1, 3, 8, 8)}


@pytest.mark.parametrize(
    ("case", "tensors", "runner"),
    [("runs/gridsample-opset20", GRID_INPUTS, "rtx-1.5"), ("builds/attention-then-fp8", [], "rtx-1.6")],
    ids=["gridsample", "attention-then-fp8"],
)
def test_a_known_fault_is_tensorrts(outcome, case, tensors, runner):
    assert outcome(CASES / f"{case}.onnx", tensors, runner)[1] == ("wrong", "tensorrt")


@pytest.mark.parametrize(("make", "verdict"), [(mean, "wrong"), (logsumexp, "nonfinite")], ids=["mean", "logsumexp"])
def test_a_faulty_operator_is_tensorrts(outcome, tmp_path, make, verdict):
    assert outcome(*with_files(make, tmp_path))[1] == (verdict, "tensorrt")


def test_a_variance_that_fp16_cannot_hold_does_no_harm(outcome, tmp_path):
    assert outcome(*with_files(large_variance, tmp_path), flags="--fp16")[1] == ("match", None)


def test_an_overflow_is_the_precisions_fault_and_its_repair_is_confirmed_and_timed(gpu_bench, outcome):
    comparison_id, said = outcome(CASES / "runs/fp16-overflow.onnx", flags="--fp16")
    assert said == ("wrong", "precision")
    repair = gpu_bench.json("investigate", "workaround", comparison_id, exit=0)["workarounds"][0]
    assert repair["verdict"] == "match" and {name.partition("/")[0] for name in repair["fp32_nodes"]} == {"norm"}
    assert min(repair["latency_ms"], repair["latency_before_ms"], repair["latency_fp32_ms"]) > 0
