"""From stored results to verdicts, with ONNX Runtime and imported results as the cells."""

import json

import numpy as np
import onnx
import pytest

from core.comparisons.imported import ResultFile
from core.errors import Refused
from core.records import View, own_tolerance
from core.verdicts.as_json import comparison_json
from core.verdicts.judge import judge
from tests.paths import CASES
from tests.rigs import models
from tests.rigs.homes import verdicts
from tests.rigs.models import T, constant, node, value
from tests.rigs.scenes import DETECTOR, write_scenes

DETECTIONS, RUNS = CASES / "detections", CASES / "runs"
GRID = [("x", RUNS / "x.npy"), ("grid", RUNS / "grid.npy")]
KNOWN = {
    "rounded": {"verdict": "match", "detections": 12, "lost": 0, "extra": 0},
    "reordered": {"verdict": "match", "detections": 12, "lost": 0, "extra": 0},
    "borderline": {"verdict": "drift", "detections": 11, "lost": 0, "extra": 0},
    "one-lost": {"verdict": "wrong", "detections": 11, "lost": 1, "extra": 0, "max_score": 0.9199},
    "crushed": {"verdict": "wrong", "detections": 0, "lost": 12, "extra": 0, "max_score": 0.3117},
    "duplicated": {"verdict": "wrong", "detections": 15, "lost": 0, "extra": 3},
    "relabelled": {"verdict": "wrong", "detections": 12},
    "all-nan": {"verdict": "nonfinite", "detections": 0, "nan": 1500, "inf": 0, "max_score": None},
}


def with_results(bench, *names):
    results = [ResultFile(name, DETECTIONS / f"{name}.json") for name in names]
    return bench.compare(DETECTIONS / "fused.onnx", pictures=[DETECTIONS / "frame.png"], results=results)


def seen_as(bench, judged, **view):
    return judge(bench.home, judged.comparison.replace(view=View(**view)))


def picture_model(path, nodes, output_shape, weights=(), batch="n"):
    return models.save(
        path, nodes, [value("images", T.FLOAT, [batch, 3, 32, 32])], [value("y", T.FLOAT, output_shape)], weights
    )


def test_each_kind_of_fault_gets_its_verdict_and_counts(bench):
    judged = with_results(bench, *KNOWN)
    printed = json.loads(json.dumps(comparison_json(judged), allow_nan=False))
    assert {cell["runner"]: {key: cell[key] for key in KNOWN[cell["runner"]]} for cell in printed["cells"]} == KNOWN
    assert (printed["reference"]["detections"], printed["reference"]["max_score"]) == (12, 0.9189)
    assert judged.of(judged.comparison.matrix[-1]).nonfinite["output"].columns == (0, *[300] * 5)


def test_the_view_changes_verdicts_without_a_job(bench):
    judged = with_results(bench, "crushed", "reordered")
    assert judged.summary == "crushed loses 12 of 12 detections; reordered matches ONNX Runtime."
    assert verdicts(seen_as(bench, judged, threshold=0.95)) == ["inconclusive"] * 2
    assert verdicts(seen_as(bench, judged, layout="tensors")) == ["wrong"] * 2
    assert verdicts(seen_as(bench, judged, layout="columns:label,score,x1,y1,x2,y2")) == ["wrong", "match"]
    by_second = seen_as(bench, judged, reference=2)
    assert by_second.summary == "crushed loses 12 of 12 detections."


def test_recorded_gpu_outputs_get_their_verdicts_and_follow_an_own_tolerance(bench):
    results = [ResultFile(r, CASES / f"recorded/gridsample-opset20.{r}.json") for r in ("rtx-1.5", "rtx-1.6")]
    judged = bench.compare(RUNS / "gridsample-opset20.onnx", tensors=GRID, results=results)
    assert verdicts(judged) == ["wrong", "match"]
    assert judged.of(judged.comparison.matrix[0]).relative_l2 == pytest.approx(0.88, abs=0.01)
    assert verdicts(seen_as(bench, judged, tolerance=own_tolerance(1e-8, None))) == ["wrong", "drift"]


def test_a_result_of_the_wrong_shape_is_wrong_and_one_for_other_inputs_is_refused(bench, tmp_path):
    np.savez(tmp_path / "short.npz", y=np.zeros((1, 4, 8, 7), np.float32))
    short = [ResultFile("short", tmp_path / "short.npz")]
    assert verdicts(bench.compare(RUNS / "gridsample-opset20.onnx", tensors=GRID, results=short)) == ["wrong"]
    with pytest.raises(Refused, match="never saw it"):
        bench.create(RUNS / "gridsample-opset20.onnx", tensors=GRID[:1], results=short)
    rounded = [ResultFile("one", DETECTIONS / "rounded.json")]
    with pytest.raises(Refused, match="outputs for 1 picture"):
        bench.create(DETECTIONS / "fused.onnx", pictures=write_scenes(tmp_path, 2), results=rounded)


