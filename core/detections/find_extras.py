"""Tell which outputs and columns follow a detector's rows, and what they hold."""

import re
from dataclasses import replace

import numpy as np

from core.detections.boxes import Floats
from core.detections.columns import Columns
from core.detections.evidence import Evidence, are_fractions, declared_shape
from core.detections.extras import Extra
from core.detections.metadata import literal

_KEYPOINTS = r"k(ey)?p|landm|joint|pose"
_SMALLEST_MASK_SIDE = 7


def find_extras(seen: Evidence, columns: Columns) -> tuple[Extra, ...]:
    read = {*columns.widths(), columns.count_output}
    others = [_following(seen, columns, name) for name in seen.shapes if name not in read]
    return tuple(filter(None, [_last_columns(seen, columns), *others]))


def _last_columns(seen: Evidence, columns: Columns) -> Extra | None:
    start, rank = columns.widths()[columns.output], len(seen.shapes[columns.output] or ())
    count = (seen.width(columns) or 0) - start
    if count <= 0 or (columns.classes and columns.classes[1] is None and not columns.score_output):
        return None
    extra = Extra("values", columns.output, columns.row_axis if rank == 3 else 0, start)
    for name in seen.find(None, count, None, None, named="proto|^output1$"):
        if rank == 3 and count >= 8 and seen.dim(name, 1) == count:
            return replace(extra, kind="mask", prototypes=name)
    rows = seen.rows(columns.output, columns.row_axis)
    for width in (3, 2):
        declared = literal(seen.model, "kpt_shape") in ([count / width, width], (count / width, width))
        points = None if rows is None or count % width else rows[:, start:].reshape(-1, width)
        look_so = points is not None and _are_pixels(points, seen) and are_fractions(points[:, 2:])
        if (declared and (points is None or not are_fractions(points))) or (look_so and count >= 3 * width):
            return replace(extra, kind="keypoints", point_width=width)
    return extra


def _following(seen: Evidence, columns: Columns, name: str) -> Extra | None:
    """An output with an axis as long as the rows follows them, unless the rows are the cells of a grid."""
    shape, boxes, rows = seen.shapes[name], seen.shapes[columns.output] or (), seen.row_count(columns)
    if columns.nms_iou or not shape or (len(boxes) == 3 and shape[0] != boxes[0]):
        return None
    axes = [0] if len(boxes) == 2 else [1, 2] if len(shape) == 3 else [1]
    declared = {tensor.name: declared_shape(tensor) for tensor in seen.model.outputs}
    own, theirs = declared[name], declared[columns.output]
    rows_are_free = theirs is not None and len(theirs) >= 2 and theirs[-1 if columns.row_axis == 2 else -2] is None
    axis = next((axis for axis in axes if axis < len(shape) and shape[axis] == rows), None)
    # A picture may happen to have as many detections as another output's fixed axis is long.
    if axis is None or (len(boxes) == 2 and rows_are_free and own and own[0] is not None):
        return None
    extra, inner = Extra("values", name, axis), shape[axis + 1 :]
    tensor = seen.outputs.get(name)
    if len(inner) == 2 and inner[1] in (2, 3):
        points = None if tensor is None or not tensor.any() else np.asarray(tensor, np.float64).reshape(-1, inner[1])
        if re.search(_KEYPOINTS, name, re.I) if points is None else _are_pixels(points, seen):
            return replace(extra, kind="keypoints", point_width=inner[1], are_peaks=seen.uses("ArgMax"))
    if (len(inner) == 2 or inner[:-2] == (1,)) and all(
        side is None or side >= _SMALLEST_MASK_SIDE for side in inner[-2:]
    ):
        return replace(extra, kind="mask")
    return extra


def _are_pixels(points: Floats, seen: Evidence) -> bool:
    """Whether x and y spread over the picture, and mostly lie in it."""
    places = points[np.isfinite(points).all(axis=1) & points.any(axis=1), :2] / seen.size
    return bool(len(places) and (np.median(places, axis=0) > 0.03).any() and (np.abs(places - 0.5) < 1).mean() > 0.9)
