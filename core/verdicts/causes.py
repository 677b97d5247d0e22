"""Whose fault wrong numbers are. Each answer needs evidence, and without it the cause stays unknown."""

from typing import Literal

from core.judge.task import Task, Tolerances
from core.verdicts.controls import Run, Yardstick, samples_in
from core.verdicts.records import Cause

FAR_BEYOND, ABOUT_AS_BAD = 16, 4
"""Ratios of levels. Healthy engines have been measured at up to five times their control's error."""
MAX_ERROR_RATIO = 10


def cause_of_numbers(
    cell: Run, control: Run, converted: Run | None, reference: Run, task: Task, tolerances: Tolerances
) -> Cause | None:
    """Set a bad cell beside its control, and beside its converted graph on the CPU where it has one.

    A run that broke or has not finished is empty.
    """

    def compared_with(run: Run) -> Literal["as bad", "far better"] | None:
        shared = Yardstick(reference, task, samples_in(run) & samples_in(cell))
        if not shared.samples or (level := shared.level(cell, tolerances)) <= 1:
            return None
        theirs = shared.level(run, tolerances)
        if level >= FAR_BEYOND * theirs:
            return "far better"
        is_as_bad = theirs >= 1 and level <= ABOUT_AS_BAD * theirs and not _has_far_more(shared, cell, run, tolerances)
        return "as bad" if is_as_bad else None

    rounding = compared_with(control)
    built = rounding if converted is None else compared_with(converted)
    if built == "far better":
        return "tensorrt"
    if rounding == "as bad":
        return "precision"
    return "conversion" if built == "as bad" and rounding == "far better" else None


def _has_far_more(yardstick: Yardstick, cell: Run, control: Run, tolerances: Tolerances) -> bool:
    """One lost detection is wrong at any level, but it does not explain the loss of a hundred."""
    mine, theirs = (yardstick.assess(run, tolerances) for run in (cell, control))
    if theirs.verdict == "nonfinite":
        return False
    if mine.detections and theirs.detections:
        faults, usual = (found.lost + found.extra for found in (mine.detections, theirs.detections))
        if faults > ABOUT_AS_BAD * (usual + 1):
            return True
    errors = {report.name: report.relative_l2 for report in theirs.outputs}
    return any(
        report.verdict == "wrong" and (report.relative_l2 or 0) > MAX_ERROR_RATIO * error
        for report in mine.outputs
        if (error := errors.get(report.name)) is not None
    )
