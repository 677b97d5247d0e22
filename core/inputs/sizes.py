"""The memory limit for a user's tensors. Bundles carry this module."""

from __future__ import annotations

import math
from collections.abc import Sequence

from core.errors import Refused
from core.wording import shape_text, size_text

MAX_TENSOR_BYTES = 2 << 30
"""For one tensor, and for all the tensors of one file together."""


def check_memory(what: str, shape: Sequence[int], item_bytes: int) -> None:
    """Refuse a shape that is too large, before any memory is allocated."""
    if any(size < 0 for size in shape):
        raise Refused(f"{what} has the shape {shape_text(shape)}, but sizes cannot be negative.")
    # An empty tensor with a huge axis needs no memory, but NumPy cannot describe it.
    needed = math.prod(max(size, 1) for size in shape) * item_bytes
    if needed > MAX_TENSOR_BYTES:
        raise Refused(
            f"{what} has the shape {shape_text(shape)} and would need {size_text(needed)}, past the limit of "
            f"{size_text(MAX_TENSOR_BYTES)}. Use a smaller shape or batch."
        )
