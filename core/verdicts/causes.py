"""Whose fault wrong numbers are. Each answer needs evidence, and without it the cause stays unknown."""

import math
from typing import Literal

from core.judge.outputs import Assessment
from core.judge.task import Task, Tolerances
from core.tensors.report import OutputReport
from core.verdict_order import BAD
from core.verdicts.controls import ROWS_MOVED, Run, Yardstick, samples_in
from core.verdicts.records import Cause

FAR_BEYOND, ABOUT_AS_BAD = 16, 4
"""Ratios of levels, or of errors. Healthy engines have been measured at up to five times their control's error."""
MAX_ERROR_RATIO = 10
QUIET = 1e-3
"""A relative L2 error of a control."""

Standing = Literal["as bad", "far better"]
"""How a run on the CPU compares with a bad cell."""


def cause_of_numbers(
    cell: Run, control: Run, converted: Run | None, reference: Run, task: Task, tolerances: Tolerances
) -> Cause | None:
    """Set a bad cell beside its control, and beside its converted graph on the CPU where it has one.

    A run that broke or has not finished is empty.
    """

    def compared_with(run: Run) -> Standing | None:
        shared = Yardstick(reference, task, samples_in(run) & samples_in(cell))
        if not shared.samples or (level := shared.level(cell, tolerances)) <= 1:
            return None
        if _is_one_flip(shared, cell, run, tolerances):
            return "as bad" if shared.level(run, tolerances) > 1 else None
        return _compare(
            level, shared.level(run, tolerances), *(shared.assess(side, tolerances) for side in (cell, run))
        )

    rounding = compared_with(control)
    built = rounding if converted is None else compared_with(converted)
    if built == "far better":
        return "tensorrt"
    if rounding == "as bad":
        return "precision"
    return "conversion" if built == "as bad" and rounding == "far better" else None


def _compare(level: float, control_level: float, cell: Assessment, control: Assessment) -> Standing | None:
    """Some checks fail at any level, such as a lost detection, so the errors must agree with the levels."""
    theirs = {report.name: report for report in control.outputs}
    pairs = [
        (report, theirs[report.name]) for report in cell.outputs if report.verdict in BAD and report.name in theirs
    ]
    ratios = [_ratio(own.relative_l2, other.relative_l2) for own, other in pairs]
    is_close = bool(pairs) and cell.verdict == "wrong" and not any(_stands_out(*pair) for pair in pairs)
    if control_level <= 1 and max(ratios, default=0) >= FAR_BEYOND:
        return "far better"
    if level >= FAR_BEYOND * control_level and not is_close:
        return "far better"
    if control_level < 1 or (level > ABOUT_AS_BAD * control_level and not is_close):
        return None
    faults, usual = (found.lost + found.extra if found else 0 for found in (cell.detections, control.detections))
    has_far_more = faults > ABOUT_AS_BAD * (usual + 1) or max(ratios, default=0) >= MAX_ERROR_RATIO
    return "as bad" if control.verdict == "nonfinite" or not has_far_more else None


def _is_one_flip(yardstick: Yardstick, cell: Run, control: Run, tolerances: Tolerances) -> bool:
    """Whether only a few detections changed, in outputs that are as noisy as the control's.

    Rounding can tip which of a DETR's queries takes an object, and it need not tip the same ones in the control.
    """
    found = yardstick.assess(cell, tolerances)
    if found.verdict != "wrong" or not found.detections or any(report.verdict in BAD for report in found.outputs):
        return False
    changed = sum(count for kind, count in found.detections.counts.items() if kind not in ("same", "borderline"))
    if 2 * changed >= found.detections.reference_detections:
        return False
    raw = list(zip(*(yardstick.raw_reports(run, tolerances) for run in (cell, control)), strict=True))
    is_in_order = all((theirs.relative_l2 or 0) < ROWS_MOVED for _, theirs in raw)
    is_noisy = any((theirs.relative_l2 or 0) > QUIET for _, theirs in raw)
    return is_in_order and is_noisy and all(_largest_ratio(*pair) < MAX_ERROR_RATIO for pair in raw)


def _largest_ratio(own: OutputReport, control: OutputReport) -> float:
    return max(_ratio(own.relative_l2, control.relative_l2), _ratio(own.max_abs, control.max_abs))


def _ratio(own: float | None, control: float | None) -> float:
    return 0.0 if not own or control is None else own / control if control else math.inf


def _stands_out(own: OutputReport, control: OutputReport) -> bool:
    """Beside a quiet control, a fault in small values stands out although it hardly changes the overall error."""
    if own.relative_l2 is None or (control.relative_l2 is not None and control.relative_l2 <= QUIET):
        return True
    return _largest_ratio(own, control) >= MAX_ERROR_RATIO
