"""Judge one output beside the reference's, over all pictures or iterations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from core.tensors.chunks import Array
from core.tensors.floats import measure_floats, typical_size, unit_of
from core.tensors.integers import is_discrete, measure_integers
from core.tensors.nonfinite import first_place, nonfinite
from core.tensors.ranking import Agreement
from core.tensors.report import Concern, Measurement, OutputReport
from core.tensors.similarity import lowest_cosine
from core.tensors.slices import MIN_VALUES, SliceSums
from core.tensors.tolerances import TensorTolerance
from core.verdict_order import rank
from core.wording import counted, percent, shape_text

FP16_SMALLEST = 6e-8


@np.errstate(all="ignore")
def compare_output(
    name: str, pairs: Iterable[tuple[Array, Array]], tolerance: TensorTolerance, sample_names: Sequence[str] = ()
) -> OutputReport:
    """Judge (reference, candidate) pairs. They are read once, in chunks, so mapped files of any size will do.

    The shape may differ from one pair to the next.
    """
    samples: list[Measurement] = []
    cosines: list[float | None] = []
    agreement = Agreement()
    pooled: dict[tuple[int, ...], SliceSums] = {}
    for number, (reference, candidate) in enumerate(pairs):
        reference, candidate = np.asarray(reference), np.asarray(candidate)
        if reference.shape != candidate.shape:
            samples.append(_wrong_shape(reference, candidate))
            continue
        if is_discrete(reference):
            found = measure_integers(reference, candidate, number, tolerance)
        else:
            found, slices = measure_floats(reference, candidate, number, tolerance)
            agreement.add(reference, candidate)
            cosines.append(lowest_cosine(reference, candidate))
            if pooled.setdefault(slices.shape, slices) is not slices:
                pooled[slices.shape].add(slices)
        found.concerns[:0] = _one_sided_nonfinite(reference, candidate, found)
        samples.append(found)

    total = _total(samples)
    unit = unit_of(total)
    of_samples = sorted(_of_samples(samples, unit, tolerance), key=lambda entry: rank(entry[0].verdict))
    concerns: list[tuple[Concern, int | None]] = [(c, None) for c in _whole(total, samples, tolerance)]
    concerns += of_samples
    for shape, sums in pooled.items():
        if sums.elements > math.prod(shape):
            concerns += [(concern, None) for concern in sums.concerns(tolerance, unit)]
    # Among concerns with the same verdict the first wins, and those about the whole output come first.
    concern, sample = min(concerns, key=lambda entry: rank(entry[0].verdict), default=(_match(total, tolerance), None))
    reason, finding = concern.reason, f"{concern.finding} in {name}"
    if concern.verdict == "nonfinite":
        (first, sample), *_ = of_samples
        reason += f" {first.reason}"

    def named(number: int) -> str:
        return sample_names[number] if sample_names else f"sample {number + 1}"

    worst = _worst_sample(samples, of_samples) if sample is None else sample
    if len(samples) > 1 and worst is not None:
        if sample is not None and concern.verdict != "nonfinite":
            reason = f"In {named(worst)}: {reason[0].lower()}{reason[1:]}"
        elif concern.verdict == "nonfinite":
            reason = f"{reason[:-1]} in {named(worst)}."
        else:
            reason += f" The worst is {named(worst)}."
        finding += f" (worst: {named(worst)})" * (concern.verdict != "match")
    top1, top5 = agreement.shares()
    has_error = total.compared and not total.wrong_shape and (total.reference_squares or not total.max_abs)
    return OutputReport(
        name=name,
        verdict=concern.verdict,
        reason=reason,
        finding=finding,
        sample=worst,
        sample_name=named(worst) if len(samples) > 1 and worst is not None else None,
        nan=total.nan,
        inf=total.inf,
        compared=total.compared,
        relative_l2=_relative(total) if has_error else None,
        cosine=None if total.wrong_shape else min((cosine for cosine in cosines if cosine is not None), default=None),
        wrong_shape=total.wrong_shape,
        max_abs=total.max_abs if total.compared and not total.wrong_shape else None,
        differing=total.differing,
        worst=tuple(replace(element, sample_name=named(element.sample)) for _, element in total.worst),
        top1=top1,
        top5=top5,
    )


def _worst_sample(samples: list[Measurement], concerns: list[tuple[Concern, int]]) -> int | None:
    if concerns:
        return concerns[0][1]
    inexact = [number for number, found in enumerate(samples) if found.max_abs]
    return max(inexact, key=lambda number: _relative(samples[number]), default=None)


def _wrong_shape(reference: Array, candidate: Array) -> Measurement:
    expected, actual = shape_text(reference.shape), shape_text(candidate.shape)
    reason = f"The shape is {actual} where the reference has {expected}."
    concern = Concern("wrong", f"gives the shape {actual} instead of {expected}", reason)
    found = Measurement(concerns=[concern], wrong_shape=True)
    ours, theirs = nonfinite(reference), nonfinite(candidate)
    if ours.nan or ours.inf:
        found.shared_nan, found.shared_inf = theirs.nan, theirs.inf
    elif theirs.first:
        found.nan, found.inf = theirs.nan, theirs.inf
        found.concerns.append(Concern("nonfinite", "", f"The first is at {theirs.first}."))
    return found


def _one_sided_nonfinite(reference: Array, candidate: Array, found: Measurement) -> Iterator[Concern]:
    """Say where only one side has NaN, or only the candidate an infinity."""
    ours, theirs = np.atleast_1d(reference, candidate)

    def first(marks: Callable[[Array, Array], Array]) -> tuple[int, ...]:
        return first_place(ours.shape, lambda window: marks(ours[window], theirs[window])) or ()

    if found.nan:
        place = first(lambda expected, actual: np.isnan(actual) & ~np.isnan(expected))
        yield Concern("nonfinite", "", f"The first is at {list(place)}.")
    elif found.inf:
        place = first(lambda expected, actual: np.isinf(actual) & np.isfinite(expected))
        yield Concern("nonfinite", "", f"The first is at {list(place)}.")
    if found.lost_nan:
        place = first(lambda expected, actual: np.isnan(expected) & ~np.isnan(actual))
        value = f"{float(theirs[place]):.4g} at {list(place)}"
        reason = (
            f"The reference has {counted(found.lost_nan, 'NaN')} where this has numbers, such as {value}. "
            "One of the two treats NaN differently, or the reference is at fault."
        )
        yield Concern("inconclusive", f"gives {value} where the reference has NaN", reason)
    elif reference.size and not (found.compared or found.nan or found.inf):
        reason = "The reference holds only NaN or infinity, so there is nothing to judge by."
        yield Concern("inconclusive", "cannot be judged", reason)


def _total(samples: list[Measurement]) -> Measurement:
    total = Measurement()
    for found in samples:
        total.compared += found.compared
        total.error_squares += found.error_squares
        total.reference_squares += found.reference_squares
        total.reference_peak = max(total.reference_peak, found.reference_peak)
        total.max_abs = max(total.max_abs, found.max_abs)
        total.nan += found.nan
        total.inf += found.inf
        total.lost_inf += found.lost_inf
        total.shared_nan += found.shared_nan
        total.shared_inf += found.shared_inf
        total.wrong_shape |= found.wrong_shape
        if found.differing is not None:
            total.differing = (total.differing or 0) + found.differing
        for score, element in found.worst:
            total.add_worst(score, element)
    return total


def _relative(found: Measurement) -> float:
    relative = math.sqrt(found.error_squares / max(found.compared, 1)) / typical_size(found)
    # Both sums can overflow on float64 values, and a NaN would pass every limit.
    return math.inf if math.isnan(relative) else relative


def _error_text(found: Measurement) -> str:
    if found.reference_squares or not found.max_abs:
        return f"The relative L2 error is {_relative(found):.2g}"
    return f"The reference is all zeros, and the root mean square error is {_relative(found):.2g}"


def _distance(found: Measurement, match: float, wrong: float) -> Iterator[Concern]:
    relative = _relative(found)
    if found.differing is None and (relative > match or relative >= wrong):
        finding = f"is off by {percent(relative) if found.reference_squares else f'{relative:.2g}'}"
        if relative >= wrong:
            yield Concern("wrong", finding, f"{_error_text(found)}; from {wrong:g} it is wrong.")
        else:
            reason = f"{_error_text(found)}; up to {match:g} it matches, and from {wrong:g} it is wrong."
            yield Concern("drift", finding, reason)


def _whole(total: Measurement, samples: list[Measurement], tolerance: TensorTolerance) -> Iterator[Concern]:
    if not samples:
        yield Concern("inconclusive", "cannot be judged", "There are no tensors to compare.")
    if total.nan or total.inf:
        kinds = ((total.nan + total.shared_nan, "NaN"), (total.inf + total.shared_inf, "infinite value"))
        found = " and ".join(counted(count, noun) for count, noun in kinds if count)
        new = f", {total.nan + total.inf:,} of them" if total.shared_nan or total.shared_inf else ""
        yield Concern("nonfinite", f"gives {found}", f"It holds {found}{new} where the reference has none.")
    if not total.wrong_shape:
        yield from _distance(total, tolerance.whole_match, tolerance.wrong)
    if total.lost_inf:
        lost = counted(total.lost_inf, "infinite value")
        yield Concern("wrong", f"loses {lost}", f"The reference has {lost} where this has something else.")


def _of_samples(samples: list[Measurement], unit: float, tolerance: TensorTolerance) -> list[tuple[Concern, int]]:
    """List each pair's concerns, the pair that is furthest off first."""
    concerns = []
    for number, found in sorted(enumerate(samples), key=lambda entry: -_relative(entry[1])):
        own = [*_distance(found, tolerance.part_match, tolerance.wrong), *found.concerns]
        if found.differing is None and len(samples) > 1 and 0 < found.max_abs <= tolerance.negligible * unit:
            own = [*(c for c in own if c.verdict in ("nonfinite", "inconclusive")), *_of_tiny_sample(found)]
        concerns += [(concern, number) for concern in own]
    return concerns


