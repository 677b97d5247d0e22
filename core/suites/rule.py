"""The rule for one pair of cells: is the candidate worse than the baseline? The reference says which of them is off."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from core.accuracy.scoring import GROUPS, change
from core.comparisons.imported import CUT_SHORT
from core.engines.speed import MIN_RUNS, slowdown
from core.records import Cell
from core.suites.between import Between
from core.suites.records import Budgets, Decision, overall
from core.verdict_order import BAD, BROKEN, GOOD
from core.verdicts.records import Judgement
from core.wording import counted

NOT_THE_RELEASE = ("precision", "conversion", "model")
"""The causes that a run on the CPU has shown too."""
GROWN = 1.5
"""A shared fault has grown if the candidate's error, or its count of NaNs, is this many times as large."""


class Ruling(NamedTuple):
    decision: Decision
    reason: str


@dataclass(frozen=True)
class Side:
    cell: Cell
    judgement: Judgement
    """Beside the reference."""

    @property
    def name(self) -> str:
        return self.cell.runner.label

    @property
    def does(self) -> str:
        """A sentence without its full stop: TensorRT 10.14 loses 211 of 215 detections."""
        return f"{self.name} {self.judgement.finding}"

    @property
    def ran(self) -> bool:
        return bool(self.cell.batches)

    @property
    def samples(self) -> set[int]:
        return {sample for batch in self.cell.batches for sample in batch.samples}


def rule(old: Side, new: Side, budgets: Budgets, has_reference: bool, between: Callable[[], Between]) -> Ruling:
    """`between` is called only where both cells have outputs."""
    if new.judgement.verdict is None or old.judgement.verdict is None:
        return Ruling("unknown", "It has not finished.")
    if not (old.ran and new.ran):
        return _without_outputs(old, new)
    rulings = [_outputs(old, new, budgets, has_reference, between), *_budgets(old, new, budgets)]
    if new.cell.result and CUT_SHORT in new.cell.result.outcome.warnings:
        rulings.append(Ruling("unknown", f"Nothing shows that {new.name} ran to its end. {CUT_SHORT}"))
    decision = overall(ruling.decision for ruling in rulings)
    rulings.sort(key=lambda ruling: ruling.decision != decision)
    return Ruling(decision, " ".join(ruling.reason for ruling in rulings))


def _without_outputs(old: Side, new: Side) -> Ruling:
    before, after = old.judgement.verdict, new.judgement.verdict
    if after in BROKEN and (old.ran or before == "built"):
        return Ruling("no-go", f"{new.does}, and {old.name} {'runs' if old.ran else 'builds'} it.")
    if after in BROKEN and before in BROKEN:
        also = f"as {old.name} does" if old.judgement.finding == new.judgement.finding else f"and {old.does}"
        return Ruling("unknown", f"{new.does}, {also}. That is no new fault, but nothing ran on the candidate.")
    if not (new.ran or after in BROKEN):
        return Ruling("unknown", f"{new.name} gave no outputs. {new.judgement.reason}")
    if before in BROKEN:
        decision: Decision = "go" if after in GOOD else "no-go" if after in BAD else "unknown"
        return Ruling(decision, f"{new.does}, where {old.does}.")
    return Ruling("unknown", f"{new.does}, but {old.name} gave nothing to compare that with. {old.judgement.reason}")


def _outputs(old: Side, new: Side, budgets: Budgets, has_reference: bool, between: Callable[[], Between]) -> Ruling:
    before, after = old.judgement, new.judgement
    if after.verdict in GOOD:
        agrees = f"{new.name} {'matches' if after.verdict == 'match' else 'is close to'} the reference"
        return Ruling("go", f"{agrees}, where {old.does}." if before.verdict in BAD else f"{agrees}.")
    if after.verdict == "inconclusive" and has_reference:
        return Ruling("unknown", f"{new.name} cannot be judged. {after.reason}")

    direct = between()
    found = direct.judgement
    # Where the baseline gives NaN, it cannot show what else is wrong with the candidate.
    if direct.only_loses and found.detections and budgets.max_lost is not None and before.verdict != "nonfinite":
        lost = max(found.detections.lost, _lost(after) - _lost(before))
        within = lost <= budgets.max_lost
        budget = f"{'within' if within else 'past'} the budget of {budgets.max_lost:,}"
        words = f"{new.name} loses {counted(lost, 'detection')}, {budget}."
        shared = f" The baseline is off too: {old.does}." * (before.verdict in BAD)
        return Ruling("go" if within else "no-go", words + shared)
    if before.verdict in GOOD:
        return Ruling("no-go", f"{new.does}, and {old.name} does not.")
    if before.verdict in BAD and after.verdict in BAD:
        return _both_are_off(old, new, found, budgets)
    unaided = "The reference cannot say which is right." if has_reference else "There is no reference."
    if found.verdict in BAD:
        return Ruling("no-go", f"Beside {old.name}, {new.name} {found.finding}. {unaided}")
    if found.verdict in GOOD and not has_reference:
        return Ruling("go", f"{new.name} agrees with {old.name}. {unaided}")
    return Ruling("unknown", f"{new.name} cannot be judged. {found.reason if not has_reference else before.reason}")


def _lost(judgement: Judgement) -> int:
    return judgement.detections.lost if judgement.detections else 0


def _nonfinite(judgement: Judgement) -> int:
    return (judgement.nan or 0) + (judgement.inf or 0)


