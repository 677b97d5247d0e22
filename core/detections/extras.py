"""What a detection has besides its box: keypoints, a mask or other values. They are read only for matched rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Mapping

import numpy as np

Floats = np.ndarray
Outputs = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Extra:
    """An output, or the last columns of one, that has a row for each box."""

    kind: Literal["keypoints", "mask", "values"]
    output: str
    axis: int
    """The axis that counts the rows. Unless it is 0, axis 0 is the batch."""
    start: int | None = None
    """The first column, where the boxes are in the same output."""
    point_width: int = 3
    """For keypoints: x and y, and a confidence if this is 3."""
    are_peaks: bool = False
    """The keypoints are the peaks of heat maps, so one may jump to another peak through rounding."""
    prototypes: str | None = None
    """For masks: the output [batch, channels, height, width] that the row's values weigh."""

    @property
    def name(self) -> str:
        return self.output if self.start is None else f"the last columns of {self.output}"


@dataclass(frozen=True)
class Source:
    """Where a picture's rows came from. Its outputs are mapped into memory only while they are read."""

    extras: tuple[Extra, ...]
    outputs: Outputs
    position: int

    def table(self, extra: Extra) -> np.ndarray:
        """View an extra as [rows, ...]."""
        tensor = self.outputs[extra.output]
        table = np.moveaxis(tensor[self.position], extra.axis - 1, 0) if extra.axis else tensor
        return table if extra.start is None else table[:, extra.start :]

    def has_prototypes_like(self, other: Source, extra: Extra) -> bool:
        """True also for an extra that needs none."""
        name = extra.prototypes
        if name is None or name not in self.outputs or name not in other.outputs:
            return name is None
        shape = self.outputs[name].shape
        return len(shape) == 4 and shape[1:] == other.outputs[name].shape[1:] and self.position < shape[0]


@dataclass(frozen=True, eq=False)
class ObjectMask:
    values: Floats
    """[height, width]: probabilities or logits."""
    xyxy: tuple[float, ...]
    """The part of the network's input that it covers."""
    are_logits: bool
    is_pasted: bool
    """The graph pasted it into the picture at whole pixels, so rounding can move it by one."""

    @property
    def covered(self) -> np.ndarray:
        return self.values > (0 if self.are_logits else 0.5)


def keypoints_of(extra: Extra, row: np.ndarray) -> Floats:
    """Return [keypoints, 2 or 3]."""
    return np.asarray(row, np.float64).reshape(-1, extra.point_width)


def mask_of(
    extra: Extra, source: Source, row: np.ndarray, xyxy: tuple[float, ...], size: tuple[int, int]
) -> ObjectMask:
    """Make the mask of the detection that has this row and box."""
    if extra.prototypes:
        prototypes = source.outputs[extra.prototypes][source.position]
        cells = np.array(prototypes.shape[:0:-1])
        gain = cells / np.array(size)
        x1, y1 = np.clip(np.floor(xyxy[:2] * gain), 0, cells - 1).astype(int)
        x2, y2 = np.clip(np.ceil(xyxy[2:] * gain), (x1 + 1, y1 + 1), cells).astype(int)
        logits = np.einsum(
            "c,chw->hw", np.asarray(row, np.float32), np.asarray(prototypes[:, y1:y2, x1:x2], np.float32)
        )
        return ObjectMask(logits, tuple(np.array([x1, y1, x2, y2]) / np.tile(gain, 2)), True, False)
    height, width = row.shape[-2:]
    values = np.asarray(row, np.float32).reshape(height, width)
    are_logits = bool((values < -1e-3).any())
    is_pasted = not are_logits and (width, height) == tuple(size)
    # Heads that work on one region give a small square of probabilities. Others cover the whole input.
    covers_box = not (are_logits or is_pasted) and width == height <= 56
    return ObjectMask(values, xyxy if covers_box else (0, 0, *size), are_logits, is_pasted)
