"""How values vary around their mean. Beside a large mean, losing all of that is only a small relative error."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.tensors.chunks import Array
from core.tensors.report import Concern
from core.tensors.slices import MIN_VALUES
from core.tensors.tolerances import TensorTolerance
from core.wording import percent

ALWAYS_MATCHES = 1e-5
FP16_ROUNDING = 2**-11
"""The largest relative error of rounding one value to FP16."""
MANY = 0.1


@dataclass
class Pattern:
    """Sums over one pair. The reference is taken from a pivot near its mean, so that its variance does not cancel."""

    pivot: float | None = None
    count: int = 0
    reference: float = 0.0
    reference_squares: float = 0.0
    error: float = 0.0
    error_squares: float = 0.0
    far_off: int = 0
    """Elements that are off by over half their own size, and by more than the floor."""

    def add(self, expected: Array, errors: Array, floor: float) -> None:
        if self.pivot is None:
            self.pivot = float(expected.mean())
        centred = expected - self.pivot
        self.count += expected.size
        self.reference += float(centred.sum())
        self.reference_squares += float(np.vdot(centred, centred))
        self.error += float(errors.sum())
        self.error_squares += float(np.vdot(errors, errors))
        if max(errors.max(), -errors.min()) > floor:
            self.far_off += int(np.count_nonzero(np.abs(errors) > np.maximum(np.abs(expected) / 2, floor)))

    def concerns(self, size: float, tolerance: TensorTolerance, *, are_integers: bool) -> Iterator[Concern]:
        """`size` is the reference's root mean square."""
        if self.count < MIN_VALUES:
            return
        spread = self._deviation(self.reference, self.reference_squares)
        scatter, bias = self._deviation(self.error, self.error_squares), self.error / self.count
        error = math.hypot(scatter, bias)
        if are_integers and abs(bias) >= 0.5 and scatter < abs(bias) / 3:
            reason = f"Nearly every value is off by {bias:+.0f}, which rounding does not do."
            yield Concern("wrong", f"shifts the values by {bias:+.0f}", reason)
        is_flat = ALWAYS_MATCHES * size < spread and error < tolerance.wrong * size
        if is_flat and error >= max(spread / 2, 2 * ALWAYS_MATCHES * size):
            reason = (
                f"The reference's values vary by only {spread:.2g} around their mean, and the error is {error:.2g}."
            )
            if scatter >= max(spread / 2, max(tolerance.match / 10, FP16_ROUNDING) * size):
                yield Concern("wrong", "loses the differences between the values", reason)
            else:
                yield Concern("drift", "is off by as much as the values differ", reason)
        if self.far_off > MANY * self.count:
            share = percent(self.far_off / self.count)
            reason = f"{share} of the values are off by more than half their size. A few large values hide this."
            yield Concern("drift", f"changes {share} of the values", reason)

    def _deviation(self, total: float, squares: float) -> float:
        mean = total / self.count
        return math.sqrt(max(squares / self.count - mean * mean, 0))
