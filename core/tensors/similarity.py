"""Cosine similarity, for outputs that look like embeddings."""

from __future__ import annotations

import numpy as np

from core.tensors.chunks import Array, windows

MIN_WIDTH, MAX_WIDTH = 32, 8192


def lowest_cosine(reference: Array, candidate: Array) -> float | None:
    """Compare the vectors along the last axis. Those that are not finite, or zero in the reference, are left out."""
    if reference.dtype.kind != "f" or not 1 <= reference.ndim <= 3 or not MIN_WIDTH <= reference.shape[-1] <= MAX_WIDTH:
        return None
    lowest = np.inf
    for window in windows(reference.shape):
        ours, theirs = (np.asarray(side[window], np.float64) for side in (reference, candidate))
        dot, our_squares, their_squares = (
            np.einsum("...i,...i", *factors) for factors in ((ours, theirs), (ours, ours), (theirs, theirs))
        )
        cosines = np.where(their_squares == 0, 0, dot / np.sqrt(our_squares) / np.sqrt(their_squares))
        lowest = min(lowest, np.where((our_squares > 0) & np.isfinite(cosines), cosines, np.inf).min())
    return None if lowest == np.inf else float(np.clip(lowest, -1, 1))
