"""Rotated boxes: a centre, a size and an angle in radians."""

import math
from dataclasses import replace

import numpy as np

from core.detections.columns import Columns
from core.detections.decode import strides_for
from core.detections.evidence import Evidence
from core.detections.families.grids import yolov8
from core.detections.metadata import export_fraction, literal


def _has_angles(seen: Evidence, columns: Columns) -> bool:
    rows = seen.rows(columns.output, columns.row_axis)
    if rows is None or not seen.values_fit(columns):
        return False
    angles = rows[:, columns.angle]
    return bool(np.abs(angles).max() <= 2 * math.pi and (angles % 1).any())


def _is_declared(seen: Evidence, columns: Columns) -> bool:
    return seen.model.metadata.get("task") == "obb" and seen.values_fit(columns) is not False


def raw(seen: Evidence) -> Columns | None:
    columns = yolov8(seen)
    width = columns and seen.width(columns)
    return replace(columns, classes=(4, width - 1), angle=width - 1) if columns and width and width > 5 else None


def is_raw(seen: Evidence, columns: Columns) -> str | None:
    if _is_declared(seen, columns) and seen.dim(columns.output, 2) != 7:
        return "The metadata names an Ultralytics obb model, and each row holds a box, a score a class and an angle."
    upright = yolov8(seen)
    ends_in_no_score = upright is not None and upright.classes == columns.classes
    if ends_in_no_score and strides_for(seen.row_count(columns), seen.size) and _has_angles(seen, columns):
        return "There is one row for each grid cell, and an angle follows the class scores."
    return None


def selected(seen: Evidence) -> Columns | None:
    for name in seen.find(None, None, 7, named="^output0?$"):
        columns = Columns(output=name, box_form="centre", score=4, label=5, angle=6)
        arguments = literal(seen.model, "args")
        if seen.uses("NonMaxSuppression") or (isinstance(arguments, dict) and arguments.get("nms")):
            limits = export_fraction(seen.model, "iou"), export_fraction(seen.model, "conf")
            return replace(
                columns, graph_nms=True, graph_picks_class=True, graph_nms_iou=limits[0], graph_min_score=limits[1]
            )
        return columns
    return None


def is_selected(seen: Evidence, columns: Columns) -> str | None:
    if _is_declared(seen, columns):
        return "The metadata names an Ultralytics obb model, and each row holds a box, a score, a class and an angle."
    if _has_angles(seen, columns) and not seen.values_fit(replace(columns, box_form="corners")):
        return "Each row holds a centre and a size, a score, a whole-number class and an angle."
    return None
