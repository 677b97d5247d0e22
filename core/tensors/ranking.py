"""Top-k agreement, for outputs that look like a classifier's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from core.tensors.chunks import Array

MAX_ROWS = 256
MAX_CLASSES = 32_768


@dataclass
class Agreement:
    """Counts of rows, over all pairs."""

    rows: int = 0
    top1: int = 0
    top5: int = 0
    classes: int = 0

    def add(self, reference: Array, candidate: Array) -> None:
        """Count a pair if it is floats of the shape (classes), (batch, classes) or (batch, classes, 1, 1)."""
        shape = reference.shape[:2] if reference.shape[2:] == (1, 1) else reference.shape
        if reference.dtype.kind != "f" or len(shape) not in (1, 2) or not 2 <= shape[-1] <= MAX_CLASSES:
            return
        if reference.size > MAX_ROWS * shape[-1]:
            return
        self.classes = shape[-1]
        for expected, actual in zip(reference.reshape(-1, shape[-1]), candidate.reshape(-1, shape[-1])):
            if np.isnan(expected).any():
                continue
            self.rows += 1
            if not np.isnan(actual).any():
                best = int(expected.argmax())
                # Ties go to the lower index, as in argmax, so a row of zeros does not agree with everything.
                ahead = np.count_nonzero(actual > actual[best]) + np.count_nonzero(actual[:best] == actual[best])
                self.top1 += int(ahead == 0)
                self.top5 += int(ahead < 5)

    def shares(self) -> tuple[float | None, float | None]:
        """Return top-1 and top-5 agreement, where they mean something."""
        if not self.rows:
            return None, None
        return self.top1 / self.rows, self.top5 / self.rows if self.classes > 5 else None
