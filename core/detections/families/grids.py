"""Raw YOLO heads: one row for each cell or anchor of a feature pyramid, before NMS."""

from dataclasses import replace
from typing import Literal

import numpy as np

from core.detections.columns import NMS_IOU, Columns
from core.detections.decode import strides_for
from core.detections.evidence import Evidence, are_fractions
from core.detections.metadata import declared_names


def _head(seen: Evidence, *, row_axis: Literal[1, 2], first_class: int) -> Columns | None:
    """Map centre boxes, objectness if the classes start at 5, and classes. Masks and keypoints come after those."""
    for name in seen.find(None, None, None, named="^output0?$"):
        width = seen.dim(name, 3 - row_axis)
        if width is not None and width > first_class:
            score, classes = 4 if first_class == 5 else None, (first_class, width)
            columns = Columns(name, row_axis, box_form="centre", score=score, classes=classes, nms_iou=NMS_IOU)
            return replace(columns, classes=(first_class, _end_of_classes(seen, columns, first_class, width)))
    return None


def _end_of_classes(seen: Evidence, columns: Columns, start: int, width: int) -> int:
    if 0 < (named := len(declared_names(seen.model))) <= width - start:
        return start + named
    for prototypes in seen.find(None, None, None, None):
        if 0 < (coefficients := seen.dim(prototypes, 1) or 0) < width - start and coefficients % 16 == 0:
            return width - coefficients
    rows = seen.rows(columns.output, columns.row_axis)
    if rows is None:
        return width
    return next((column for column in range(start + 1, width) if not are_fractions(rows[:, column])), width)


def _has_a_row_per_cell(seen: Evidence, columns: Columns, anchors: int = 1) -> bool:
    cells, rest = divmod(seen.row_count(columns) or 0, anchors)
    return not rest and strides_for(cells, seen.size) is not None and seen.values_fit(columns) is not False


def yolov8(seen: Evidence) -> Columns | None:
    """Rows are the last axis, unless only the middle one has a row for each cell."""
    transposed = _head(seen, row_axis=1, first_class=4)
    if transposed and strides_for(seen.row_count(transposed), seen.size):
        return transposed
    return _head(seen, row_axis=2, first_class=4)


def is_yolov8(seen: Evidence, columns: Columns) -> str | None:
    task, stop = seen.model.metadata.get("task"), columns.classes[1] if columns.classes else None
    extras = (seen.width(columns) or 0) - stop if stop else 0
    # One column after the classes is an angle, and upright boxes would hide a fault in it.
    if task == "obb" or extras == 1:
        return None
    if task in ("detect", "segment", "pose") and columns.row_axis == 2 and not seen.uses("TopK|NonMaxSuppression"):
        fits_names = columns.classes == (4, 4 + len(declared_names(seen.model))) and (extras == 0) == (task == "detect")
        if fits_names and seen.values_fit(columns) is not False:
            return f"The metadata names an Ultralytics {task} model, and the output has a box and a score a class."
    if not _has_a_row_per_cell(seen, columns):
        return None
    if columns.row_axis == 2:
        return f"The last axis has one entry for each of the {seen.row_count(columns):,} grid cells at this input size."
    if task or seen.width(columns) == 84 or _lacks_objectness(seen, columns):
        return "There is one row for each grid cell, and no column behaves like an objectness."
    return None


def _lacks_objectness(seen: Evidence, columns: Columns) -> bool:
    """Without objectness the classes are near zero on the background, and can be high while column 4 is not."""
    rows = seen.rows(columns.output)
    if rows is None or rows.shape[1] < 6:
        return False
    best = rows[:, 5:].max(axis=1)
    confident = best > 0.25
    return bool(np.median(best) < 0.01 and confident.any() and np.median(rows[confident, 4]) < 0.01)


def yolov5(seen: Evidence) -> Columns | None:
    columns = _head(seen, row_axis=1, first_class=5)
    if columns and columns.classes == (5, 6) and "stride" not in seen.model.metadata:
        # YOLOv7, which writes no metadata, leaves the class column of a one-class model untrained.
        return replace(columns, classes=None)
    return columns


def is_yolov5(seen: Evidence, columns: Columns) -> str | None:
    if _has_a_row_per_cell(seen, columns, anchors=3):
        return f"The {seen.row_count(columns):,} rows are three anchors for each grid cell at this input size."
    return None


def yolox_decoded(seen: Evidence) -> Columns | None:
    return _head(seen, row_axis=1, first_class=5)


def is_yolox_decoded(seen: Evidence, columns: Columns) -> str | None:
    if _has_a_row_per_cell(seen, columns):
        return "There is one row for each grid cell, with a finished box, an objectness and class scores."
    return None


def yolox(seen: Evidence) -> Columns | None:
    columns = yolox_decoded(seen)
    return columns and replace(columns, box_form="grid", units="px")


def is_yolox(seen: Evidence, columns: Columns) -> str | None:
    rows = seen.rows(columns.output)
    undecoded = not seen.uses("^Exp$") if rows is None else np.quantile(rows[:, 0], 0.9) < seen.size[0] / 8
    if undecoded and _has_a_row_per_cell(seen, columns):
        return "There is one row for each grid cell, with a box relative to the cell, an objectness and class scores."
    return None
