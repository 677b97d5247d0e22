"""One picture's boxes, and the geometry that decoding and matching share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Tuple

import numpy as np

from core.detections.extras import Source
from core.detections.rotated import gaussian_overlap

Floats = np.ndarray
Integers = np.ndarray
Mask = np.ndarray
Size = Tuple[int, int]
"""Width and height of the network's input."""


@dataclass(frozen=True, eq=False)
class Detections:
    """Finite rows, those below any threshold included. The optional fields say how the rows were selected."""

    xyxy: Floats
    """[n, 4], in pixels of the network's input."""
    scores: Floats
    labels: Integers
    """-1 stands for a label that is no class id at all."""
    cut: float = 0.0
    """Rows that score less than this may be missing, after a top-K or a score limit."""
    dropped: Detections | None = None
    """Rows that lost in decoding: to a neighbour in NMS, or to a better class."""
    graph_nms_iou: tuple[float, float] | None = None
    """The range in which the overlap limit lies, if the graph ran NMS itself and so hides the losers."""
    graph_picks_class: bool = False
    """The graph reports only each box's best class, and so hides the runner-up."""
    places: Integers | None = None
    """Where each row is in the output. None means in this order."""
    corners: Floats | None = None
    """[n, 4, 2] for rotated boxes. `xyxy` then holds the upright boxes around them."""
    unreadable: int = 0
    """Rows that were left out for their NaN."""
    source: Source | None = None
    """Set where the rows have keypoints, masks or other values."""

    @property
    def indices(self) -> Integers:
        return np.arange(len(self)) if self.places is None else self.places

    def __len__(self) -> int:
        return len(self.scores)

    def detected(self, threshold: float) -> Mask:
        """Mark the rows that count as detections. A score of zero is padding at any threshold."""
        return (self.scores >= threshold) & (self.scores > 0)

    def take(self, rows: Integers | Mask) -> Detections:
        """Return some of the rows, without the facts about their selection."""
        corners = None if self.corners is None else self.corners[rows]
        return Detections(
            self.xyxy[rows], self.scores[rows], self.labels[rows], places=self.indices[rows], corners=corners
        )


def iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of boxes [..., 4], which broadcast. Boxes without area overlap nothing."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    overlap: Floats = shared / np.maximum(_area(first) + _area(second) - shared, 1e-12)
    return overlap


def _area(xyxy: Floats) -> Floats:
    area: Floats = np.maximum(xyxy[..., 2] - xyxy[..., 0], 0) * np.maximum(xyxy[..., 3] - xyxy[..., 1], 0)
    return area


def survivors(rows: Detections, iou_limit: float) -> Mask:
    """Run greedy NMS within each class on rows that are sorted best first.

    A row is only ever suppressed by a better one, so thresholding afterwards gives the same as thresholding first.
    """
    alive = np.ones(len(rows), bool)
    shapes, overlap = (rows.xyxy, iou) if rows.corners is None else (rows.corners, gaussian_overlap)
    waiting = np.argsort(rows.labels, kind="stable")
    # In each round, the best waiting row of every class takes its turn.
    while len(waiting) > 1:
        is_best = np.concatenate([[True], np.diff(rows.labels[waiting]) != 0])
        best, rest = waiting[is_best][is_best.cumsum() - 1][~is_best], waiting[~is_best]
        beaten = overlap(shapes[best], shapes[rest]) > iou_limit
        alive[rest[beaten]] = False
        waiting = rest[~beaten]
    return alive
