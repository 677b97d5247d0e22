"""The decision, on stored outputs that need no runner."""

import json

import numpy as np
import pytest

from core.accuracy.annotations import with_annotations
from core.accuracy.scoring import Accuracy
from core.comparisons.imported import CUT_SHORT
from core.home import Home
from core.records import Result, View
from core.suites.between import between
from core.suites.decide import decide_model
from core.suites.records import Budgets, Member, Suite
from core.suites.rule import Side, rule
from runners.launch import Exit
from runners.outcome import Outcome
from tests.rigs.detectors import dfine_fused, model_for, objects
from tests.rigs.stored import stored_comparison

SUITE = Suite(id="s", name="s", created_at=0, baseline="old", candidate="new", members=())


def outputs(lose=(), move=(), noise=0.0, nan=False):
    rows = objects()
    rows[list(lose), 4] = 0.05
    rows[list(move), :4] += 12
    rows[:, 4] += noise
    return {name: array[None] * (np.nan if nan else 1) for name, array in dfine_fused(rows).items()}


HEALTHY = outputs()
CRASH = Result(outcome=Outcome(stage="build", exit=Exit(cause="signal", signal="SIGSEGV")))
BUILT = Result(outcome=Outcome(stage=None))
MISSING = Result(trouble="It is not installed.")
NOT_APPLICABLE = Result(not_applicable="It has no such flag.")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return Home(tmp_path_factory.mktemp("home"))


def comparison_of(home, old, new, reference=HEALTHY, latencies=None, **fields):
    sides = {"old": old, "new": new}
    runs = {name: HEALTHY if isinstance(side, Result) else side for name, side in sides.items()}
    comparison = stored_comparison(home, model_for(HEALTHY), reference, runs, **fields)

    def changed(cell):
        if isinstance(side := sides.get(cell.runner.id), Result):
            return cell.replace(result=side)
        timed = Outcome(stage=None, latencies_ms=(latencies or {}).get(cell.runner.id, ()))
        return cell.replace(result=cell.result.replace(outcome=timed))

    return comparison.replace(cells=tuple(map(changed, comparison.cells)))


def decided(home, comparison, **budgets):
    return decide_model(home, SUITE, Member(name="m", comparison_id="stored", budgets=Budgets(**budgets)), comparison)


@pytest.mark.parametrize(
    ("old", "new", "decision", "words"),
    [
        (HEALTHY, outputs(noise=0.001), "go", "matches the reference"),
        (outputs(lose=[0]), HEALTHY, "go", "where old loses 1 of 8"),
        (CRASH, HEALTHY, "go", "where old crashes"),
        (outputs(lose=[0]), outputs(lose=[0]), "go", "Both share a fault"),
        (outputs(lose=[0]), outputs(lose=[0], noise=0.001), "go", "Both share a fault"),
        (outputs(nan=True), outputs(nan=True), "go", "Both share a fault"),
        (HEALTHY, outputs(lose=[0]), "no-go", "new loses 1 of 8"),
        (HEALTHY, outputs(nan=True), "no-go", "NaN"),
        (outputs(lose=[0]), outputs(lose=[1]), "no-go", "But beside old, it loses 1 of 7"),
        (outputs(lose=[0]), outputs(lose=[0, 1]), "no-go", "not in the same way"),
        (outputs(lose=[0]), outputs(lose=[0, 1]), "no-go", "Beside old, new loses 1 of 7"),
        (outputs(lose=[0]), outputs(nan=True), "no-go", "NaN"),
        (HEALTHY, CRASH, "no-go", "and old runs it"),
        (BUILT, CRASH, "no-go", "and old builds it"),
        (CRASH, outputs(lose=[0]), "no-go", "new loses"),
        (outputs(lose=[0, 1]), outputs(lose=[0]), "unknown", "may be the better one"),
        (CRASH, CRASH, "unknown", "no new fault"),
        (CRASH, BUILT, "unknown", "gave no outputs"),
        (BUILT, BUILT, "unknown", "gave no outputs"),
        (HEALTHY, MISSING, "unknown", "not installed"),
        (HEALTHY, NOT_APPLICABLE, "unknown", "no such flag"),
        (MISSING, HEALTHY, "unknown", "not installed"),
        (MISSING, CRASH, "unknown", "not installed"),
    ],
)
def test_the_decision_is_about_the_change(home, old, new, decision, words):
    found = decided(home, comparison_of(home, old, new))
    assert (found.decision, words in found.reason) == (decision, True), found.reason


