"""Searches for real faults in the numbers. TensorRT-RTX 1.4 and 1.5 get GridSample wrong at opset 20."""

import onnx
import pytest

from tests.paths import CASES
from tests.rigs.homes import verdicts
from tests.rigs.investigations import logsumexp, mean
from tests.rigs.models import with_files

pytestmark = pytest.mark.gpu

RUNS = CASES / "runs"
GRID = [("x", RUNS / "x.npy"), ("grid", RUNS / "grid.npy")]


@pytest.fixture
def wrong(gpu_bench, needs_runners):
    """The id of a comparison whose one cell is wrong."""
    needs_runners("rtx-1.5")
    judged = gpu_bench.compare(RUNS / "buried-gridsample-opset20.onnx", runners=["rtx-1.5"], tensors=GRID)
    assert verdicts(judged) == ["wrong"], judged.summary
    return judged.comparison.id


def answer(bench, *arguments):
    found = bench.json("investigate", *arguments, exit=0)
    print(found["summary"], f"{found['builds']} builds", *found["table"], *found["details"], sep="\n")
    return found


def test_locate_names_the_grid_sample(gpu_bench, wrong):
    found = answer(gpu_bench, "locate", wrong)
    assert found["nodes"] == ["sample"] and found["builds"] <= 2


def test_reduce_keeps_only_the_grid_sample(gpu_bench, wrong, tmp_path):
    out = tmp_path / "reduced.onnx"
    assert answer(gpu_bench, "reduce", wrong, "-o", out)["nodes"] == ["sample"]
    assert [node.op_type for node in onnx.load(out).graph.node] == ["GridSample"]
    again = gpu_bench.compare(out, runners=["rtx-1.5"], tensors=[(None, out.with_suffix(".inputs.npz"))])
    assert verdicts(again) == ["wrong"]


def test_the_workaround_is_a_model_that_is_no_longer_wrong(gpu_bench, wrong, tmp_path):
    out = tmp_path / "cured.onnx"
    assert any(cure["rewrite"] for cure in answer(gpu_bench, "workaround", wrong, "-o", out)["workarounds"])
    assert verdicts(gpu_bench.compare(out, runners=["rtx-1.5"], tensors=GRID)) in (["match"], ["drift"])


def test_bisect_says_which_release_fixed_it(gpu_bench, wrong, needs_runners):
    releases = "rtx-1.4", "rtx-1.5", "rtx-1.6"
    needs_runners(*releases)
    found = answer(gpu_bench, "bisect", wrong, *(f"--runner={release}" for release in releases))
    assert (found["last_good"], found["first_bad"], found["fixed_in"]) == (None, "rtx-1.4", "rtx-1.6")


@pytest.mark.parametrize(
    ("make", "verdict", "operator"),
    [(mean, "wrong", "Mean"), (logsumexp, "nonfinite", "ReduceLogSumExp")],
    ids=["mean", "logsumexp"],
)
def test_a_faulty_operator_gets_a_confirmed_cure(gpu_bench, needs_runners, tmp_path, make, verdict, operator):
    needs_runners("rtx-1.6")
    model, tensors = with_files(make, tmp_path)
    judged = gpu_bench.compare(model, runners=["rtx-1.6"], tensors=tensors)
    assert verdicts(judged) == [verdict], judged.summary
    cures = answer(gpu_bench, "workaround", judged.comparison.id)["workarounds"]
    assert (f"spelled-out:{operator}", "match") in [(cure["rewrite"], cure["verdict"]) for cure in cures]
