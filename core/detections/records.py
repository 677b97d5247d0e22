"""What became of one detection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "same", "lost", "invented", "duplicated", "moved", "turned", "relabelled", "shifted", "borderline",
    "keypoints moved", "mask changed", "unchecked",
]  # fmt: skip
Grade = Literal["match", "drift", "wrong"]
Excuse = Literal["cut", "tie", "presumed-tie", "reference-nan"]


@dataclass(frozen=True)
class Row:
    """One side of a pair. Its score may be below the threshold."""

    label: int
    score: float
    xyxy: tuple[float, float, float, float]
    index: int = 0
    """Its place among the output's rows."""
    corners: tuple[tuple[float, float], ...] | None = None
    """Of a rotated box. `xyxy` is then the upright box around it."""

    def detected(self, threshold: float) -> bool:
        """A score of zero is padding at any threshold."""
        return self.score >= threshold and self.score > 0


@dataclass(frozen=True)
class Pair:
    """A detection and its counterpart, if it has one."""

    kind: Kind
    verdict: Grade
    """A kind that measures a change, such as `moved`, is `drift` when slight, and `wrong` otherwise."""
    reference: Row | None
    candidate: Row | None
    iou: float | None = None
    box_error: float | None = None
    """The largest move of an edge beyond rounding, as a share of the box's side."""
    excuse: Excuse | None = None
    """Why a difference is no fault: a score limit or top-K, a tie that is seen or presumed, or the reference's NaN."""
    keypoint_px: float | None = None
    """The largest move of a keypoint."""
    mask_iou: float | None = None
