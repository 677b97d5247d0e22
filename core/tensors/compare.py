"""Judge one output beside the reference's, over all pictures or iterations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from core.tensors.chunks import Array
from core.tensors.floats import measure_floats, typical_size, unit_of
from core.tensors.integers import is_discrete, measure_integers
from core.tensors.nonfinite import nonfinite
from core.tensors.ranking import Agreement
from core.tensors.report import Concern, Measurement, OutputReport
from core.tensors.slices import SliceSums
from core.tensors.tolerances import TensorTolerance
from core.verdict_order import rank
from core.wording import counted, percent, shape_text


@np.errstate(all="ignore")
def compare_output(name: str, pairs: Iterable[tuple[Array, Array]], tolerance: TensorTolerance) -> OutputReport:
    """Judge (reference, candidate) pairs. They are read once, in chunks, so mapped files of any size will do."""
    samples: list[Measurement] = []
    agreement = Agreement()
    pooled: SliceSums | None = None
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
            if pooled is None:
                pooled = slices
            elif pooled.shape == slices.shape:
                pooled.add(slices)
        if reference.size and not (found.compared or found.nan or found.inf):
            reason = "The reference holds only NaN or infinity, so there is nothing to judge by."
            found.concerns.append(Concern("inconclusive", "cannot be judged", reason))
        samples.append(found)

    total = _total(samples)
    concerns: list[tuple[Concern, int | None]] = [(concern, None) for concern in _whole(total, samples, tolerance)]
    concerns += _of_samples(samples, unit_of(total), tolerance)
    if pooled is not None and pooled.elements and len(samples) > 1:
        concerns += [(concern, None) for concern in pooled.concerns(tolerance, unit_of(total))]
    # Among concerns with the same verdict the first wins, and those about the whole output come first.
    concern, sample = min(concerns, key=lambda entry: rank(entry[0].verdict), default=(_match(total, tolerance), None))
    where = f"In sample {sample + 1} of {len(samples)}: " if sample is not None and len(samples) > 1 else ""
    top1, top5 = agreement.shares()
    return OutputReport(
        name=name,
        verdict=concern.verdict,
        reason=where + (concern.reason[0].lower() + concern.reason[1:] if where else concern.reason),
        finding=f"{concern.finding} in {name}",
        sample=sample,
        nan=total.nan,
        inf=total.inf,
        compared=total.compared,
        relative_l2=_relative(total) if total.compared and (total.reference_squares or not total.max_abs) else None,
        max_abs=total.max_abs if total.compared else None,
        differing=total.differing,
        worst=tuple(element for _, element in total.worst),
        top1=top1,
        top5=top5,
    )


def _wrong_shape(reference: Array, candidate: Array) -> Measurement:
    expected, actual = shape_text(reference.shape), shape_text(candidate.shape)
    reason = f"The shape is {actual} where the reference has {expected}."
    found = Measurement(concerns=[Concern("wrong", f"gives the shape {actual} instead of {expected}", reason)])
    if not ((ours := nonfinite(reference)).nan or ours.inf):
        theirs = nonfinite(candidate)
        found.nan, found.inf = theirs.nan, theirs.inf
    return found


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
        total.lost_nan += found.lost_nan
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
        kinds = ((total.nan, "NaN"), (total.inf, "infinite value"))
        found = " and ".join(counted(count, noun) for count, noun in kinds if count)
        yield Concern("nonfinite", f"gives {found}", f"It holds {found} where the reference has none.")
    yield from _distance(total, tolerance.match, tolerance.wrong)
    if total.lost_inf:
        lost = counted(total.lost_inf, "infinite value")
        yield Concern("wrong", f"loses {lost}", f"The reference has {lost} where this has something else.")
    if total.lost_nan:
        reason = f"The reference has {counted(total.lost_nan, 'NaN')} where this has values, which cannot be checked."
        yield Concern("inconclusive", "cannot be judged", reason)


def _of_samples(samples: list[Measurement], unit: float, tolerance: TensorTolerance) -> list[tuple[Concern, int]]:
    """List each pair's concerns, the pair that is furthest off first."""
    concerns = []
    for number, found in sorted(enumerate(samples), key=lambda entry: -_relative(entry[1])):
        # A picture with nothing in it may have an output that is tiny beside the others', and all rounding.
        if found.differing is None and len(samples) > 1 and 0 < found.max_abs <= tolerance.negligible * unit:
            continue
        own = [*_distance(found, tolerance.part_match, tolerance.wrong), *found.concerns]
        concerns += [(concern, number) for concern in own]
    return concerns


def _match(total: Measurement, tolerance: TensorTolerance) -> Concern:
    if not total.compared:
        return Concern("match", "matches", "Both sides are empty, with the same shape.")
    if not total.max_abs:
        return Concern("match", "matches", "The values are the same as the reference's.")
    return Concern("match", "matches", f"{_error_text(total)}; up to {tolerance.match:g} it matches.")
