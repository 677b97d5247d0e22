"""Turn output tensors into boxes. The tensors may come from a faulty engine, and hold anything."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Dict, Literal, Mapping, Optional, Tuple

import numpy as np

from core.detections.boxes import Detections, Floats, Integers, Mask, Size, survivors
from core.detections.columns import Columns
from core.detections.extras import Extra, Source
from core.detections.rotated import corners_of, enclosing

Outputs = Mapping[str, np.ndarray]
Shape = Tuple[Optional[int], ...]
ClassIds = Literal["coco80", "coco91"]

SCORE_FLOOR = 0.01
"""Raw heads keep the rows down to this score."""
MAX_ROWS = 3000
"""The most rows kept of one picture, best first."""

_MAX_MAGNITUDE = 1e9
_CLASSES_KEPT = 3
"""Of each row: the best, and those that rounding could turn into the best."""
_SMALLEST_TOP_K, _SMALLEST_TOP_K_AFTER_NMS = 20, 100
"""A table without padding counts as cut to length only if it is at least this long."""
_HIGHEST_GRAPH_MIN_SCORE = 0.5
_USUAL_GRAPH_NMS_IOU = (0.45, 0.7)
_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))

Tables = Dict[str, np.ndarray]
"""One picture's [rows, columns] of each output."""


@dataclass(frozen=True)
class Decoder:
    """How to read a model's outputs. It is decided once, from the reference, and applied to every cell."""

    layout: str
    reason: str
    columns: Columns
    shapes: dict[str, Shape]
    """What each output that is read must look like. None is the batch, or any size."""
    positional: tuple[str, ...] = ()
    """Outputs that are not read, and whose elements do not move when rows are reordered."""
    class_ids: ClassIds | None = None
    """The numbering that the class count suggests."""
    extras: tuple[Extra, ...] = ()
    """Keypoints, masks and other values that follow the rows."""
    rows_follow_size: bool = False
    """The number of rows is free only because the input's size is, so it must be the reference's."""

    @property
    def tells_pictures_apart(self) -> bool:
        """False for one table without a batch axis, an index or a count."""
        columns = self.columns
        return len(self.shapes[columns.output]) == 3 or columns.batch_index is not None or bool(columns.count_output)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs that are read."""
        return tuple(self.shapes)


class Undecodable(Exception):
    """An output is missing, or does not have the shape that the reference's has."""


def decode(decoder: Decoder, outputs: Outputs, batch: int, size: Size) -> list[Detections]:
    """Return the rows of each position of the batch, best first. Rows with a non-finite score or box are left out."""
    # A stored output is opened at each look-up.
    opened = {name: np.asarray(outputs[name]) for name in outputs}
    _check_shapes(decoder, opened, batch)
    columns = decoder.columns
    with np.errstate(all="ignore"):
        pictures = [_decode_picture(columns, *_tables(columns, opened, position), size) for position in range(batch)]
    if decoder.extras:
        return [replace(rows, source=Source(decoder.extras, outputs, at)) for at, rows in enumerate(pictures)]
    return pictures


def _check_shapes(decoder: Decoder, outputs: Outputs, batch: int) -> None:
    columns = decoder.columns
    for name, expected in decoder.shapes.items():
        if len(decoder.shapes[columns.output]) == 3 or name == columns.count_output:
            expected = (batch, *expected[1:])
        if name not in outputs:
            raise Undecodable(f"The output {name} is missing; it should have the shape {spell_shape(expected)}.")
        shape = outputs[name].shape
        if len(shape) != len(expected) or any(want not in (None, got) for want, got in zip(expected, shape)):
            raise _wrong_shape(name, shape, expected)
    boxes = outputs[columns.output]
    if not decoder.tells_pictures_apart and batch != 1:
        raise _wrong_shape(columns.output, boxes.shape, (batch, *boxes.shape))
    rows = as_rows(columns, outputs, columns.output).shape[-2]
    for name, width in columns.widths().items():
        *leading, found_rows, found_width = as_rows(columns, outputs, name).shape
        if found_rows != rows or found_width < width:
            wanted = (rows, max(width, found_width))[:: -1 if columns.row_axis_of(name) == 2 else 1]
            raise _wrong_shape(name, outputs[name].shape, (*leading, *wanted)[: outputs[name].ndim])
    for extra in decoder.extras:
        shape = outputs[extra.output].shape
        if shape[extra.axis] != rows:
            raise _wrong_shape(extra.output, shape, (*shape[: extra.axis], rows, *shape[extra.axis + 1 :]))


