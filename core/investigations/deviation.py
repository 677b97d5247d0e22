"""How far one tensor of a trial is from the reference's, allowing for rows that a ranking has moved."""

import math

import numpy as np

from core.investigations.fault import Fault
from core.investigations.trials import Trial
from core.store.files import Files
from core.tensors.chunks import Array
from core.tensors.tolerances import TensorTolerance
from core.verdicts.outputs import tensor_frames, tolerances_of

MAX_MATCHED_ROWS = 2048
SWAPPED_SHARE = 0.05
"""Nearly equal scores at the end of a ranking let in other rows, so this share of the worst pairs is ignored."""
TINY = 1e-30


def tolerance_for(fault: Fault) -> TensorTolerance:
    return tolerances_of(fault.comparison, fault.cell, None).tensor


def suspicious_from(tolerance: TensorTolerance) -> float:
    """Return the geometric mean of the two limits: more than rounding, but less than a wrong output."""
    return math.sqrt(tolerance.match * tolerance.wrong) or tolerance.wrong


def deviation_in(files: Files, trial: Trial, tensor: str, *, rows_may_move: bool) -> float | None:
    """Return the worst relative L2 error over the samples, or None where the two sides cannot be lined up."""
    comparison = trial.comparison
    reference = comparison.reference_for(trial.cell)
    if reference is None:
        return None
    mine, theirs = (tensor_frames(files, comparison, cell, tensor) for cell in (trial.cell, reference))
    pairs = mine.beside(theirs) + mine.repeats_beside(theirs)
    return max((deviation(a.read(), b.read(), rows_may_move=rows_may_move) for a, b in pairs), default=None)


@np.errstate(all="ignore")
def deviation(expected: Array, actual: Array, *, rows_may_move: bool = False) -> float:
    """Return the relative L2 error. It is infinite for another shape, and for NaN or infinity of its own."""
    if rows_may_move and expected.ndim == actual.ndim and expected.shape != actual.shape:
        # A threshold that lets one more row through changes the shape, and only the values can be compared.
        shares = np.linspace(0, 1, 101)
        expected, actual = (np.quantile(side, shares) if side.size else shares * 0 for side in (expected, actual))
    finite, also_finite = np.isfinite(expected), np.isfinite(actual)
    if expected.shape != actual.shape:
        return math.inf
    if also_finite.sum() < finite.sum() if rows_may_move else (finite & ~also_finite).any():
        return math.inf
    expected = np.where(finite, expected, 0).astype(np.float64)
    actual = np.where(also_finite if rows_may_move else finite, actual, 0).astype(np.float64)
    squares = [float(np.square(actual - expected).sum())]
    for axis, size in enumerate(expected.shape if rows_may_move and expected.size else ()):
        if 1 < size <= MAX_MATCHED_ROWS:
            # Each item of a batch is ranked by itself.
            items = zip(expected, actual, strict=True) if axis else [(expected, actual)]
            squares.append(sum(_matched_squares(left, right, max(axis - 1, 0)) for left, right in items))
    return math.sqrt(min(squares)) / max(float(np.linalg.norm(expected)), TINY)


def _matched_squares(expected: Array, actual: Array, axis: int) -> float:
    from scipy.optimize import linear_sum_assignment  # It takes a second, and few searches need it.

    left, right = (np.moveaxis(side, axis, 0).reshape(side.shape[axis], -1) for side in (expected, actual))
    rows, partners = linear_sum_assignment(left @ right.T, maximize=True)
    squares = np.sort(np.square(left[rows] - right[partners]).sum(axis=1))
    return float(squares[: len(squares) - int(len(squares) * SWAPPED_SHARE)].sum())
