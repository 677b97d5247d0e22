"""Measure one pair of floating-point tensors: a pass for the sums, then one for single elements."""

from __future__ import annotations

import math

import numpy as np

from core.tensors.chunks import Array, Window, windows
from core.tensors.pattern import Pattern
from core.tensors.report import Concern, Measurement, element_text
from core.tensors.slices import SliceSums
from core.tensors.tolerances import TensorTolerance

_MASKED = -1e4
_MASK_FILLS = np.array([_MASKED, -65504, -1e9, -1e10, -1e12, -1e20, -1e30, np.finfo(np.float32).min], np.float32)
"""The values that models write over masked logits. They are so large that they would hide every real error."""
_MANY_ELEMENTS = 50_000
_TAIL = 50
"""Among that many elements of a noisy model, the worst healthy one can be off by this many times the average."""


def measure_floats(
    reference: Array, candidate: Array, sample: int, tolerance: TensorTolerance
) -> tuple[Measurement, SliceSums]:
    """Measure a pair of one shape. The concerns cover slices and single elements, not the pair as a whole."""
    found = Measurement()
    ours, theirs = np.atleast_1d(reference, candidate)
    slices = SliceSums(ours.shape)
    for window in windows(ours.shape):
        expected, actual = _comparable(ours[window], theirs[window], found)
        terms = np.empty((4, *expected.shape), expected.dtype)
        np.subtract(actual, expected, out=terms[0])
        found.max_abs = max(found.max_abs, float(terms[0].max()), -float(terms[0].min()))
        for term, values in zip(terms, (terms[0], expected, actual)):
            np.square(values, out=term)
        np.not_equal(expected, 0, out=terms[3])
        totals = slices.add_window(window, terms)
        found.error_squares += float(totals[0])
        found.reference_squares += float(totals[1])
        found.candidate_squares += float(totals[2])
    if found.max_abs > 0:
        found.concerns += slices.concerns(tolerance, unit_of(found))
        pattern = _look_closer(reference, candidate, sample, slices.element_scales(tolerance), tolerance, found)
        found.concerns += pattern.concerns(typical_size(found), tolerance, are_integers=reference.dtype.kind in "iu")
        for score, element in found.worst[:1]:
            finding = f"gives {element.candidate:.4g} for {element.reference:.4g} at {list(element.index)}"
            if score >= tolerance.element + _usual_tail(found):
                found.concerns.append(Concern("wrong", finding, element_text(element)))
            elif score > tolerance.element_match:
                found.concerns.append(Concern("drift", finding, element_text(element)))
    return found, slices


def _usual_tail(found: Measurement) -> float:
    """How far off the worst element may be through the noise that all the others show."""
    if found.compared < _MANY_ELEMENTS or not found.reference_squares:
        return 0.0
    gaps = [element.candidate - element.reference for _, element in found.worst]
    noise = math.sqrt(max(found.error_squares - sum(gap * gap for gap in gaps), 0) / found.reference_squares)
    return _TAIL * noise if noise < 0.1 else 0.0


def typical_size(found: Measurement) -> float:
    """The reference's root mean square. Beside a reference of zeros, errors are absolute."""
    return math.sqrt(found.reference_squares / max(found.compared, 1)) or 1.0


def unit_of(found: Measurement) -> float:
    """The size of the smallest values that must be right. It is at most 1, so that scores count beside pixels."""
    return min(1.0, max(typical_size(found), found.reference_peak / 4))


def count_nonfinite(expected: Array, actual: Array, found: Measurement) -> Array:
    """Count where only one side is NaN or infinite, and return where both are finite."""
    is_number, is_actual_number = np.isfinite(expected), np.isfinite(actual)
    found.nan += int(np.count_nonzero(np.isnan(actual) & ~np.isnan(expected)))
    found.inf += int(np.count_nonzero(np.isinf(actual) & is_number))
    found.shared_nan += int(np.count_nonzero(np.isnan(actual) & np.isnan(expected)))
    found.shared_inf += int(np.count_nonzero(np.isinf(actual) & ~is_number))
    found.lost_nan += int(np.count_nonzero(np.isnan(expected) & ~np.isnan(actual)))
    # TensorRT clamps constants to FP16's range, so a mask of -inf may come out as -65504.
    is_kept = (actual == expected) | (np.isneginf(expected) & (actual <= _MASKED))
    found.lost_inf += int(np.count_nonzero(np.isinf(expected) & ~is_kept))
    both: Array = is_number & is_actual_number
    return both


def _comparable(expected: Array, actual: Array, found: Measurement) -> tuple[Array, Array]:
    """Zero what cannot be compared, count it, and pick a type in which squares neither overflow nor vanish."""
    dtype = np.result_type(expected.dtype, actual.dtype, np.float32)
    expected, actual = np.asarray(expected, dtype), np.asarray(actual, dtype)
    ends = _ends(expected, actual)
    compared = expected.size
    if not np.isfinite(ends).all() or ends[0] <= _MASKED:
        is_finite = count_nonfinite(expected, actual, found)
        compared = int(np.count_nonzero(is_finite))
        keep = is_finite & ~(np.isin(expected, _MASK_FILLS) & (actual <= _MASKED))
        expected, actual = np.where(keep, expected, 0), np.where(keep, actual, 0)
        ends = _ends(expected, actual)
    peak = float(np.abs(ends[:2]).max())
    found.compared += compared
    found.reference_peak = max(found.reference_peak, peak)
    if peak < 1e-10 or np.abs(ends).max() > 1e15:
        return expected.astype(np.float64), actual.astype(np.float64)
    return expected, actual


def _ends(expected: Array, actual: Array) -> Array:
    return np.array([expected.min(), expected.max(), actual.min(), actual.max()])


def _look_closer(
    reference: Array,
    candidate: Array,
    sample: int,
    scales: dict[int, Array],
    tolerance: TensorTolerance,
    found: Measurement,
) -> Pattern:
    """Score each error beside the element itself, or the smallest slice that it lies in if that is larger."""
    ours, theirs = np.atleast_1d(reference, candidate)
    pattern = Pattern()
    scales = {axis: np.maximum(scale, unit_of(found)) for axis, scale in scales.items()}
    for window in windows(ours.shape):
        expected, actual = _comparable(ours[window], theirs[window], Measurement())
        sizes = np.abs(expected)
        surroundings = _surroundings(window, scales, expected.dtype) if scales else typical_size(found)
        np.maximum(sizes, surroundings, out=sizes)
        scores = actual - expected
        pattern.add(expected, scores, floor=tolerance.match * unit_of(found) / 10)
        np.abs(scores, out=scores)
        scores /= sizes
        found.find_worst(scores, window, sample, reference, candidate)
    return pattern


def _surroundings(window: Window, scales: dict[int, Array], dtype: np.dtype[np.generic]) -> Array:
    least = np.array(np.inf, dtype)
    # Going from the first axis to the last, only the final step has the window's full size.
    for axis, scale in scales.items():
        along = scale[window[axis]].astype(dtype).reshape(-1, *[1] * (len(window) - axis - 1))
        least = np.minimum(least, along)
    return least
