"""Judge keypoints and masks for each pair of detections, and line up the other values that follow the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.detections import tolerances as limits
from core.detections.boxes import Detections, Floats, Mask, Size, iou
from core.detections.extras import Extra, ObjectMask, keypoints_of, mask_of
from core.detections.records import Grade, Kind, Pair, Row
from core.detections.tolerances import EPSILON, DetectionTolerance
from core.verdict_order import rank

ALIKE_IOU = 0.9
"""Rows of one class that overlap this much, and score alike, can stand in for each other."""
HIDDEN_KEYPOINT_SLACK = 3
"""A keypoint that the reference is unsure of may move this many times as far."""
MAX_JUMPING_PEAKS = 1 / 3
MASK_SAME, MASK_WRONG = 2.5, 2
"""Times the box limits, for the share of a mask that differs."""
MASK_SPARE_PIXELS = 2


class Linked(NamedTuple):
    """A pair, and both sides' rows of one extra."""

    number: int
    ours: np.ndarray
    theirs: np.ndarray


def linked_rows(
    extra: Extra, pairs: list[Pair], reference: Detections, candidate: Detections, tolerance: DetectionTolerance
) -> Iterator[Linked]:
    """Read an extra for the pairs in which both sides show the same object."""
    assert reference.source and candidate.source
    ours, theirs = reference.source.table(extra), candidate.source.table(extra)
    # A wrong shape is a fault of its own, which another check reports.
    if ours.shape[1:] != theirs.shape[1:] or not all(
        side.has_prototypes_like(reference.source, extra) for side in (reference.source, candidate.source)
    ):
        return
    for number, pair in enumerate(pairs):
        if not (pair.reference and pair.candidate) or pair.excuse in ("presumed-tie", "reference-nan"):
            continue
        alike = _rows_like(pair.reference, candidate, tolerance)
        # After a tie, the row that the pair shows is another one than the reference's.
        rows = alike if pair.excuse == "tie" else [pair.candidate.index, *alike]
        if rows and (pair.verdict != "wrong" or pair.kind in ("keypoints moved", "mask changed")):
            expected = ours[pair.reference.index]
            rows = list(dict.fromkeys(rows))
            if len(rows) > 1:
                rows.sort(key=lambda row: np.abs(np.subtract(theirs[row], expected, dtype=np.float64)).sum())
            yield Linked(number, expected, theirs[rows[0]])


def _rows_like(row: Row, rows: Detections, tolerance: DetectionTolerance) -> list[int]:
    found = []
    for group in filter(None, (rows, rows.dropped)):
        alike = (group.labels == row.label) & (np.abs(group.scores - row.score) <= tolerance.score_same + EPSILON)
        found += group.indices[alike][iou(np.array(row.xyxy), group.xyxy[alike]) >= ALIKE_IOU].tolist()
    return found


@np.errstate(all="ignore")
def judge_extras(
    pairs: list[Pair], reference: Detections, candidate: Detections, tolerance: DetectionTolerance, size: Size
) -> list[Pair]:
    """Give each pair the verdict of its keypoints or mask, where that is worse than its box's."""
    if not (pairs and reference.source and candidate.source):
        return pairs
    pairs = list(pairs)
    for extra in (extra for extra in reference.source.extras if extra.kind != "values"):
        kind: Kind = "keypoints moved" if extra.kind == "keypoints" else "mask changed"
        graded = []
        for number, ours, theirs in linked_rows(extra, pairs, reference, candidate, tolerance):
            pair = pairs[number]
            assert pair.reference
            if extra.kind == "keypoints":
                grade, distance = _grade_keypoints(extra, ours, theirs, pair.reference, tolerance, size)
                pairs[number] = replace(pair, keypoint_px=distance)
            else:
                expected = mask_of(extra, reference.source, ours, pair.reference.xyxy, size)
                actual = mask_of(extra, candidate.source, theirs, pair.reference.xyxy, size)
                grade, overlap = _grade_mask(expected, actual.values, tolerance)
                pairs[number] = replace(pair, mask_iou=overlap)
            graded.append((number, grade))
        is_common = sum(grade == "wrong" for _, grade in graded) > max(1, len(graded) / 2)
        for number, grade in graded:
            pair = pairs[number]
            if grade == "wrong" and not is_common and may_have_other_values(pair, reference):
                grade = "drift"
            if rank(grade) < rank(pair.verdict):
                pairs[number] = replace(pair, kind=kind, verdict=grade)
    return pairs