def strides_for(cells: int | None, size: Size) -> tuple[int, ...] | None:
    """Find the feature pyramid that has this many cells at this input size."""
    width, height = size
    for strides in _PYRAMIDS:
        if cells == sum(math.ceil(width / stride) * math.ceil(height / stride) for stride in strides):
            return strides
    return None


def spell_shape(shape: Shape | None) -> str:
    """Write a shape as [1, ?, 6]."""
    return "unknown" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def _wrong_shape(name: str, shape: Shape, expected: Shape) -> Undecodable:
    return Undecodable(f"The shape of {name} is {spell_shape(shape)}, not {spell_shape(expected)}.")


def as_rows(columns: Columns, outputs: Outputs, name: str) -> np.ndarray:
    """View an output as [..., rows, columns]."""
    tensor = outputs[name]
    if tensor.ndim < outputs[columns.output].ndim:
        return tensor[..., None]
    return tensor.swapaxes(-1, -2) if columns.row_axis_of(name) == 2 else tensor


def _tables(columns: Columns, outputs: Outputs, position: int) -> tuple[Tables, Integers]:
    """Return one picture's rows, and where they are in the outputs."""
    tables = {name: as_rows(columns, outputs, name) for name in columns.widths()}
    is_shared = tables[columns.output].ndim == 2
    if not is_shared:
        tables = {name: table[position] for name, table in tables.items()}
    length = len(tables[columns.output])
    own: slice | Integers = slice(None)
    if columns.batch_index is not None:
        own = np.flatnonzero(tables[columns.output][:, columns.batch_index] == position)
    elif columns.count_output:
        counts = np.asarray(outputs[columns.count_output], np.float64).ravel()
        start = counts[:position].sum() if is_shared else 0
        stop = start + (counts[position] if position < len(counts) else 0)
        # Clipping an impossible count would let it pass for a right one.
        own = slice(int(start), int(stop)) if 0 <= start <= stop <= length else slice(0)
    return {name: table[own] for name, table in tables.items()}, np.arange(length)[own]


