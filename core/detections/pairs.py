"""Pair one picture's detections with the reference's, and say what became of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from core.detections import tolerances as limits
from core.detections.assignment import best_assignment
from core.detections.boxes import Detections, Floats, Mask, Size, iou
from core.detections.following import judge_extras
from core.detections.records import Grade, Kind, Pair, Row
from core.detections.rotated import corner_error, gaussian_overlap, is_only_turned, rotated_iou
from core.detections.tolerances import EPSILON, DetectionTolerance
from core.verdict_order import rank


def pair_up(
    reference: Detections, candidate: Detections, threshold: float, tolerance: DetectionTolerance, size: Size
) -> list[Pair]:
    """Account for every detection of either side exactly once. Faults come first, then the best scores."""
    picture = _Picture(reference, candidate, threshold, tolerance, max(size))
    plain = [picture.compare(ours, theirs) for ours, theirs in picture.assign()]
    pairs = [picture.confirm_tie(pair) for pair in plain]
    presumed = [picture.presume_harmless(pair) for pair in pairs]
    # Ties are presumed only in a picture that has no other fault.
    if all(pair.verdict != "wrong" for pair in presumed):
        pairs = presumed
    if reference.unreadable > candidate.unreadable:
        pairs = [picture.leave_unchecked(pair) for pair in pairs]
    pairs = judge_extras(pairs, reference, candidate, tolerance, size)
    return sorted(pairs, key=lambda pair: (rank(pair.verdict), -_best_score(pair)))


def _best_score(pair: Pair) -> float:
    return max(row.score for row in (pair.reference, pair.candidate) if row)


def _row(rows: Detections, index: int) -> Row:
    return Row(
        label=int(rows.labels[index]),
        score=float(rows.scores[index]),
        xyxy=tuple(rows.xyxy[index].tolist()),
        index=int(rows.indices[index]),
        corners=None if rows.corners is None else tuple(map(tuple, rows.corners[index].tolist())),
    )


@dataclass(frozen=True)
class _Picture:
    reference: Detections
    candidate: Detections
    threshold: float
    tolerance: DetectionTolerance
    side_px: int

    def assign(self) -> Iterator[tuple[Row | None, Row | None]]:
        """Match in rounds, likeliest explanation first, so that a poor match never takes a row from a good one."""
        ours, theirs = self.reference, self.candidate
        ours_on, theirs_on = ours.detected(self.threshold), theirs.detected(self.threshold)
        if not ours_on.any() and not theirs_on.any():
            return
        overlap = self._overlap(ours.xyxy[:, None], theirs.xyxy[None])
        gap = np.abs(ours.scores[:, None] - theirs.scores[None])
        same_label = ours.labels[:, None] == theirs.labels[None]
        same_place = overlap >= limits.SAME_OBJECT_IOU
        detections = ours_on[:, None].astype(np.int8) + theirs_on[None]
        # Weighing by detections explained keeps two half-matches with weak rows from beating one whole match.
        worth = detections * (1 + overlap - np.minimum(gap, 1) / 2)
        if ours.corners is not None and theirs.corners is not None:
            # Boxes that cross have the same upright box around them.
            i, j = np.nonzero((overlap >= limits.MOVED_IOU) & (detections > 0))
            worth[i, j] += gaussian_overlap(ours.corners[i], theirs.corners[j])
        ours_free, theirs_free = np.ones(len(ours), bool), np.ones(len(theirs), bool)
        for allowed in (
            same_label & same_place & (detections > 0) & (gap < self.tolerance.score_wrong - EPSILON),
            same_label & same_place & (detections == 2),
            same_place & (detections == 2),
            same_label & (overlap >= limits.MOVED_IOU) & (detections == 2),
            same_label & same_place & (detections == 1),
        ):
            for our, their in _best_matching(allowed & ours_free[:, None] & theirs_free[None], worth):
                ours_free[our] = theirs_free[their] = False
                yield _row(ours, our), _row(theirs, their)
        yield from ((_row(ours, i), None) for i in np.flatnonzero(ours_on & ours_free).tolist())
        yield from ((None, _row(theirs, j)) for j in np.flatnonzero(theirs_on & theirs_free).tolist())

    def compare(self, ours: Row | None, theirs: Row | None) -> Pair:
        """Classify a pair without looking for a harmless explanation."""
        if ours is None or theirs is None:
            return Pair(kind=self._one_sided(ours, theirs), verdict="wrong", reference=ours, candidate=theirs)
        first, second = (np.array(row.corners or row.xyxy) for row in (ours, theirs))
        error = float(self._box_error(ours, second))
        kind, verdict = self._classify(ours, theirs, error)
        overlap = rotated_iou(first, second) if ours.corners else float(iou(first, second))
        if kind == "moved" and ours.corners and is_only_turned(first, second, self.tolerance.rounding * self.side_px):
            kind = "turned"
        return Pair(kind=kind, verdict=verdict, reference=ours, candidate=theirs, iou=overlap, box_error=error)

    def _classify(self, ours: Row, theirs: Row, box_error: float) -> tuple[Kind, Grade]:
        gap, tolerance = abs(ours.score - theirs.score), self.tolerance
        far_off = gap >= tolerance.score_wrong - EPSILON
        if not (self._detected(ours) and self._detected(theirs)):
            return (self._one_sided(ours, theirs), "wrong") if far_off else ("borderline", "drift")
        if ours.label != theirs.label:
            return "relabelled", "wrong"
        if box_error >= tolerance.box_wrong:
            return "moved", "wrong"
        if gap > tolerance.score_same + EPSILON:
            return "shifted", "wrong" if far_off else "drift"
        return ("moved", "drift") if box_error > tolerance.box_same else ("same", "match")

    def _one_sided(self, ours: Row | None, theirs: Row | None) -> Kind:
        if theirs is None or self._detected(ours):
            return "lost"
        repeats = (self._overlaps_in_class(theirs, self.reference) >= limits.SAME_OBJECT_IOU).any()
        return "duplicated" if repeats else "invented"

    def confirm_tie(self, pair: Pair) -> Pair:
        """Excuse a pair whose detections the other side computed too, and only dropped for a near-equal rival."""
        if pair.verdict == "match":
            return pair
        sides = ((pair.reference, self.candidate.dropped), (pair.candidate, self.reference.dropped))
        grades = [self._grade_dropped(row, dropped) for row, dropped in sides if row and self._detected(row)]
        if "wrong" in grades:
            return pair
        if grades == ["match", "match"] and pair.kind in ("moved", "turned"):
            return replace(pair, kind="same", verdict="match", box_error=0.0, excuse="tie")
        return replace(pair, kind="borderline", verdict="drift", excuse="tie") if pair.verdict == "wrong" else pair

    def _grade_dropped(self, row: Row, dropped: Detections | None) -> Grade:
        """Grade the row that is most like this one, among those that the other side dropped."""
        if dropped is None:
            return "wrong"
        rivals, tolerance = dropped.take(dropped.labels == row.label), self.tolerance
        gap = np.abs(rivals.scores - row.score)
        error = self._box_error(row, rivals.xyxy if rivals.corners is None else rivals.corners)
        if ((gap <= tolerance.score_same + EPSILON) & (error <= tolerance.box_same)).any():
            return "match"
        is_near = (gap < tolerance.score_wrong - EPSILON) & (error < tolerance.typical_box_wrong)
        return "drift" if is_near.any() else "wrong"

    def presume_harmless(self, pair: Pair) -> Pair:
        """Excuse a fault that a small move would explain, where the graph hides the rows that would prove it."""
        if pair.verdict != "wrong" or pair.kind == "turned":
            return pair
        ours, theirs = pair.reference, pair.candidate
        sides = ((ours, self.reference, self.candidate), (theirs, self.candidate, self.reference))
        detected = [(row, own, other) for row, own, other in sides if row and self._detected(row)]
        cut = min(self.reference.cut, self.candidate.cut)
        gap = abs(ours.score - theirs.score) if ours and theirs else 0
        if gap < self.tolerance.score_wrong - EPSILON and all(
            row.score <= cut + limits.SCORE_TIE for row, *_ in detected
        ):
            return replace(pair, kind="borderline", verdict="drift", excuse="cut")
        if pair.kind == "relabelled" and ours and theirs:
            is_tie = self._could_be_class_tie(ours, theirs, pair.box_error or 0)
        else:
            is_tie = pair.kind != "shifted" and all(self._could_be_suppressed(*side) for side in detected)
        return replace(pair, kind="borderline", verdict="drift", excuse="presumed-tie") if is_tie else pair

    def leave_unchecked(self, pair: Pair) -> Pair:
        """Excuse a detection that may be right, since its counterpart may be among the reference's rows with NaN."""
        if pair.verdict == "wrong" and self._detected(pair.candidate):
            return replace(pair, kind="unchecked", verdict="drift", excuse="reference-nan")
        return pair

    def _could_be_class_tie(self, ours: Row, theirs: Row, box_error: float) -> bool:
        return (
            self.reference.graph_picks_class
            and theirs.label >= 0
            and max(ours.score, theirs.score) <= limits.CLASS_TIE_MAX_SCORE
            and abs(ours.score - theirs.score) <= limits.SCORE_TIE
            and box_error < self.tolerance.box_wrong
        )

    def _could_be_suppressed(self, row: Row, own: Detections, other: Detections) -> bool:
        """Whether a row rightly survived NMS on its side, while a box as good overlaps it enough on the other."""
        if own.graph_nms_iou is None:
            return False
        lowest, highest = own.graph_nms_iou
        rivals = other.take(other.scores >= row.score - limits.SCORE_TIE)
        # The row overlaps itself.
        survived = (self._overlaps_in_class(row, own) > highest + limits.NMS_IOU_MARGIN).sum() <= 1
        return bool(survived and (self._overlaps_in_class(row, rivals) >= lowest - limits.NMS_IOU_MARGIN).any())

    def _detected(self, row: Row | None) -> bool:
        return row is not None and row.detected(self.threshold)

    def _overlaps_in_class(self, row: Row, rows: Detections) -> Floats:
        return iou(np.array(row.xyxy), rows.xyxy[(rows.labels == row.label) & rows.detected(self.threshold)])

    def _rounding_px(self, xyxy: Floats) -> Floats:
        """Rounding grows with the coordinates, and boxes are not always clipped to the input."""
        reach = np.maximum(np.abs(xyxy).max(axis=-1, keepdims=True), self.side_px)
        rounding: Floats = self.tolerance.rounding * reach
        return rounding

    def _overlap(self, first: Floats, second: Floats) -> Floats:
        """IoU of boxes grown by the rounding, so that tiny, flat and inside-out ones still find their counterpart."""

        def grown(xyxy: Floats) -> Floats:
            low, high = np.minimum(xyxy[..., :2], xyxy[..., 2:]), np.maximum(xyxy[..., :2], xyxy[..., 2:])
            margin = 2 * self._rounding_px(xyxy)
            return np.concatenate([low - margin, high + margin], axis=-1)

        return iou(grown(first), grown(second))

    def _box_error(self, row: Row, theirs: Floats) -> Floats:
        """`theirs` holds upright boxes, or corners if the row has them."""
        ours = np.array(row.xyxy)
        rounding = self._rounding_px(ours)
        if row.corners:
            return corner_error(np.array(row.corners), theirs, float(rounding[0]))
        sides = np.tile(np.abs(ours[2:] - ours[:2]) + 2 * rounding, 2)
        error: Floats = (np.maximum(np.abs(theirs - ours) - rounding, 0) / sides).max(axis=-1)
        return error


def _best_matching(allowed: Mask, worth: Floats) -> list[tuple[int, int]]:
    rows, columns = np.flatnonzero(allowed.any(axis=1)), np.flatnonzero(allowed.any(axis=0))
    block = np.ix_(rows, columns)
    first, second = best_assignment(np.where(allowed[block], worth[block], 0))
    return [(i, j) for i, j in zip(rows[first].tolist(), columns[second].tolist()) if allowed[i, j]]
