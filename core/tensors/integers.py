"""Measure one pair of integer or boolean tensors, where a value is equal or it is not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from core.tensors.chunks import Array, windows
from core.tensors.floats import count_nonfinite
from core.tensors.report import Concern, Measurement, element_text
from core.tensors.slices import MAX_AXIS_SIZE
from core.tensors.tolerances import TensorTolerance
from core.wording import counted, percent

MAX_LABEL = 1023
MIN_REGION = 32
"""A label, row or column of fewer elements than this may flip as a whole through rounding."""
MIN_ONLY_OBJECT = 8
"""Losing the only object of a mask is a fault from this size on."""
MIN_PICTURE_LEVELS = 64
MAX_PICTURE_STEP = 4
"""Most changes between neighbours in a picture with flat areas are no larger than this."""


def is_discrete(reference: Array) -> bool:
    """Integers are labels or indices, except for bytes with so many levels that they are a picture."""
    if reference.dtype.kind not in "biu":
        return False
    if reference.dtype.itemsize > 1:
        return True
    levels = len(np.unique(reference.flat[:: 1 + reference.size // 10_007]))
    return levels <= MIN_PICTURE_LEVELS or _has_regions(reference)


def _has_regions(values: Array) -> bool:
    """A label map is flat within its regions, and jumps between them."""
    axis = int(np.argmax(values.shape))
    places = np.arange(0, values.size, 1 + values.size // 10_007)
    index = list(np.unravel_index(places, values.shape))
    here = values[tuple(index)].astype(np.int16)
    index[axis] = np.maximum(index[axis] - 1, 0)
    steps = np.abs(here - values[tuple(index)])
    return bool(0 < np.count_nonzero(steps) < len(steps) / 2 and np.median(steps[steps > 0]) > MAX_PICTURE_STEP)


def measure_integers(reference: Array, candidate: Array, sample: int, tolerance: TensorTolerance) -> Measurement:
    """Measure a pair of one shape. The candidate may be floating point, as an imported result with a NaN is."""
    found = Measurement(differing=0)
    ours, theirs = np.atleast_1d(reference, candidate)
    # For each label: its count in the reference, its count in the candidate, and where both have it.
    labels = np.zeros((3, MAX_LABEL + 1), np.int64)
    flips = {axis: np.zeros(size, np.int64) for axis, size in enumerate(ours.shape) if 1 < size <= MAX_AXIS_SIZE}
    differing = 0
    for window in windows(ours.shape):
        expected, actual = np.asarray(ours[window]), np.asarray(theirs[window])
        found.compared += expected.size
        if actual.dtype.kind == "f":
            is_finite = count_nonfinite(expected, actual, found)
            found.compared -= int(np.count_nonzero(~is_finite))
            actual = np.where(is_finite, actual, expected)
        sizes = np.abs(expected, dtype=np.float64)
        found.reference_squares += float(np.square(sizes).sum())
        found.reference_peak = max(found.reference_peak, float(sizes.max()))
        differs = expected != actual
        counts = _label_counts(expected)
        labels += counts
        if differs.any():
            differing += int(np.count_nonzero(differs))
            labels[1:] -= _label_counts(expected[differs])
            labels[1] += _label_counts(actual[differs])
            for axis, along in flips.items():
                along[window[axis]] += differs.sum(tuple(other for other in range(ours.ndim) if other != axis))
            distances = _distances(expected, actual)
            found.error_squares += float(np.square(distances).sum())
            found.max_abs = max(found.max_abs, float(distances.max()))
            found.find_worst(distances, window, sample, reference, candidate)
    found.differing = differing
    if differing:
        found.concerns += _concerns(found, differing, labels, flips, tolerance)
    return found


def _label_counts(values: Array) -> Array:
    labels = values.ravel().astype(np.int64, copy=False)
    return np.bincount(labels[(labels >= 0) & (labels <= MAX_LABEL)], minlength=MAX_LABEL + 1)


def _distances(expected: Array, actual: Array) -> Array:
    if np.result_type(expected, actual).kind == "f":
        return np.asarray(np.abs(np.subtract(expected, actual, dtype=np.float64)))
    # The gap between two int64 always fits uint64, and float64 would lose a small one past 2**53.
    gaps: Array = np.maximum(expected, actual).astype(np.uint64) - np.minimum(expected, actual).astype(np.uint64)
    return gaps.astype(np.float64)


def _concerns(
    found: Measurement, differing: int, labels: Array, flips: dict[int, Array], tolerance: TensorTolerance
) -> Iterator[Concern]:
    share = differing / found.compared
    worst = element_text(found.worst[0][1]) if found.worst else ""
    changes = f"changes {differing:,} of {counted(found.compared, 'value')}"
    reason = f"{percent(share)} of the values differ; more than {percent(tolerance.flipped)} is wrong. {worst}"
    yield Concern("wrong" if share > tolerance.flipped else "drift", changes, reason)
    if found.max_abs > max(MAX_LABEL, 2 * found.reference_peak):
        yield Concern("wrong", "gives a value far out of range", worst)
    in_reference, in_candidate, in_both = labels
    sides = ("loses", "reference", in_reference, in_candidate), ("invents", "candidate", in_candidate, in_reference)
    for verb, side, counts, others in sides:
        smallest = MIN_ONLY_OBJECT if others.max() == found.compared else MIN_REGION
        if (gone := (counts >= smallest) & (in_both < counts / 2)).any():
            label = int(np.where(gone, counts, 0).argmax())
            reason = f"The {side} has {label} in {counts[label]:,} places, and both sides in {in_both[label]:,}."
            yield Concern("wrong", f"{verb} the value {label}", reason)
    for axis, along in flips.items():
        size = found.compared // len(along)
        # A straight edge that moves by one pixel changes much of a row, but not all of it.
        if size >= MIN_REGION and along.max() >= 0.9 * size:
            reason = f"At index {along.argmax()} of axis {axis}, {along.max():,} of {size:,} values differ."
            yield Concern("wrong", changes, reason)