def test_pictures_are_counted_once_whatever_the_batch(bench, tmp_path):
    flag_sets = ["", "--shapes=images:2x3x160x160", "--optShapes=images:8x3x160x160"]
    judged = bench.compare(DETECTOR, pictures=write_scenes(tmp_path, 3), runners=["ort"], flag_sets=flag_sets)
    found = [judged.of(cell) for cell in judged.comparison.matrix]
    assert verdicts(judged) == ["match"] * 3
    assert {one.detections.detections for one in found} == {found[0].detections.reference_detections}
    assert [one.batch_check for one in found] == [None, "passed", "passed"]
    assert [batch.samples for batch in judged.comparison.matrix[1].batches] == [(0, 1), (2, 0), (0, 0)]


def test_a_fixed_batch_is_filled(bench, tmp_path):
    model = picture_model(tmp_path / "m.onnx", [node("Neg", ["images"], ["y"])], [4, 3, 32, 32], batch=4)
    judged = bench.compare(model, pictures=write_scenes(tmp_path, 5), runners=["ort"])
    assert verdicts(judged) == ["match"]
    assert judged.of(judged.comparison.matrix[0]).outputs[0].compared == 5 * 3 * 32 * 32


def test_the_batch_check_catches_a_position_that_differs_while_the_first_matches(bench, tmp_path):
    nodes, weights = [node("CumSum", ["images", "axis"], ["y"])], [constant("axis", 0, np.int64)]
    model = picture_model(tmp_path / "m.onnx", nodes, ["n", 3, 32, 32], weights)
    flags = ["--shapes=images:4x3x32x32"]
    judged = bench.compare(model, pictures=write_scenes(tmp_path, 1), runners=["ort"], flag_sets=flags)
    judgement = judged.of(judged.comparison.matrix[0])
    assert (judgement.verdict, judgement.batch_check, judgement.outputs[0].verdict) == ("wrong", "failed", "match")


def test_rows_that_are_no_pictures_may_depend_on_each_other(bench, tmp_path):
    nodes, weights = [node("CumSum", ["x", "axis"], ["y"])], [constant("axis", 0, np.int64)]
    model = models.save(
        tmp_path / "m.onnx", nodes, [value("x", T.FLOAT, ["t", 4])], [value("y", T.FLOAT, ["t", 4])], weights
    )
    judged = bench.compare(model, runners=["ort"], flag_sets=["", "--optShapes=x:6x4"])
    assert verdicts(judged) == ["match", "match"]
    assert [judged.of(cell).outputs[0].compared for cell in judged.comparison.matrix] == [4, 24]


def test_an_output_that_cannot_be_split_by_picture_is_never_a_match(bench, tmp_path):
    model = picture_model(tmp_path / "m.onnx", [node("ReduceMean", ["images"], ["y"], keepdims=0)], [])
    flags = ["--shapes=images:2x3x32x32"]
    judged = bench.compare(model, pictures=write_scenes(tmp_path, 2), runners=["ort"], flag_sets=flags)
    assert (verdicts(judged), judged.exit_code) == (["inconclusive"], 3)


def test_without_onnx_runtime_any_cell_can_be_the_reference(bench, tmp_path):
    model = onnx.load(DETECTIONS / "fused.onnx")
    model.graph.node[-1].output[0] = "rows"
    model.graph.node.append(node("Custom_TRT", ["rows"], ["output"]))
    onnx.save(model, tmp_path / "plugin.onnx")
    results = [ResultFile(name, DETECTIONS / f"{name}.json") for name in ("rounded", "crushed", "all-nan")]
    judged = bench.compare(tmp_path / "plugin.onnx", pictures=[DETECTIONS / "frame.png"], results=results)
    assert verdicts(judged) == ["inconclusive", "inconclusive", "nonfinite"]
    assert "Custom_TRT" in judged.of(judged.comparison.matrix[0]).reason
    assert verdicts(seen_as(bench, judged, reference=1)) == ["match", "wrong", "nonfinite"]


@pytest.mark.parametrize("make", models.EDGE_CASES, ids=lambda make: make.__name__)
def test_every_kind_of_input_reaches_the_reference_and_the_builder(bench, make, tmp_path):
    model, tensors = models.with_files(make, tmp_path)
    unsupported_on_rtx = make in (models.data_dependent, models.nothing_found)
    judged = bench.compare(model, tensors=tensors, runners=["ort"] + ["rtx-1.6"] * (not unsupported_on_rtx))
    expected = "inconclusive" if make is models.nothing_found else "match"
    assert verdicts(judged) == [expected] + ["built"] * (not unsupported_on_rtx), judged.summary
