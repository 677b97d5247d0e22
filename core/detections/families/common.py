"""Shapes that many exporters share. Only the reference's values tell them apart."""

from dataclasses import replace
from typing import Literal

import numpy as np

from core.detections.columns import NMS_IOU, Columns
from core.detections.decode import strides_for
from core.detections.evidence import Evidence, are_fractions, have_extent

_MAX_QUERIES = 1000
_AXES: tuple[Literal[1, 2], ...] = (1, 2)
_FLAT_ORDERS = {
    6: (Columns(label=0, score=1, box=(2, 3, 4, 5)), Columns(score=4, label=5), Columns(label=4, score=5)),
    7: (
        Columns(batch_index=0, box=(1, 2, 3, 4), score=5, label=6),
        Columns(batch_index=0, label=1, score=2, box=(3, 4, 5, 6)),
    ),
}


def flat_rows(seen: Evidence) -> Columns | None:
    """Map one table for all pictures. A column names each row's picture, or an output counts each picture's rows."""
    for width, orders in _FLAT_ORDERS.items():
        for name in seen.find(None, width):
            counts = [other for other in seen.find(None) if seen.is_integer(other)] if width == 6 else []
            shared = {"count_output": counts[0] if counts else None, "graph_nms": seen.uses("NonMaxSuppression|NMS")}
            options = [replace(order, output=name, **shared) for order in orders]  # type: ignore[arg-type]
            return next((columns for columns in options if seen.values_fit(columns)), options[0])
    return None


def is_flat_rows(seen: Evidence, columns: Columns) -> str | None:
    fits = seen.values_fit(columns)
    rows = seen.rows(columns.output)
    # A few class probabilities with zeros among them could pass for one row.
    if fits and rows is not None and (len(rows) > 1 or seen.units(columns) == "px"):
        return "All pictures share one table, and each row holds corners, a score and a whole-number class."
    if fits is None and columns.count_output and seen.dim(columns.output, 1) == 6 and len(seen.shapes) <= 3:
        return "A table of six columns comes with a count for each picture, as from PaddleDetection."
    return None


def boxes_and_scores(seen: Evidence) -> Columns | None:
    options = [
        _with_values(seen, Columns(boxes, axis, score_output=scores, score_row_axis=score_axis))
        for axis in _AXES
        for boxes in seen.find(*((None, None, 4) if axis == 1 else (None, 4, None)), named="box")
        for score_axis in _AXES
        for scores in seen.find(None, None, None, named="score|conf")
        if scores != boxes and seen.dim(scores, score_axis) == seen.dim(boxes, axis) and not seen.is_integer(scores)
    ]
    return next((columns for columns in options if is_boxes_and_scores(seen, columns)), next(iter(options), None))


def _with_values(seen: Evidence, columns: Columns) -> Columns:
    name = columns.score_output or ""
    axis = columns.row_axis_of(name)
    rows, width = seen.row_count(columns) or 0, seen.dim(name, 3 - axis)
    is_raw = rows > _MAX_QUERIES or strides_for(rows, seen.size) or strides_for(rows // 3, seen.size)
    columns = replace(columns, classes=(0, width), nms_iou=NMS_IOU if is_raw else None)
    boxes = seen.rows(columns.output, columns.row_axis)
    if boxes is not None and not have_extent(boxes[:, 2:] - boxes[:, :2]):
        columns = replace(columns, box_form="centre")
    scores = seen.rows(name, axis)
    if scores is not None and width and width > 1 and np.allclose(scores.sum(axis=1), 1, atol=0.02):
        # After a softmax, the first or the last class is the background.
        first, last = np.median(scores[:, [0, -1]], axis=0)
        columns = replace(columns, classes=(1, width) if first > last else (0, width - 1))
    return columns


def is_boxes_and_scores(seen: Evidence, columns: Columns) -> str | None:
    assert columns.score_output and columns.score_row_axis and columns.classes
    boxes = seen.rows(columns.output, columns.row_axis)
    scores = seen.rows(columns.score_output, columns.score_row_axis)
    if boxes is None or scores is None or len(boxes) < 10 or not are_fractions(scores):
        return None
    are_boxes = columns.box_form == "corners" or (have_extent(boxes[:, 2:]) and have_extent(boxes[:, :2]))
    if are_boxes and np.median(scores[:, slice(*columns.classes)].max(axis=1)) < 0.3:
        return "One output holds boxes, and another a score for each box and class, most of them low."
    return None
