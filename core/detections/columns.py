"""Where a detector's outputs keep boxes, scores and labels. Every layout, known or mapped by hand, is one of these."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

NMS_IOU = 0.7
"""The overlap limit for raw heads: Ultralytics' default."""


@dataclass(frozen=True)
class Columns:
    """A mapping from tensors to rows. Column numbers count from 0."""

    __pydantic_config__ = {"extra": "forbid"}

    output: str = ""
    """The tensor with the boxes: [batch, rows, columns] or [rows, columns]. Empty means the only one that fits."""
    row_axis: Literal[1, 2] = 1
    """2 for [batch, columns, rows]."""
    box: tuple[int, int, int, int] = (0, 1, 2, 3)
    box_form: Literal["corners", "centre", "grid"] = "corners"
    """`grid` is YOLOX's: offsets from a cell, and logarithms of sizes, in strides."""
    angle: int | None = None
    """The column that turns a box about its centre, in radians."""
    y_first: bool = False
    units: Literal["px", "norm"] | None = None
    """Pixels of the network's input, or fractions of it. None leaves it to the reference's values."""

    score: int | None = None
    """The score's column. Beside `classes` it is the objectness, which multiplies them."""
    classes: tuple[int, int | None] | None = None
    """Start and stop of the columns that hold one score a class. No stop means all the rest."""
    label: int | None = None
    score_output: str | None = None
    """The tensor in which `score` and `classes` count, if not `output`. Likewise `label_output`."""
    label_output: str | None = None
    score_row_axis: Literal[1, 2] | None = None
    """Like `row_axis`, for `score_output`. None means the same."""
    count_output: str | None = None
    """A tensor that says how many rows of each picture are valid, or in a shared table, how many are its own."""
    batch_index: int | None = None
    """The column that names each row's picture, where all pictures share one table."""

    activation: Literal["none", "sigmoid", "softmax"] = "none"
    """After softmax the last class means "no object", and is left out."""
    every_class: bool = False
    """Report the best pairs of row and class, so that a box can repeat, instead of each row's best class."""
    nms_iou: float | None = None
    """Apply NMS at this overlap. Never for a head that needs none: its duplicates are a symptom."""

    graph_nms: bool = False
    """The graph ran NMS, at `graph_nms_iou` and above `graph_min_score` where those are known."""
    graph_nms_iou: float | None = None
    graph_min_score: float | None = None
    graph_picks_class: bool = False

    def row_axis_of(self, name: str) -> int:
        return self.score_row_axis if self.score_row_axis and name == self.score_output else self.row_axis

    def widths(self) -> dict[str, int]:
        """Name the tensors that hold rows, each with the fewest columns it must have."""
        used = [(self.output, column) for column in (*self.box, self.batch_index, self.angle)]
        used += [(self.score_output or self.output, self.score), (self.label_output or self.output, self.label)]
        if self.classes:
            start, stop = self.classes
            used.append((self.score_output or self.output, stop - 1 if stop else start))
        widths: dict[str, int] = {}
        for name, column in used:
            if column is not None:
                widths[name] = max(widths.get(name, 0), column + 1)
        return widths
