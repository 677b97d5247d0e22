"""What comparing one output finds."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from core.tensors.chunks import Array, Window
from core.verdict_order import OutputVerdict

WORST_COUNT = 5


@dataclass(frozen=True)
class Element:
    """One place where the two sides differ."""

    sample: int
    """Which pair, counting from 0."""
    index: tuple[int, ...]
    reference: int | float
    candidate: int | float
    sample_name: str = ""


@dataclass(frozen=True)
class OutputReport:
    """One output beside the reference's, over all pictures or iterations."""

    name: str
    verdict: OutputVerdict
    reason: str
    """Whole sentences, with the figure and the limit that decided."""
    finding: str
    """Completes "TensorRT 10.14 ...": "is off by 88 % in y"."""
    sample: int | None = None
    """The worst pair, where there are several and they are not all exact."""
    sample_name: str | None = None
    nan: int = 0
    inf: int = 0
    """Like nan, counted only where the reference has none."""
    compared: int = 0
    """Elements that are finite on both sides."""
    relative_l2: float | None = None
    """None if nothing was compared, a shape is wrong, or only the candidate has values other than zero."""
    cosine: float | None = None
    """For embeddings: the lowest cosine similarity of any vector along the last axis."""
    wrong_shape: bool = False
    follows_rows: bool = False
    """Only the rows of matched detections were compared, and indices count those."""
    max_abs: float | None = None
    differing: int | None = None
    """For integer and boolean outputs: elements that are not equal."""
    worst: tuple[Element, ...] = ()
    """The largest error first, relative to the size of the values around it."""
    top1: float | None = None
    """For classifiers: the share of rows with the same best class."""
    top5: float | None = None
    """The share of rows whose best class in the reference is among the candidate's five best."""


@dataclass(frozen=True)
class Concern:
    """A reason for a verdict other than match."""

    verdict: OutputVerdict
    finding: str
    """A verb phrase that "in <output>" can follow."""
    reason: str


@dataclass
class Measurement:
    """The figures of one pair. Sums leave out elements that are not finite on both sides."""

    compared: int = 0
    error_squares: float = 0.0
    reference_squares: float = 0.0
    candidate_squares: float = 0.0
    reference_peak: float = 0.0
    max_abs: float = 0.0
    nan: int = 0
    inf: int = 0
    lost_inf: int = 0
    """Infinities of the reference that the candidate does not have."""
    lost_nan: int = 0
    shared_nan: int = 0
    """With `nan`, this makes up all of the candidate's NaN. Likewise `shared_inf`."""
    shared_inf: int = 0
    wrong_shape: bool = False
    differing: int | None = None
    worst: list[tuple[float, Element]] = field(default_factory=list)
    """The elements with the highest error scores so far, each after its score."""
    concerns: list[Concern] = field(default_factory=list)

    def find_worst(self, scores: Array, window: Window, sample: int, reference: Array, candidate: Array) -> None:
        """Keep the worst elements of one window. This overwrites `scores`. The values come from the whole tensors."""
        for _ in range(WORST_COUNT):
            place = np.unravel_index(scores.argmax(), scores.shape)
            score = float(scores[place])
            if score <= (self.worst[-1][0] if len(self.worst) == WORST_COUNT else 0):
                return
            index = tuple(int(offset) + cut.start for offset, cut in zip(place, window))[: reference.ndim]
            ours, theirs = reference[index].item(), candidate[index].item()
            self.add_worst(score, Element(sample=sample, index=index, reference=ours + 0, candidate=theirs + 0))
            scores[place] = 0

    def add_worst(self, score: float, element: Element) -> None:
        """Keep an element if it is among the worst."""
        self.worst = sorted([*self.worst, (score, element)], key=lambda entry: -entry[0])[:WORST_COUNT]


def element_text(element: Element) -> str:
    """Say where an element is and what it holds."""
    place = f"The element at {list(element.index)}" if element.index else "The value"
    ours, theirs = (f"{v:.6g}" if isinstance(v, float) else v for v in (element.reference, element.candidate))
    return f"{place} is {theirs} where the reference has {ours}."
