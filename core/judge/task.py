"""What the judge is told besides the outputs: how to read them, and how far they may be off."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from core.detections.boxes import Size
from core.detections.columns import Columns
from core.detections.decode import Decoder
from core.detections.extras import Extra
from core.detections.tolerances import DetectionTolerance
from core.judge.padding import Padding
from core.tensors.tolerances import TensorTolerance


@dataclass(frozen=True)
class Tolerances:
    tensor: TensorTolerance
    detection: DetectionTolerance
    outputs: dict[str, TensorTolerance] = field(default_factory=dict)
    """In place of `tensor`, for the outputs that a control has measured."""

    def of(self, output: str) -> TensorTolerance:
        return self.outputs.get(output, self.tensor)

    def scaled(self, factor: float) -> Tolerances:
        outputs = {name: own.scaled(factor) for name, own in self.outputs.items()}
        return Tolerances(self.tensor.scaled(factor), self.detection.scaled(factor), outputs)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Tolerances:
        """Undo dataclasses.asdict."""
        outputs = {name: TensorTolerance(**own) for name, own in fields["outputs"].items()}
        return cls(TensorTolerance(**fields["tensor"]), DetectionTolerance(**fields["detection"]), outputs)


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
    sample_names: tuple[str, ...] = ()
    needs_every_sample: bool = False
    """A run that leaves out one of the named samples cannot pass."""
    padding: Padding | None = None

    def name_of(self, sample: int, picture: int | None = None) -> str:
        name = self.sample_names[sample] if self.sample_names else f"sample {sample + 1}"
        return f"picture {picture + 1} of {name}" if picture is not None and self.pictures_per_sample > 1 else name

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Task:
        """Undo dataclasses.asdict."""
        decoder, padding = fields["decoder"], fields["padding"]
        if decoder:
            extras = tuple(Extra(**extra) for extra in decoder["extras"])
            decoder = Decoder(**{**decoder, "columns": Columns(**decoder["columns"]), "extras": extras})
        return cls(**{**fields, "decoder": decoder, "padding": padding and Padding(**padding)})
