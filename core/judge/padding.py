"""The positions that an attention mask hides. Runtimes put anything there, and no program reads it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from core.tensors.chunks import Array


@dataclass(frozen=True)
class Padding:
    mask: str
    """The input's name."""
    outputs: tuple[str, ...]
    """Those whose axis 1 may count the tokens."""
    spans: tuple[tuple[tuple[int, int, int], ...], ...]
    """For each row of each sample: where its tokens start and stop, and the mask's length."""

    def removed_from(self, array: Array, samples: Sequence[int]) -> Array:
        """Cut off what is padding in every row, and zero the rest of it, so that the tokens keep their places."""
        spans = [span for sample in samples for span in self.spans[sample]]
        if not spans or array.shape[:2] != (len(spans), spans[0][2]):
            return array
        array = array[:, : max(stop for _, stop, _ in spans)]
        if any(start or stop < array.shape[1] for start, stop, _ in spans):
            array = np.array(array)
            for row, (start, stop, _) in zip(array, spans):
                row[:start] = row[stop:] = 0
        return array
