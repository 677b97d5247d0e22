"""Count NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import numpy as np

from core.tensors.chunks import Array, Window, windows

MAX_COLUMNS = 32


@dataclass(frozen=True)
class NonFinite:
    """What one tensor holds besides numbers."""

    nan: int = 0
    inf: int = 0
    columns: tuple[int, ...] = ()
    """Both kinds together, for each index of the last axis. Empty if there are none, or that axis is long."""
    first: str = ""
    """Where the first NaN is, or else the first infinity: [0, 7, 4]."""


def nonfinite(array: Array) -> NonFinite:
    """Count in chunks, so that a mapped file of any size will do."""
    if array.dtype.kind in "biu":
        return NonFinite()
    array = np.atleast_1d(array)
    nan = total = 0
    columns = np.zeros(array.shape[-1] if array.ndim > 1 and array.shape[-1] <= MAX_COLUMNS else 0, np.int64)
    for window in windows(array.shape):
        bad = ~np.isfinite(array[window])
        if bad.any():
            total += int(np.count_nonzero(bad))
            nan += int(np.count_nonzero(np.isnan(array[window])))
            if columns.size:
                columns += bad.reshape(-1, columns.size).sum(axis=0)
    if not total:
        return NonFinite()
    first = first_place(array.shape, lambda window: (np.isnan if nan else np.isinf)(array[window]))
    return NonFinite(nan=nan, inf=total - nan, columns=tuple(columns.tolist()), first=str(list(first or ())))


def first_place(shape: tuple[int, ...], marks: Callable[[Window], Array]) -> tuple[int, ...] | None:
    """Find the first element that is marked, in a shape of rank 1 or more."""
    for window in windows(shape):
        if (marked := marks(window)).any():
            place = np.unravel_index(marked.argmax(), marked.shape)
            return tuple(int(offset) + cut.start for offset, cut in zip(place, window))
    return None