@pytest.mark.parametrize(("scale", "decision"), [(1.13, "go"), (1.2, "unknown")])
def test_a_shared_fault_that_grows_is_unknown(home, scale, decision):
    right = {"y": np.linspace(1, 2, 64, dtype=np.float32)[None]}
    runs = {"old": {"y": right["y"] * 1.11}, "new": {"y": right["y"] * scale}}
    found = decided(home, stored_comparison(home, model_for(right), right, runs))
    assert (found.decision, "Both share a fault" in found.reason) == (decision, True), found.reason


@pytest.mark.parametrize(("lose", "decision"), [([1], "go"), ([1, 2, 3], "unknown")])
def test_the_same_cause_does_not_excuse_more_losses(home, lose, decision):
    judged = decided(home, comparison_of(home, outputs(lose=[0]), outputs(lose=lose))).judged
    old, new = (Side(cell, judged.of(cell).replace(cause="precision")) for cell in judged.comparison.matrix)
    ruling = rule(old, new, Budgets(), True, lambda: between(home, judged, old.cell, new.cell))
    assert ruling.decision == decision, ruling.reason


def test_without_a_reference_the_baseline_decides(home):
    assert decided(home, comparison_of(home, HEALTHY, outputs(noise=0.001), None)).decision == "go"
    assert decided(home, comparison_of(home, HEALTHY, outputs(lose=[0]), None)).decision == "no-go"


def test_pictures_in_which_nothing_is_found_prove_nothing(home):
    nothing = outputs(lose=range(8))
    assert decided(home, comparison_of(home, nothing, nothing, nothing)).decision == "unknown"


def test_making_the_candidate_the_reference_changes_nothing(home):
    assert decided(home, comparison_of(home, HEALTHY, outputs(lose=[0]), view=View(reference=2))).decision == "no-go"


@pytest.mark.parametrize(
    ("new", "decision"),
    [(outputs(lose=[0, 1]), "go"), (outputs(lose=[0, 1, 2]), "no-go"), (outputs(lose=[0], move=[1]), "no-go")],
)
def test_the_budget_for_lost_detections_covers_nothing_else(home, new, decision):
    assert decided(home, comparison_of(home, HEALTHY, new), max_lost=2).decision == decision


def test_the_baselines_fault_is_reported_beside_a_budget(home):
    found = decided(home, comparison_of(home, outputs(move=[2]), outputs(move=[2], lose=[0])), max_lost=1)
    assert (found.decision, "The baseline is off too: old moves 1" in found.reason) == ("go", True), found.reason


def of_two_pictures(home, old, new):
    first, second = (comparison_of(home, *pair) for pair in zip(old, new, strict=True))
    cells = [
        one.replace(result=one.result.replace(batches=(*one.batches, other.batches[0].replace(samples=(1,)))))
        for one, other in zip(first.cells, second.cells, strict=True)
    ]
    return first.replace(cells=tuple(cells), inputs=first.inputs.replace(samples=first.inputs.samples * 2))


def test_the_baselines_nan_hides_no_fault_from_the_budget(home):
    comparison = of_two_pictures(home, (outputs(nan=True), HEALTHY), (outputs(move=range(8)), outputs(lose=[0])))
    assert decided(home, comparison, max_lost=1).decision == "unknown"


def test_faults_that_read_alike_are_told_apart(home):
    found = decided(home, of_two_pictures(home, (outputs(nan=True), HEALTHY), (outputs(nan=True), outputs(lose=[0]))))
    assert (found.decision, "beside old, it loses 1" in found.reason) == ("no-go", True), found.reason


@pytest.mark.parametrize(
    ("new", "decision"),
    [((15,) * 9, "no-go"), ((11.5,) * 9, "go"), ((5, 25, 15) * 3, "go"), ((), "unknown")],
    ids=["slower", "within", "noise", "not timed"],
)
def test_latency_counts_only_beyond_the_noise(home, new, decision):
    comparison = comparison_of(home, HEALTHY, HEALTHY, latencies={"old": (9.9, 10, 10.1) * 3, "new": new})
    assert decided(home, comparison, max_slowdown=1.2).decision == decision


