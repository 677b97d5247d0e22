"""Whole searches on real TensorRT-RTX, which builds and crashes without a GPU."""

import numpy as np
import onnx
import pytest

from core.comparisons import storage
from core.errors import Refused
from core.flags.parse import parse_flags
from core.investigations import lifecycle
from core.investigations.fault import Fault
from core.investigations.parts import Cutter
from core.investigations.trials import trial_ids
from core.jobs import queue
from core.store.tables import jobs
from core.verdicts.judge import judge
from tests.paths import CASES
from tests.rigs.homes import eventually
from tests.rigs.investigations import begin, chain, investigate, sprawling

BUILDS = CASES / "builds"
POLYGRAPHY_BUILDS = 14


def test_a_release_that_fails_differently_or_is_not_installed_is_skipped_and_listed(bench):
    judged = bench.compare(BUILDS / "attention-head512.onnx", runners=["rtx-1.7"])
    finding = investigate(bench, judged, "bisect", releases=["rtx-1.7", "rtx-1.6", "rtx-1.5-cu12"])
    assert finding.skipped == ("rtx-1.5-cu12", "rtx-1.6")
    assert (finding.answered, finding.last_good, finding.first_bad, finding.fixed_in) == (False, None, "rtx-1.7", None)
    assert not queue.select_jobs(bench.home, jobs.c.kind == "install", jobs.c.spec.contains("cu12"))


def test_a_fault_of_the_oldest_release_has_no_last_good_one_and_names_the_fix(bench):
    judged = bench.compare(BUILDS / "buried-attention.onnx", runners=["rtx-1.4"])
    finding = investigate(bench, judged, "bisect", releases=["rtx-1.4", "rtx-1.5"])
    assert (finding.last_good, finding.first_bad, finding.fixed_in) == (None, "rtx-1.4", "rtx-1.5")
    assert storage.load(bench.home, judged.comparison.id).conclusions[0].summary == finding.summary


def test_a_search_for_wrong_numbers_says_that_it_needs_a_gpu(bench, tmp_path):
    judged = bench.compare(chain(tmp_path / "m.onnx", "Tanh"), runners=["rtx-1.7"])
    comparison, (cell,) = judged.comparison, judged.comparison.matrix
    if judged.of(cell).verdict != "built":
        pytest.skip("This machine has a GPU.")
    # As if the cell had come from a machine with a GPU.
    (batch,) = comparison.reference.batches
    wrong = batch.replace(outputs={"t1": bench.home.files.put_array(np.full((4, 32), 5, np.float32))})
    with bench.home.database.writing() as connection:
        ran = cell.replace(job_id=None, result=cell.result.replace(batches=(wrong,)))
        storage.write_cells(connection, comparison.id, [ran])
    finding = investigate(bench, judge(bench.home, storage.load(bench.home, comparison.id)), "locate")
    assert not finding.answered and "needs a GPU" in finding.summary


def test_a_killed_reduction_resumes_without_repeating_a_build(new_bench, venv_runners, tmp_path):
    bench, model = new_bench(venv_runners), onnx.load(BUILDS / "buried-attention.onnx")
    # With a second rare operator, the first build cannot already be the answer.
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    onnx.save(model, tmp_path / "model.onnx")
    judged = bench.compare(tmp_path / "model.onnx", runners=["rtx-1.4"])
    investigation = begin(bench, judged, "reduce")
    with bench.active():
        eventually(lambda: lifecycle.watch(bench.home, investigation).progress.builds >= 2, "two builds")
        bench.kill_job_process()
        assert queue.read_job(bench.home, investigation).state == "running"
        finished = queue.select_jobs(bench.home, jobs.c.kind == "cell", jobs.c.state == "done")
        finding = lifecycle.wait(bench.home, investigation).finding

    assert finding.nodes == ("block27/attention",)
    assert finding.builds < POLYGRAPHY_BUILDS
    assert [queue.read_job(bench.home, job.id) for job in finished] == finished
    assert len(trial_ids(bench.home, investigation)) == len(finding.steps)
    # Beside the search: the comparison's cell and reference, the fresh build, and the anonymous model.
    assert len(queue.select_jobs(bench.home, jobs.c.kind == "cell")) == finding.builds + 4
    model = onnx.load(bench.home.files.path(finding.model.file), format="protobuf")
    assert [node.op_type for node in model.graph.node] == ["Attention"]


def test_thousands_of_nodes_with_branches_and_dynamic_shapes_reduce_to_one(bench, tmp_path):
    flags = "--minShapes=x:1x4x64x64 --optShapes=x:2x4x64x64 --maxShapes=x:4x4x64x64 --skipInference"
    model = sprawling(tmp_path / "sprawling.onnx", blocks=50, identities=32)
    judged = bench.compare(model, runners=["rtx-1.4"], flag_sets=[flags])
    assert judged.comparison.model.info.node_count > 2000
    finding = investigate(bench, judged, "reduce")
    assert finding.nodes == ("block37/attention",)
    assert finding.builds < POLYGRAPHY_BUILDS


def test_cancelling_stops_the_search_and_its_trial(bench):
    judged = bench.compare(BUILDS / "attention-two-layers.onnx", runners=["rtx-1.4"])
    investigation = begin(bench, judged, "workaround")
    eventually(lambda: trial_ids(bench.home, investigation), "a trial")
    lifecycle.cancel(bench.home, investigation)
    ended = lifecycle.wait(bench.home, investigation)
    assert (ended.cancelled, ended.finding.answered, ended.finding.summary) == (True, False, "Cancelled.")
    assert all(storage.load(bench.home, trial).finished for trial in trial_ids(bench.home, investigation))
    assert not storage.load(bench.home, judged.comparison.id).conclusions


def test_a_comparison_without_its_model_is_refused(bench):
    judged = bench.compare(BUILDS / "attention-head512.onnx", runners=["rtx-1.7"])
    model = judged.comparison.model
    bare = judged.comparison.replace(model=model.replace(files=model.files.replace(file="0" * 64)))
    with pytest.raises(Refused, match="lacks its model"):
        begin(bench, type(judged)(bare, judged.reading, judged.judgements, ""), "reduce")


def test_a_part_gets_the_cells_profile_and_kept_nodes_under_its_own_names(bench, tmp_path):
    flags = "--fp16 --keepFP32=block0/t*,block1/* --minShapes=x:1x4x64x64 --optShapes=x:2x4x64x64 --skipInference"
    judged = bench.compare(sprawling(tmp_path / "small.onnx", blocks=2), runners=["rtx-1.6"], flag_sets=[flags])
    cutter = Cutter(bench.home, Fault(judged, judged.comparison.matrix[0]), tmp_path)
    cutter.keep_dynamic = True
    part = cutter.cut(frozenset(cutter.graph.named_in("block0/tanh")))
    assert part.inputs.shapes == {"0/matmul": (2, 4, 64, 64)}
    for options, name, kept in (
        (parse_flags(part.flags).options, "0/matmul", "block0/t*"),
        (parse_flags(cutter.anonymised(part).flags).options, "input0", "Tanh_0"),
    ):
        assert options["keepFP32"] == kept
        assert (options["minShapes"], options["maxShapes"]) == (f"{name}:1x4x64x64", f"{name}:2x4x64x64")