def _both_are_off(old: Side, new: Side, direct: Judgement, budgets: Budgets) -> Ruling:
    before, after = old.judgement, new.judgement
    alike = before.verdict == after.verdict
    # Where both find nothing, or both give NaN, there is nothing left to differ in.
    equally_empty = direct.verdict == "inconclusive" and alike and before.finding == after.finding
    if not new.samples >= old.samples:
        return Ruling("unknown", f"{new.name} has no outputs for some of the samples that {old.name} ran.")
    same_cause = alike and before.cause == after.cause and after.cause in NOT_THE_RELEASE
    if (direct.verdict == "drift" or same_cause) and (growth := _growth(before, after, budgets.max_lost or 0)):
        return Ruling("unknown", f"Both share a fault, but it is larger on {new.name}: {growth}.")
    if old.cell.batches == new.cell.batches or direct.verdict in GOOD or equally_empty:
        return Ruling("go", f"Both share a fault, which the move does not change: {new.does}.")
    if same_cause:
        return Ruling("go", f"Both share a fault that the CPU shows too (cause: {after.cause}): {new.does}.")
    both = f"Both are off, and not in the same way: {new.does}, and {old.does}."
    if before.finding == after.finding:
        both = f"{new.does}, as {old.name} does. But beside {old.name}, it {direct.finding}."
    elif direct.verdict in BAD:
        both += f" Beside {old.name}, {new.name} {direct.finding}."
    if direct.verdict == "inconclusive" or _is_nearer(before, after):
        return Ruling("unknown", f"{both} The candidate may be the better one.")
    return Ruling("no-go", both)


def _growth(before: Judgement, after: Judgement, may_lose: int) -> str | None:
    """Say in what the candidate is clearly further from the reference than the baseline is."""
    if _lost(after) > _lost(before) + may_lose:
        return f"the lost detections go from {_lost(before):,} to {_lost(after):,}"
    was, now = _nonfinite(before), _nonfinite(after)
    if now > GROWN * was:
        return f"the NaNs and infinite values go from {was:,} to {now:,}"
    errors = {report.name: report.relative_l2 for report in before.outputs}
    for report in after.outputs:
        error = errors.get(report.name)
        if report.verdict in BAD and error is not None and (report.relative_l2 or 0) > GROWN * error:
            return f"the relative L2 error of {report.name} goes from {error:.2g} to {report.relative_l2:.2g}"
    return None


def _is_nearer(before: Judgement, after: Judgement) -> bool:
    def distances(judgement: Judgement) -> list[float]:
        report = judgement.detections
        counts = [report.lost, report.extra, -report.counts.get("same", 0)] if report else []
        return [*counts, judgement.relative_l2 or 0]

    if "nonfinite" in (before.verdict, after.verdict):
        return _nonfinite(after) < _nonfinite(before)
    old, new = distances(before), distances(after)
    return len(old) == len(new) and old != new and all(mine <= theirs for theirs, mine in zip(old, new, strict=True))


def _budgets(old: Side, new: Side, budgets: Budgets) -> Iterator[Ruling]:
    if budgets.max_map_drop is not None:
        yield _accuracy(old.judgement, new.judgement, budgets.max_map_drop)
    elif old.judgement.accuracy and new.judgement.accuracy:
        moved = change(old.judgement.accuracy, new.judgement.accuracy)
        yield Ruling("go", f"mAP changes by {moved.text}, which does not count without max_map_drop.")
    if budgets.max_slowdown is not None:
        yield _latency(old.cell, new.cell, budgets.max_slowdown)


def _accuracy(before: Judgement, after: Judgement, budget: float) -> Ruling:
    if not (before.accuracy and after.accuracy):
        why = next((note for note in (*after.notes, *before.notes) if "no mAP" in note), "There is no mAP.")
        return Ruling("unknown", f"max_map_drop cannot be checked. {why}")
    moved = change(before.accuracy, after.accuracy)
    drop, margin = -moved.by, moved.margin
    words = f"mAP changes by {moved.text}"
    if drop > budget and drop > (margin or 0):
        return Ruling("no-go", f"{words}, past the budget of {budget:g}. {moved.classes_text}".strip())
    # mAP moves in steps, so on a few pictures it can stay the same by luck, and the margin is then zero.
    by_luck = not margin and after.accuracy.pictures < GROUPS and not before.verdict == after.verdict == "match"
    if margin is not None and drop + margin <= budget and not by_luck:
        return Ruling("go", f"{words}, within the budget of {budget:g}.")
    pictures = counted(after.accuracy.pictures, "picture")
    return Ruling(
        "unknown", f"{words}. That is too little evidence for a budget of {budget:g}: use more than {pictures}."
    )


def _latency(old: Cell, new: Cell, budget: float) -> Ruling:
    assert old.result and new.result
    before, after = old.result.outcome, new.result.outcome
    if min(len(before.latencies_ms), len(after.latencies_ms)) < MIN_RUNS:
        return Ruling("unknown", f"max_slowdown cannot be checked: each side needs {MIN_RUNS} timed runs.")
    if before.observed.gpu != after.observed.gpu:
        return Ruling("unknown", "max_slowdown cannot be checked: the two did not run on the same GPU model.")
    ratio = slowdown(before.latencies_ms, after.latencies_ms)
    if ratio is None:
        return Ruling("go", "It is no slower, beyond the noise.")
    verdict = "past" if ratio > budget else "within"
    words = f"It takes {ratio:.2f} times as long, {verdict} the budget of {budget:g}."
    return Ruling("no-go" if ratio > budget else "go", words)
