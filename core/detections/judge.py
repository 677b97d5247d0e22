"""Sum a cell's pairs over all pictures into a verdict and a finding."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from core.detections.boxes import Detections, Size
from core.detections.pairs import Kind, Pair, pair_up
from core.detections.tolerances import MAX_CUT_OFF, MAX_PRESUMED_TIES, TOLERANCES, TYPICAL_MIN_PAIRS, DetectionTolerance
from core.models.info import Precision
from runners.records import Record

__all__ = ["DetectionReport", "Pair", "PictureReport", "counts_by_threshold", "judge_detections", "pair_up"]

Verdict = Literal["match", "drift", "wrong", "inconclusive"]

_WORST_FIRST = ("wrong", "drift", "match", "inconclusive")
_FAULTS: dict[Kind, str] = {
    "lost": "loses {count:,} of {total}",
    "invented": "invents {detections}",
    "duplicated": "duplicates {detections}",
    "relabelled": "relabels {count:,} of {total}",
    "moved": "moves {count:,} of {total}",
    "shifted": "shifts the score of {count:,} of {total}",
}


class Tally(Record):
    """What became of the detections of one picture, or of all."""

    verdict: Verdict
    reference_detections: int
    detections: int
    lost: int
    extra: int
    """Invented and duplicated detections."""
    counts: dict[Kind, int]
    """Pairs by kind. Kinds that do not occur are left out."""


class PictureReport(Tally):
    index: int


class DetectionReport(Tally):
    """A cell's detections beside the reference's."""

    reason: str
    finding: str
    """Completes a sentence that starts with the runner's name."""
    max_score: float | None
    """The best finite score, before the threshold."""
    pictures: tuple[PictureReport, ...]
    """Worst first."""


class _Opinion(NamedTuple):
    verdict: Verdict
    finding: str


def judge_detections(
    references: Sequence[Detections],
    candidates: Sequence[Detections],
    threshold: float,
    precision: Precision,
    size: Size,
) -> DetectionReport:
    """Judge a cell's pictures against the reference's, which come in the same order."""
    tolerance = TOLERANCES[precision]
    everything: list[Pair] = []
    pictures: list[tuple[PictureReport, _Opinion]] = []
    for index, (reference, candidate) in enumerate(zip(references, candidates, strict=True)):
        pairs = pair_up(reference, candidate, threshold, precision, size)
        everything += pairs
        opinion = _opinion(pairs, _count([reference], threshold), tolerance, size)
        tally = _tally(opinion.verdict, pairs, [reference], [candidate], threshold)
        pictures.append((PictureReport(index=index, **dict(tally)), opinion))
    pictures.sort(key=lambda entry: _badness(entry[0]))

    opinion = _opinion(everything, _count(references, threshold), tolerance, size)
    # A fault in one slot of a batch must not vanish in the median of all.
    if pictures and _WORST_FIRST.index(pictures[0][0].verdict) < _WORST_FIRST.index(opinion.verdict):
        worst, its_opinion = pictures[0]
        opinion = _Opinion(worst.verdict, f"{its_opinion.finding} in picture {worst.index + 1}")
    max_score = _max_score(candidates)
    return DetectionReport(
        **dict(_tally(opinion.verdict, everything, references, candidates, threshold)),
        finding=opinion.finding,
        reason=_reason(opinion, threshold, _max_score(references), max_score),
        max_score=max_score,
        pictures=tuple(picture for picture, _ in pictures),
    )


def counts_by_threshold(detections: Sequence[Detections], thresholds: Iterable[float]) -> list[int]:
    """Count the detections of all pictures at each threshold."""
    return [_count(detections, threshold) for threshold in thresholds]


def _count(pictures: Sequence[Detections], threshold: float) -> int:
    return sum(int(picture.detected(threshold).sum()) for picture in pictures)


def _max_score(pictures: Sequence[Detections]) -> float | None:
    return max((float(picture.scores.max()) for picture in pictures if len(picture)), default=None)


def _tally(
    verdict: Verdict,
    pairs: list[Pair],
    references: Sequence[Detections],
    candidates: Sequence[Detections],
    threshold: float,
) -> Tally:
    counts = Counter(pair.kind for pair in pairs)
    return Tally(
        verdict=verdict,
        reference_detections=_count(references, threshold),
        detections=_count(candidates, threshold),
        lost=counts["lost"],
        extra=counts["invented"] + counts["duplicated"],
        counts=dict(counts),
    )


