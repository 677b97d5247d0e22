"""Walk tensors of any size in pieces that fit the processor's cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Tuple

import numpy as np

Array = np.ndarray
Window = Tuple[slice, ...]

CHUNK_ELEMENTS = 1 << 17


def windows(shape: tuple[int, ...]) -> Iterator[Window]:
    """Cover a shape of rank 1 or more, in C order, with boxes of at most CHUNK_ELEMENTS."""
    if 0 in shape:
        return iter(())
    steps = [max(1, CHUNK_ELEMENTS // math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    cuts = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)] for size, step in zip(shape, steps)
    ]
    return itertools.product(*cuts)
