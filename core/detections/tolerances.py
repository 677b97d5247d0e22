"""How far detections may differ at each precision. docs/layouts.md explains every figure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.models.info import Precision


@dataclass(frozen=True)
class DetectionTolerance:
    """Up to `same` is a match, and from `wrong` on is a fault. `typical` limits apply to the median detection."""

    score_same: float
    score_wrong: float
    """Above 0.02 and at most 0.15, whatever the precision."""
    typical_score_wrong: float
    box_same: float
    """Box errors are the largest move of an edge, less `rounding`, as a share of the box's side."""
    box_wrong: float
    typical_box_wrong: float
    rounding: float
    """How far an edge may move through rounding alone, as a share of the input's longer side."""
    offset_same: float
    """How far the median edge may move in one direction, as a share of the input's longer side."""

    def scaled(self, factor: float) -> DetectionTolerance:
        """Multiply the limits from which a detection is wrong."""
        limits = {name: factor * getattr(self, name) for name in _WRONG_LIMITS}
        return replace(
            self,
            score_same=min(self.score_same, limits["score_wrong"] / 2),
            box_same=min(self.box_same, limits["box_wrong"] / 2),
            **limits,
        )


_WRONG_LIMITS = ("score_wrong", "typical_score_wrong", "box_wrong", "typical_box_wrong")


TOLERANCES: Mapping[Precision, DetectionTolerance] = {
    #                      score: same, wrong, typical; box: same, wrong, typical; rounding, offset
    "fp32":      DetectionTolerance(0.005, 0.05, 0.03,    0.005, 0.05, 0.02,    0.001, 0.0005),
    "tf32":      DetectionTolerance(0.010, 0.10, 0.04,    0.010, 0.10, 0.03,    0.001, 0.0005),
    "fp16":      DetectionTolerance(0.020, 0.10, 0.05,    0.020, 0.10, 0.04,    0.002, 0.001),
    "bf16":      DetectionTolerance(0.020, 0.15, 0.07,    0.030, 0.20, 0.06,    0.008, 0.004),
    "quantized": DetectionTolerance(0.020, 0.15, 0.08,    0.050, 0.25, 0.08,    0.008, 0.004),
}  # fmt: skip

SAME_OBJECT_IOU = 0.5
"""Boxes that overlap this much show one object."""
MOVED_IOU = 0.1
"""Detections of one class that overlap less are a lost one and an invented one."""
SCORE_TIE = 0.04
"""Two scores this close can change places when each moves by a harmless 0.02."""
NMS_IOU_MARGIN = 0.03
"""An overlap this close to the limit of the graph's NMS can fall on either side."""
CLASS_TIE_MAX_SCORE = 0.6
"""Above this, a hidden second class is unlikely to score as high as the first."""
TYPICAL_MIN_PAIRS = 4
"""A median of fewer detections says nothing."""
MAX_PRESUMED_TIES = 0.2
"""Ties that the outputs cannot confirm are rare. If more detections than this share need one, they are faults."""
MAX_CUT_OFF = 0.75
"""Likewise for the share of pairs that a top-K or a score limit may excuse."""
EPSILON = 1e-6
"""Keeps a move of exactly a limit on the stated side of it, although scores are stored in binary."""


def widened(usual: DetectionTolerance, factor: float) -> DetectionTolerance:
    """Raise the limits from which a detection is wrong, at most to those of a quantized model."""
    widest = TOLERANCES["quantized"]
    return replace(usual, **{name: min(factor * getattr(usual, name), getattr(widest, name)) for name in _WRONG_LIMITS})