def may_have_other_values(pair: Pair, reference: Detections) -> bool:
    """Whether a harmless difference between the boxes can change everything that follows them."""
    # Where the graph ran NMS, a box that differs may be a neighbour that won a tie.
    if reference.graph_nms_iou and pair.kind == "moved":
        return True
    has_peaks = reference.source and any(extra.are_peaks for extra in reference.source.extras)
    if not (has_peaks and pair.reference and pair.candidate):
        return False
    # Heat maps are resized to the box's sides, rounded up to whole pixels.
    ours, theirs = (np.ceil(np.subtract(row.xyxy[2:], row.xyxy[:2])) for row in (pair.reference, pair.candidate))
    return bool((ours != theirs).any())


def _grade(error: float, same: float, wrong: float) -> Grade:
    return "wrong" if error >= wrong else "drift" if error > same else "match"


def _grade_keypoints(
    extra: Extra, our_row: np.ndarray, their_row: np.ndarray, box: Row, tolerance: DetectionTolerance, size: Size
) -> tuple[Grade, float]:
    """Return the grade, and the largest distance in pixels. NaN is left to the check that counts it."""
    ours, theirs = keypoints_of(extra, our_row), keypoints_of(extra, their_row)
    gaps = np.nan_to_num(theirs - ours, posinf=0, neginf=0)
    distances = np.hypot(gaps[:, 0], gaps[:, 1])
    rounding = tolerance.rounding * np.maximum(np.nan_to_num(np.abs(ours[:, :2])).max(axis=1), max(size))
    x1, y1, x2, y2 = box.xyxy
    errors = np.maximum(distances - rounding, 0) / (max(abs(x2 - x1), abs(y2 - y1)) + 2 * rounding)
    grades = [_grade(float(np.median(errors)), tolerance.box_same, tolerance.typical_box_wrong)]
    if extra.point_width == 3:
        shifts = np.abs(gaps[:, 2]) / np.fmax(np.abs(ours[:, 2]), 1)
        grades.append(_grade(float(shifts.max()), tolerance.score_same + EPSILON, tolerance.score_wrong - EPSILON))
        errors = np.where(ours[:, 2] < 0.5, errors / HIDDEN_KEYPOINT_SLACK, errors)
    may_be_ties = extra.are_peaks and (errors >= tolerance.box_wrong).mean() <= MAX_JUMPING_PEAKS
    grades.append(_grade(float(errors.max()), tolerance.box_same, np.inf if may_be_ties else tolerance.box_wrong))
    return min(grades, key=rank), float(distances.max())


def _grade_mask(expected: ObjectMask, values: Floats, tolerance: DetectionTolerance) -> tuple[Grade, float | None]:
    """Return the grade and the overlap. A pixel that only just crosses the mask's edge does not count against it."""
    ours, theirs = expected.covered, replace(expected, values=values).covered
    gaps = np.nan_to_num(values - expected.values, posinf=0, neginf=0)
    # The slope of a sigmoid is a quarter at the edge.
    differs = (ours != theirs) & (np.abs(gaps) > limits.SCORE_TIE * (4 if expected.are_logits else 1))
    if expected.is_pasted:
        differs &= ~(_grown(ours) & _grown(theirs))
    union = int(np.count_nonzero(ours | theirs))
    error = max(int(np.count_nonzero(differs)) - MASK_SPARE_PIXELS, 0) / max(union, 1)
    grade = _grade(error, MASK_SAME * tolerance.box_same, MASK_WRONG * tolerance.box_wrong)
    # A weak mask has few pixels over the edge, so its values count as well.
    scale = np.linalg.norm(np.nan_to_num(expected.values))
    if scale and gaps.size >= 16:
        is_small = expected.is_pasted and np.count_nonzero(expected.values) < 400
        grade = min(grade, _grade(float(np.linalg.norm(gaps) / scale), 0.3, 0.99 if is_small else 0.7), key=rank)
    return grade, int(np.count_nonzero(ours & theirs)) / union if union else None


def _grown(mask: Mask) -> Mask:
    padded = np.pad(mask, 1)
    wider = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    grown: Mask = wider[:-2] | wider[1:-1] | wider[2:]
    return grown
