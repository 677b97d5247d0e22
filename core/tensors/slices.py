"""Errors by column, channel and row, so that no one of them hides in the average of the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.tensors.chunks import Array, Window
from core.tensors.report import Concern
from core.tensors.tolerances import TensorTolerance
from core.wording import percent

MAX_AXIS_SIZE = 1 << 16
"""Longer axes are left to the check of single elements, which keeps memory flat."""
MIN_VALUES = 8
"""Fewer values than this say too little about a slice's scale."""
MAX_FIELDS = 16
"""An axis this short may list different things, such as a score beside coordinates."""
MAX_SWING = 2.5
"""Four standard deviations of a normal error, in multiples of the size that nine in ten such errors stay below."""


@dataclass(frozen=True)
class _Axis:
    """Root mean squares for each index of one axis."""

    error: Array
    reference: Array
    candidate: Array
    has_own_scale: Array
    """False for slices that are nearly all zero, like a ReLU channel that hardly fires: rounding can flip those."""
    whole: float
    slice_size: int

    @property
    def scale(self) -> Array:
        return np.where(self.has_own_scale, self.reference, self.whole)

    @property
    def relative(self) -> Array:
        relative: Array = self.error / np.maximum(self.scale, np.finfo(np.float64).tiny)
        return relative

    def limit(self, tolerance: TensorTolerance) -> float:
        """Rounding errors have a long tail, as in a DETR's weak queries, so a fault must be far above the rest."""
        tail = float(self.relative[self.relative < tolerance.wrong].max(initial=0))
        return max(tolerance.wrong, min(10 * tail, tolerance.element, 1.0))

    def shares_the_noise(self, tolerance: TensorTolerance) -> Array:
        """Find small slices that are far off only because they carry the same error as the healthy ones."""
        healthy = self.relative < tolerance.wrong
        usual = np.median(self.error[healthy]) if healthy.any() else 0.0
        shared: Array = ~healthy & (self.error <= 1.5 * usual) & (self.error >= usual / 1.5)
        return shared

    def shrinks_by_noise(self, tolerance: TensorTolerance) -> Array:
        """Find weak slices that lose no more of their size than the healthy ones gain or lose.

        Noise adds to a slice's size only if it differs from value to value. Where a slice's values all share one
        error, as they do after a product with uniform weights, it can cancel them.
        """
        healthy, loss = self.relative < tolerance.wrong, self.reference - self.candidate
        is_sample = len(loss) > MAX_FIELDS and healthy.mean() > 0.5
        usual = np.quantile(np.abs(loss[healthy]), 0.9) if is_sample else 0.0
        shrinks: Array = (loss <= MAX_SWING * usual) & (self.candidate > 0)
        return shrinks


class SliceSums:
    """Squared error, reference and candidate, and the count of reference values other than zero, along each axis."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.elements = 0
        self.sums = {axis: np.zeros((4, size)) for axis, size in enumerate(shape) if 1 < size <= MAX_AXIS_SIZE}

    def add_window(self, window: Window, terms: Array) -> Array:
        """Add a window's four terms, stacked along a new first axis, and return their totals."""
        self.elements += terms[0].size
        # Products with ones are several times faster than sum() on short axes.
        for axis, cut in enumerate(window):
            terms = terms.reshape(4, cut.stop - cut.start, -1)
            if axis in self.sums:
                self.sums[axis][:, cut] += terms @ np.ones(terms.shape[2], terms.dtype)
            if terms.shape[1] > 1:
                terms = np.ones(terms.shape[1], terms.dtype) @ terms
        return terms.ravel()

    def add(self, other: SliceSums) -> None:
        """Pool another pair of the same shape."""
        self.elements += other.elements
        for axis, sums in other.sums.items():
            self.sums[axis] += sums

    def element_scales(self, tolerance: TensorTolerance) -> dict[int, Array]:
        """For each axis, how large the values at each index typically are."""
        scales = {}
        for number, axis in self._axes():
            if len(axis.error) <= MAX_FIELDS:
                scales[number] = axis.reference
            else:
                scales[number] = np.where(axis.shares_the_noise(tolerance), axis.whole, axis.scale)
        return scales

    def concerns(self, tolerance: TensorTolerance, unit: float) -> Iterator[Concern]:
        """Name the worst slice of each axis. Errors far below `unit` are taken for rounding."""
        for number, axis in self._axes():
            if axis.slice_size < MIN_VALUES:
                continue
            relative = axis.relative
            matters = axis.error > tolerance.negligible * unit
            is_large = axis.error > tolerance.match * unit
            # Noise nearly always adds to a slice, so losing half of it is a fault at any scale.
            collapsed = matters & axis.has_own_scale & (axis.candidate <= axis.reference / 2)
            if collapsed.any():
                collapsed &= ~axis.shrinks_by_noise(tolerance)
            far_off = is_large & (relative >= axis.limit(tolerance)) & ~axis.shares_the_noise(tolerance)
            drifted = (is_large & (relative > tolerance.part_match)) | (matters & (relative >= tolerance.wrong))
            # But where the control shows that rounding moves slices this far, a weak one may lose most of its size.
            beyond_rounding = (axis.error > tolerance.slice_noise * unit) | (relative >= 0.9)
            collapsed, far_off = collapsed & beyond_rounding, far_off & beyond_rounding
            if collapsed.any():
                index, where = self._worst(number, collapsed, axis.error)
                kept = percent(axis.candidate[index] / axis.reference[index])
                reason = f"{where} keeps {kept} of the reference's magnitude."
                yield Concern("wrong", f"collapses {self._count(number, collapsed)}", reason)
            elif (picked := far_off if far_off.any() else drifted).any():
                index, where = self._worst(number, picked, relative)
                off = percent(relative[index])
                finding = f"is off by {off} in {self._noun(number)} {index}"
                yield Concern("wrong" if far_off.any() else "drift", finding, f"{where} is off by {off}.")

    def _axes(self) -> Iterator[tuple[int, _Axis]]:
        for number, sums in self.sums.items():
            slice_size = self.elements // self.shape[number]
            error, reference, candidate = np.sqrt(sums[:3] / slice_size)
            has_own_scale = sums[3] >= max(MIN_VALUES, sums[3].mean() / 4)
            whole = math.sqrt(sums[1].sum() / self.elements) or 1.0
            yield number, _Axis(error, reference, candidate, has_own_scale, whole, slice_size)

    def _noun(self, axis: int) -> str:
        rank = len(self.shape)
        if rank == 4 and axis == 1 and self.shape[1] != self.shape[2] != 1:
            return "channel"
        return {rank - 1: "column", rank - 2: "row"}.get(axis, "slice")

    def _count(self, axis: int, picked: Array) -> str:
        if picked.sum() == 1:
            return f"{self._noun(axis)} {picked.argmax()}"
        return f"{picked.sum():,} of {len(picked):,} {self._noun(axis)}s"

    def _worst(self, axis: int, picked: Array, sizes: Array) -> tuple[int, str]:
        index = int(np.where(picked, sizes, -1).argmax())
        subscript = ", ".join(str(index) if other == axis else ":" for other in range(len(self.shape)))
        return index, f"The slice [{subscript}]"