def _decode_picture(columns: Columns, tables: Tables, places: Integers, size: Size) -> Detections:
    xyxy, corners = _boxes(columns, tables[columns.output], size), None
    if columns.angle is not None:
        corners = corners_of(xyxy, np.asarray(tables[columns.output][:, columns.angle], np.float64))
        xyxy, corners = enclosing(corners), np.clip(corners, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    table = tables[columns.score_output or columns.output]
    if columns.nms_iou and columns.activation == "none" and columns.label is None and not columns.every_class:
        kept = _may_matter(columns, table, xyxy)
        table, xyxy, places, corners = table[kept], xyxy[kept], places[kept], None if corners is None else corners[kept]
    scores = _scores(columns, table)
    unreadable = np.isnan(scores).any(axis=1) | np.isnan(xyxy).any(axis=1)
    if columns.label is not None:
        unreadable |= np.isnan(tables[columns.label_output or columns.output][:, columns.label])
    scores[~(np.isfinite(scores) & np.isfinite(xyxy).all(axis=1, keepdims=True))] = -np.inf
    xyxy = np.clip(xyxy, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    if not scores.size:
        rows, classes = np.zeros((2, 0), np.int64)
    elif columns.every_class:
        rows, classes = np.divmod(_best(scores.ravel(), min(len(scores), MAX_ROWS)), scores.shape[1])
    else:
        rows = _best(scores.max(axis=1), MAX_ROWS, floor=SCORE_FLOOR if columns.nms_iou else -np.inf)
        classes = scores[rows].argmax(axis=1)
    labels = classes
    if columns.label is not None:
        labels = _labels(tables[columns.label_output or columns.output][rows, columns.label])
    best = np.clip(scores[rows, classes], -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    found = Detections(
        xyxy[rows], best, labels, places=places[rows], corners=None if corners is None else corners[rows]
    )
    alive = survivors(found, columns.nms_iou) if columns.nms_iou else np.ones(len(found), bool)
    dropped = found.take(~alive) if columns.every_class else _with_runners_up(found, ~alive, scores[rows])
    known_iou = (columns.graph_nms_iou, columns.graph_nms_iou) if columns.graph_nms_iou else _USUAL_GRAPH_NMS_IOU
    return replace(
        found.take(alive),
        cut=_cut(columns, found.scores, len(scores)),
        dropped=dropped,
        graph_nms_iou=known_iou if columns.graph_nms else None,
        graph_picks_class=columns.graph_picks_class,
        unreadable=int(unreadable.sum()),
    )


def _may_matter(columns: Columns, table: np.ndarray, xyxy: Floats) -> Mask:
    """Rule out the finite rows of a raw head that score below the floor, but for their best. They are nearly all."""
    classes = table[:, slice(*columns.classes)] if columns.classes else np.ones((len(table), 1))
    if not classes.size:
        return np.ones(len(table), bool)
    factor = 1.0 if columns.score is None else np.asarray(table[:, columns.score], np.float64)
    ends = np.array([classes.min(axis=1), classes.max(axis=1)], np.float64) * factor
    best = ends.max(axis=0)
    is_low = (best < SCORE_FLOOR) & np.isfinite(ends).all(axis=0) & np.isfinite(xyxy).all(axis=1)
    is_low[np.where(is_low, best, -np.inf).argmax()] = False
    kept: Mask = ~is_low
    return kept


def _boxes(columns: Columns, table: np.ndarray, size: Size) -> Floats:
    boxes = np.asarray(table[:, columns.box], np.float64)
    if columns.y_first:
        boxes = boxes[:, [1, 0, 3, 2]]
    if columns.box_form == "grid":
        cells = _grid_cells(len(boxes), size)
        boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
    if columns.box_form != "corners":
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return boxes * np.tile(size, 2) if columns.units == "norm" else boxes


def _grid_cells(count: int, size: Size) -> Floats:
    """Column, row and stride of each cell: row by row, finest stride first."""
    strides = strides_for(count, size)
    if strides is None:
        raise Undecodable(f"The output has {count:,} rows, which are not the cells of a {size[0]} × {size[1]} input.")
    levels = []
    for stride in strides:
        y, x = np.indices((math.ceil(size[1] / stride), math.ceil(size[0] / stride))).reshape(2, -1)
        levels.append(np.column_stack([x, y, np.full(len(x), float(stride))]))
    return np.vstack(levels)


def _scores(columns: Columns, table: np.ndarray) -> Floats:
    """Return [rows, classes], or [rows, 1] where the graph has chosen the class."""

    def read(part: slice) -> Floats:
        values = np.array(table[:, part], np.float64)
        # An infinite logit would otherwise come out as a plausible 0 or 1.
        values[values == np.inf] = np.nan
        return values if columns.activation == "none" else 1 / (1 + np.exp(-values))

    if columns.classes and columns.activation == "softmax":
        logits = np.asarray(table[:, slice(*columns.classes)], np.float64)
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores: Floats = (powers / powers.sum(axis=1, keepdims=True))[:, :-1]
    else:
        scores = read(slice(*columns.classes)) if columns.classes else np.ones((len(table), 1))
    return scores if columns.score is None else scores * read(slice(columns.score, columns.score + 1))


def _best(scores: Floats, limit: int, floor: float = -np.inf) -> Integers:
    """Index the highest scores in order. The very best stays in any case, since it is shown."""
    rows = np.flatnonzero((scores > -np.inf) & (scores >= min(floor, scores.max())))
    if scores.max() < floor:
        rows = rows[:1]
    return rows[np.argsort(-scores[rows], kind="stable")[:limit]]


def _labels(column: np.ndarray) -> Integers:
    values = np.asarray(column, np.float64)
    are_ids = (values >= 0) & (values < _MAX_MAGNITUDE) & (values == np.round(values))
    return np.where(are_ids, values, -1).astype(np.int64)


def _with_runners_up(found: Detections, dropped: Mask, scores: Floats) -> Detections:
    classes = np.argsort(-scores, axis=1, kind="stable")[:, 1:_CLASSES_KEPT]
    values = np.take_along_axis(scores, classes, axis=1)
    rows, ranks = np.nonzero(values >= SCORE_FLOOR)
    return replace(
        found.take(np.concatenate([np.flatnonzero(dropped), rows])),
        scores=np.concatenate([found.scores[dropped], np.minimum(values[rows, ranks], _MAX_MAGNITUDE)]),
        labels=np.concatenate([found.labels[dropped], classes[rows, ranks]]),
    )


def _cut(columns: Columns, scores: Floats, table_rows: int) -> float:
    """Estimate the score below which this picture's rows may be missing."""
    real = scores[scores > 0]
    lowest = float(real.min(initial=1))
    is_top_k = columns.every_class or (columns.classes is None and not columns.nms_iou)
    is_full = len(real) == table_rows >= (_SMALLEST_TOP_K_AFTER_NMS if columns.graph_nms else _SMALLEST_TOP_K)
    if len(real) == MAX_ROWS or (is_top_k and is_full):
        return lowest
    if columns.graph_nms:
        return min(lowest, columns.graph_min_score or _HIGHEST_GRAPH_MIN_SCORE)
    return SCORE_FLOOR if columns.nms_iou else 0.0