def _badness(picture: PictureReport) -> tuple[int, int, int]:
    differing = sum(count for kind, count in picture.counts.items() if kind != "same")
    return _WORST_FIRST.index(picture.verdict), -picture.lost - picture.extra, -differing


def _opinion(pairs: list[Pair], total: int, tolerance: DetectionTolerance, size: Size) -> _Opinion:
    if not pairs:
        return _Opinion("inconclusive", "detects nothing, and neither does the reference")
    if faults := Counter(pair.kind for pair in pairs if pair.verdict == "wrong"):
        return _Opinion("wrong", _spell_faults(faults, total))
    if finding := _widespread_fault(pairs, total, tolerance):
        return _Opinion("wrong", finding)
    if borderline := sum(pair.kind == "borderline" for pair in pairs):
        return _Opinion("drift", f"differs in {_detections(borderline, 'borderline ')}")
    if slight := sum(pair.verdict == "drift" for pair in pairs):
        return _Opinion("drift", f"differs slightly in {slight:,} of {_detections(total)}")
    if (offset_px := _offset_px(pairs)) > tolerance.offset_same * max(size):
        return _Opinion("drift", f"offsets the boxes by about {offset_px:.1f} px")
    return _Opinion("match", "finds the same detection" if total == 1 else f"finds the same {_detections(total)}")


def _spell_faults(faults: Counter[Kind], total: int) -> str:
    """Name the gravest fault, and the commonest of the others."""
    gravest, *others = (kind for kind in _FAULTS if faults[kind])
    named = [gravest, *sorted(others, key=lambda kind: -faults[kind])[:1]]
    first, *rest = (
        _FAULTS[kind].format(count=faults[kind], total=_detections(total), detections=_detections(faults[kind]))
        for kind in named
    )
    return " and ".join([first, *(phrase.removesuffix(f" of {_detections(total)}") for phrase in rest)])


def _widespread_fault(pairs: list[Pair], total: int, tolerance: DetectionTolerance) -> str | None:
    """Find differences that are tolerable in one detection, but not in most."""
    gaps = [pair.candidate.score - pair.reference.score for pair in pairs if pair.reference and pair.candidate]
    if len(gaps) >= TYPICAL_MIN_PAIRS:
        if (gap := np.median(np.abs(gaps))) >= tolerance.typical_score_wrong:
            verb = "shifts" if abs(np.median(gaps)) < gap / 2 else "raises" if np.median(gaps) > 0 else "lowers"
            return f"{verb} most scores by about {gap:.2f}"
        error = np.median([pair.box_error for pair in pairs if pair.box_error is not None])
        if error >= tolerance.typical_box_wrong:
            return f"moves most boxes by about {error:.0%} of their size"
    presumed = sum(pair.excuse == "presumed-tie" for pair in pairs)
    if presumed >= TYPICAL_MIN_PAIRS and presumed > MAX_PRESUMED_TIES * total:
        return f"changes the box or class of {_detections(presumed)}"
    cut_off = sum(pair.excuse == "cut" for pair in pairs)
    if cut_off >= TYPICAL_MIN_PAIRS and cut_off > MAX_CUT_OFF * len(pairs):
        return f"agrees on only {len(pairs) - cut_off:,} of {_detections(len(pairs), 'weak ')}"
    return None


def _offset_px(pairs: list[Pair]) -> float:
    """How far the boxes' edges move in one direction. Rounding has no direction."""
    moves = [
        np.subtract(pair.candidate.xyxy, pair.reference.xyxy) for pair in pairs if pair.reference and pair.candidate
    ]
    return float(np.abs(np.median(moves, axis=0)).max()) if len(moves) >= TYPICAL_MIN_PAIRS else 0.0


def _detections(count: int, adjective: str = "") -> str:
    return f"{count:,} {adjective}detection{'' if count == 1 else 's'}"


def _reason(opinion: _Opinion, threshold: float, reference_best: float | None, best: float | None) -> str:
    if opinion.verdict == "inconclusive":
        return f"Neither side detects anything at {threshold:g}. Lower the threshold, or use other pictures."
    sentence = opinion.finding[0].upper() + opinion.finding[1:]
    if reference_best is not None and best is not None and reference_best - best >= 0.15:
        return f"{sentence}; the best score falls from {reference_best:.2f} to {best:.2f}."
    return f"{sentence}."
