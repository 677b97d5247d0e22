"""What the judge is told besides the outputs: how to read them, and how far they may be off."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from core.detections.boxes import Size
from core.detections.columns import Columns
from core.detections.decode import Decoder
from core.detections.tolerances import DetectionTolerance
from core.tensors.tolerances import TensorTolerance


@dataclass(frozen=True)
class Tolerances:
    tensor: TensorTolerance
    detection: DetectionTolerance

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Tolerances:
        """Undo dataclasses.asdict."""
        return cls(TensorTolerance(**fields["tensor"]), DetectionTolerance(**fields["detection"]))


@dataclass(frozen=True)
class Task:
    """What is the same for every cell of a comparison."""

    output_names: tuple[str, ...]
    samples_are_pictures: bool
    """Pictures in a batch do not affect each other, so an output can be split by position."""
    size: Size | None
    """None where the model takes no picture."""
    pictures_per_sample: int
    """More than one where a whole batch was given as a tensor."""
    decoder: Decoder | None
    """None where the outputs are compared as tensors."""
    threshold: float

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Task:
        """Undo dataclasses.asdict."""
        decoder = fields["decoder"]
        decoder = decoder and Decoder(**{**decoder, "columns": Columns(**decoder["columns"])})
        return cls(**{**fields, "decoder": decoder})
