"""Sum a cell's pairs over all pictures into a verdict and a finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.detections.background import background_shift
from core.detections.boxes import Detections, Size
from core.detections.pairs import pair_up
from core.detections.records import Kind, Pair
from core.detections.tolerances import MAX_CUT_OFF, MAX_PRESUMED_TIES, TYPICAL_MIN_PAIRS, DetectionTolerance
from core.verdict_order import OutputVerdict, rank
from core.wording import counted

_FAULTS: dict[Kind, str] = {
    "lost": "loses {count:,}{of_total}",
    "invented": "invents {detections}",
    "duplicated": "duplicates {detections}",
    "relabelled": "relabels {count:,}{of_total}",
    "moved": "moves {count:,}{of_total}",
    "turned": "turns {count:,}{of_total}",
    "shifted": "shifts the score of {count:,}{of_total}",
    "keypoints moved": "moves the keypoints of {count:,}{of_total}",
    "mask changed": "changes the mask of {count:,}{of_total}",
}
BACKGROUND_WRONG = 0.15


@dataclass(frozen=True)
class Tally:
    """What became of the detections of one picture, or of all."""

    verdict: OutputVerdict
    reference_detections: int
    detections: int
    lost: int
    extra: int
    """Invented and duplicated detections."""
    counts: dict[Kind, int]
    """Pairs by kind. Kinds that do not occur are left out."""


@dataclass(frozen=True)
class PictureReport(Tally):
    index: int


@dataclass(frozen=True)
class DetectionReport(Tally):
    """A cell's detections beside the reference's."""

    reason: str
    finding: str
    """Completes a sentence that starts with the runner's name."""
    max_score: float | None
    """The best finite score, before the threshold."""
    pictures: tuple[PictureReport, ...]
    """Worst first."""
    sample_name: str | None = None
    """The worst picture, where there are several and something differs."""


def judge_detections(
    references: Sequence[Detections],
    candidates: Sequence[Detections],
    threshold: float,
    tolerance: DetectionTolerance,
    size: Size,
    names: Sequence[str] = (),
    paired: Sequence[list[Pair]] | None = None,
) -> DetectionReport:
    """Judge a cell's pictures against the reference's, which come in the same order.

    `paired` is what `pair_up` gives for each picture, if the caller has that already.
    """

    def tally(pairs: list[Pair], ours: Sequence[Detections], theirs: Sequence[Detections]) -> tuple[Tally, str]:
        """Count the pairs of some pictures, and return the finding too."""
        total, counts = count_detections(ours, threshold), Counter(pair.kind for pair in pairs)
        verdict, finding = _opinion(pairs, total, tolerance, size)
        extra = counts["invented"] + counts["duplicated"]
        return Tally(verdict, total, count_detections(theirs, threshold), counts["lost"], extra, dict(counts)), finding

    everything: list[Pair] = []
    pictures: list[PictureReport] = []
    findings: list[str] = []
    for index, (reference, candidate) in enumerate(zip(references, candidates)):
        pairs = paired[index] if paired else pair_up(reference, candidate, threshold, tolerance, size)
        everything += pairs
        found, finding = tally(pairs, [reference], [candidate])
        shift = background_shift(reference, candidate, threshold)
        verdict: OutputVerdict = "wrong" if abs(shift) >= BACKGROUND_WRONG else "drift"
        if abs(shift) > tolerance.typical_score_wrong and _picture_rank(verdict) < _picture_rank(found.verdict):
            found = replace(found, verdict=verdict)
            finding = f"{'raises' if shift > 0 else 'lowers'} the scores below the threshold by about {abs(shift):.2f}"
        pictures.append(PictureReport(index=index, **vars(found)))
        findings.append(finding)
    pictures.sort(key=_badness)

    found, finding = tally(everything, references, candidates)
    # A fault in one position of a batch must not vanish in the median of all.
    worst = pictures[0] if pictures else None
    order = _picture_rank if everything else rank
    if worst and order(worst.verdict) < order(found.verdict):
        found, finding = replace(found, verdict=worst.verdict), findings[worst.index]
    max_score = _max_score(candidates)
    reason = _reason(found.verdict, finding, threshold, _max_score(references), max_score)
    name = None
    if worst and len(pictures) > 1 and found.verdict in ("wrong", "drift"):
        name = names[worst.index] if names else f"picture {worst.index + 1}"
        finding, reason = f"{finding} (worst: {name})", f"{reason} The worst is {name}."
    return DetectionReport(
        **vars(found), finding=finding, reason=reason, max_score=max_score, pictures=tuple(pictures), sample_name=name
    )


def count_detections(pictures: Sequence[Detections], threshold: float) -> int:
    return sum(int(picture.detected(threshold).sum()) for picture in pictures)


def _max_score(pictures: Sequence[Detections]) -> float | None:
    return max((float(picture.scores.max()) for picture in pictures if len(picture)), default=None)


def _picture_rank(verdict: OutputVerdict) -> int:
    """A picture in which neither side finds anything says nothing about the others, so it sorts last."""
    return rank("match") + 1 if verdict == "inconclusive" else rank(verdict)


def _badness(picture: PictureReport) -> tuple[int, int, int]:
    differing = sum(count for kind, count in picture.counts.items() if kind != "same")
    return _picture_rank(picture.verdict), -picture.lost - picture.extra, -differing


def _opinion(pairs: list[Pair], total: int, tolerance: DetectionTolerance, size: Size) -> tuple[OutputVerdict, str]:
    if not pairs:
        return "inconclusive", "detects nothing, and neither does the reference"
    if faults := Counter(pair.kind for pair in pairs if pair.verdict == "wrong"):
        return "wrong", _spell_faults(faults, total)
    if finding := _widespread_fault(pairs, total, tolerance):
        return "wrong", finding
    if borderline := sum(pair.kind == "borderline" for pair in pairs):
        return "drift", f"differs in {_detections(borderline, 'borderline ')}"
    if slight := sum(pair.verdict == "drift" for pair in pairs):
        return "drift", f"differs slightly in {slight:,} of {_detections(total)}"
    if (offset_px := _offset_px(pairs)) > tolerance.offset_same * max(size):
        return "drift", f"offsets the boxes by about {offset_px:.1f} px"
    return "match", "finds the same detection" if total == 1 else f"finds the same {_detections(total)}"


def _spell_faults(faults: Counter[Kind], total: int) -> str:
    """Name the most serious fault, and the most common of the others."""
    most_serious, *others = (kind for kind in _FAULTS if faults[kind])
    named = [most_serious, *sorted(others, key=lambda kind: -faults[kind])[:1]]
    return " and ".join(
        _FAULTS[kind].format(count=faults[kind], of_total=of_total, detections=_detections(faults[kind]))
        for kind, of_total in zip(named, [f" of {_detections(total)}", ""])
    )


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
    return counted(count, f"{adjective}detection")


def _reason(verdict: str, finding: str, threshold: float, reference_best: float | None, best: float | None) -> str:
    if verdict == "inconclusive":
        return f"Neither side detects anything at {threshold:g}. Lower the threshold, or use other pictures."
    sentence = finding[0].upper() + finding[1:]
    if reference_best is not None and best is not None and reference_best - best >= 0.15:
        return f"{sentence}; the best score falls from {reference_best:.2f} to {best:.2f}."
    return f"{sentence}."