@pytest.mark.parametrize(
    ("drop", "spread", "decision"),
    [(0, 0, "go"), (0.002, 0.0001, "go"), (0.002, 0.01, "unknown"), (0.008, 0.01, "unknown"), (0.008, 0.0001, "no-go")],
)
def test_a_budget_for_map_needs_enough_pictures(home, drop, spread, decision):
    judged = decided(home, comparison_of(home, HEALTHY, HEALTHY)).judged

    def side(cell, value, spread):
        groups = (value - spread, value + spread) * 10
        accuracy = Accuracy(map=value, by_class={"cat": value}, pictures=60, without_group=groups)
        return Side(cell, judged.of(cell).replace(accuracy=accuracy))

    old, new = judged.comparison.matrix
    ruling = rule(side(old, 0.5, 0), side(new, 0.5 - drop, spread), Budgets(max_map_drop=0.005), True, None)
    assert ruling.decision == decision, ruling.reason


@pytest.mark.parametrize(("verdict", "decision"), [("match", "go"), ("drift", "unknown")])
def test_the_same_map_on_two_pictures_proves_nothing(home, verdict, decision):
    judged = decided(home, comparison_of(home, HEALTHY, HEALTHY)).judged
    accuracy = Accuracy(map=0.5, by_class={"cat": 0.5}, pictures=2, without_group=(0.4, 0.6))
    old, new = (
        Side(cell, judged.of(cell).replace(accuracy=accuracy, verdict=word))
        for cell, word in zip(judged.comparison.matrix, ("match", verdict), strict=True)
    )
    assert rule(old, new, Budgets(max_map_drop=0.005), True, None).decision == decision


def test_a_loss_within_its_budget_can_still_cost_too_much_map(home, tmp_path):
    rows = objects()
    boxes = [{"image_id": 1, "category_id": row[5], "bbox": [*row[:2], 40, 56]} for row in rows.tolist()]
    categories = [{"id": label, "name": f"c{label}"} for label in range(80)]
    listed = {"images": [{"id": 1, "file_name": "a.png"}], "categories": categories, "annotations": boxes}
    (path := tmp_path / "val.json").write_text(json.dumps(listed))
    rows[0] = 0
    gone = {name: array[None] for name, array in dfine_fused(rows).items()}
    comparison = comparison_of(home, HEALTHY, gone, view=View(labels=[one["name"] for one in categories]))
    found = decided(home, with_annotations(home, comparison, path), max_lost=1, max_map_drop=0.01)
    assert found.decision == "no-go" and "-0.1429" in found.reason and "c1 -1.000" in found.reason, found.reason
    found = decided(home, with_annotations(home, comparison, path), max_lost=1)
    assert found.decision == "go" and "-0.1429" in found.reason and "without max_map_drop" in found.reason


def test_one_result_with_unknown_flags_does_not_stand_for_two_flag_sets(home):
    comparison = comparison_of(home, HEALTHY, HEALTHY)
    reference, old, new = comparison.cells
    olds = old.replace(role="cell"), old.replace(role="cell", number=3, flags="--fp16")
    found = decided(home, comparison.replace(cells=(reference, *olds, new)))
    assert (found.decision, found.reason) == ("unknown", "With --fp16: new has no result for these flags.")


def test_outputs_beside_a_log_that_stops_early_are_no_proof(home):
    comparison = comparison_of(home, HEALTHY, HEALTHY)
    *others, new = comparison.cells
    new = new.replace(result=new.result.replace(outcome=Outcome(stage=None, warnings=(CUT_SHORT,))))
    found = decided(home, comparison.replace(cells=(*others, new)))
    assert (found.decision, CUT_SHORT in found.reason) == ("unknown", True)


def test_a_release_may_be_spelt_in_full(home):
    runs = {"rtx-1.6": HEALTHY, "rtx-1.7": outputs(lose=[0])}
    suite = SUITE.replace(baseline="rtx-1.6.1", candidate="rtx-1.7-cu13")
    comparison = stored_comparison(home, model_for(HEALTHY), HEALTHY, runs)
    assert decide_model(home, suite, Member(name="m", comparison_id="stored"), comparison).decision == "no-go"


def test_a_deleted_comparison_is_unknown(home):
    assert decided(home, None).decision == "unknown"
