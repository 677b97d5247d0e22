"""trtdiff investigate and trtdiff script, on real TensorRT-RTX."""

import json

import numpy as np
import onnxruntime
import pytest

from core.comparisons import storage
from core.errors import Refused
from core.investigations import lifecycle
from core.verdicts.judge import judge
from tests.paths import CASES, ROOT
from tests.rigs.homes import verdicts
from tests.rigs.runners import RTX_RUNNERS

BUILDS = CASES / "builds"
SCRIPT = ROOT / "tests" / "rigs" / "attention_script.py"
NEWER = [f"--runner={runner}" for runner in RTX_RUNNERS[1:]]


def compared(bench, name, *runners):
    return bench.compare(BUILDS / f"{name}.onnx", runners=runners).comparison.id


def test_bisect_names_the_last_good_and_first_bad_release(bench):
    found = bench.json("investigate", "bisect", compared(bench, "attention-head64", "rtx-1.7"), *NEWER, exit=0)
    assert (found["last_good"], found["first_bad"], found["fixed_in"]) == ("rtx-1.6", "rtx-1.7", None)
    assert {cell["runner"]: cell["verdict"] for cell in found["cells"]} == {
        "rtx-1.5": "built",
        "rtx-1.6": "built",
        "rtx-1.7": "crashed",
    }


def test_the_workaround_search_gives_a_model_that_every_release_builds(bench, tmp_path):
    out, comparison = tmp_path / "cured.onnx", compared(bench, "attention-head512", *RTX_RUNNERS)
    found = bench.json("investigate", "workaround", comparison, "--runner=rtx-1.5", "-o", out, exit=0)
    rewrite, flag = found["workarounds"]
    assert (rewrite["rewrite"], rewrite["verdict"]) == ("attention-spelled-out", "built")
    assert (flag["flags"], flag["does_not_cure"]) == ("--decomposableAttentions='*'", ["rtx-1.4", "rtx-1.7"])
    assert "Only the build was confirmed" in found["summary"]
    assert verdicts(bench.compare(out, runners=RTX_RUNNERS)) == ["built"] * 4
    feed = {"x": np.random.default_rng(1).normal(size=(1, 8, 128, 512)).astype(np.float16)}
    before, after = (onnxruntime.InferenceSession(m).run(None, feed) for m in (BUILDS / "attention-head512.onnx", out))
    np.testing.assert_allclose(after, before, atol=1e-2)


def test_a_search_that_finds_nothing_says_so_and_lists_what_it_tried(bench, tmp_path):
    comparison = compared(bench, "attention-two-layers", "rtx-1.7")
    done = bench.run("investigate", "workaround", comparison, "--budget=1", "-o", tmp_path / "none.onnx")
    assert done.returncode == 3
    assert "No workaround was found" in done.stdout
    assert "--decomposable" in done.stdout
    assert "budget of 1 build" in done.stdout
    assert not (tmp_path / "none.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bisect", "--runner=rtx-1.7", "--runner=trt-10.14"], "different products"),
        (["reduce", "--flags=--fp16"], "No bad cell"),
        (["reduce", "--budget=0"], "A budget is"),
        (["locate", "-o", "x.onnx"], "makes no model"),
    ],
)
def test_bad_usage_is_refused(bench, arguments, message):
    done = bench.run("investigate", arguments[0], compared(bench, "attention-head64", "rtx-1.7"), *arguments[1:])
    assert done.returncode == 2
    assert message in done.stderr


@pytest.fixture(scope="module")
def scripted(shared_bench):
    return json.loads(shared_bench.run("script", SCRIPT, "--json", "--args=64", "--", "--head-size").stdout)


def test_a_script_gets_each_releases_own_outcome_and_can_be_bisected(bench, scripted):
    assert [cell["verdict"] for cell in scripted["cells"]] == ["crashed", "built", "built", "crashed"]
    assert scripted["cells"][0]["flags"] == "--head-size 64"
    alone = bench.json("script", SCRIPT, "--runner=rtx-1.7", exit=1)["id"]
    found = bench.json("investigate", "bisect", alone, *NEWER[1:], exit=0)
    assert (found["last_good"], found["first_bad"], found["builds"]) == ("rtx-1.6", "rtx-1.7", 1)


def test_a_script_that_imports_what_the_runner_lacks_is_no_fault_of_the_runtime(bench, tmp_path):
    (tmp_path / "full.py").write_text("import tensorrt")
    assert (
        bench.json("script", tmp_path / "full.py", "--runner=rtx-1.6", exit=3)["cells"][0]["verdict"] == "unavailable"
    )


def test_only_the_command_line_runs_a_script_and_never_one_from_a_bundle(bench, scripted, tmp_path):
    judged = judge(bench.home, storage.load(bench.home, scripted["id"]))
    with pytest.raises(Refused, match="only from the command line"):
        lifecycle.start(bench.home, lifecycle.plan_for(bench.home, judged, "bisect", judged.bad_cells[0]))
    with pytest.raises(Refused, match="only be bisected"):
        lifecycle.plan_for(bench.home, judged, "reduce", judged.bad_cells[0])
    assert bench.run("export", scripted["id"], "--format=bundle", "-o", tmp_path / "script.zip").returncode == 0
    done = bench.run("investigate", "bisect", bench.json("import", tmp_path / "script.zip")["id"])
    assert done.returncode == 2
    assert "never run" in done.stderr