def _of_tiny_sample(found: Measurement) -> Iterator[Concern]:
    """Judge a pair whose errors are tiny beside the other pairs' values, as those of an empty picture can be.

    It may be all rounding, so only what rounding cannot do is wrong.
    """
    relative = _relative(found)
    underflows = found.max_abs <= FP16_SMALLEST and (
        not found.candidate_squares or found.reference_peak >= FP16_SMALLEST / 2
    )
    if not found.reference_squares or relative < 0.5:
        return
    # A flipped sign doubles the error and keeps the size.
    is_flipped = found.error_squares >= 1.9 * (found.reference_squares + found.candidate_squares)
    if is_flipped and found.compared >= MIN_VALUES:
        yield Concern("wrong", "flips the sign", "The values have the opposite sign of the reference's.")
    elif not underflows:
        reason = f"{_error_text(found)}, but the values are tiny beside those of the other samples."
        yield Concern("drift", f"is off by {percent(relative)}", reason)


def _match(total: Measurement, tolerance: TensorTolerance) -> Concern:
    if not total.compared:
        return Concern("match", "matches", "Both sides are empty, with the same shape.")
    if not total.max_abs:
        return Concern("match", "matches", "The values are the same as the reference's.")
    return Concern("match", "matches", f"{_error_text(total)}; up to {tolerance.whole_match:g} it matches.")
