"""Show where an image-like output differs."""

import numpy as np

from core.tensors.chunks import Array, windows
from core.tensors.integers import is_discrete

MAX_SIDE = 256
MIN_SIDE = 8
_MAX_CHANNELS_LAST = 4
_MAX_ASPECT = 16


@np.errstate(all="ignore")
def error_map(reference: Array, candidate: Array) -> Array | None:
    """Return the largest absolute error by (row, column), pooled to at most MAX_SIDE a side, or None.

    Integer labels give 1 where they differ. A place where only one side is NaN or infinite gives infinity.
    """
    axes = _picture_axes(reference.shape)
    if axes is None or reference.shape != candidate.shape:
        return None
    steps = [-(-reference.shape[axis] // MAX_SIDE) for axis in axes]
    pooled = np.zeros([-(-reference.shape[axis] // step) for axis, step in zip(axes, steps, strict=True)], np.float32)
    others = tuple(axis for axis in range(reference.ndim) if axis not in axes)
    are_labels = is_discrete(reference)
    for window in windows(reference.shape):
        errors = _errors(reference[window], candidate[window], are_labels).max(axis=others)
        cells = []
        for along, (axis, step) in enumerate(zip(axes, steps, strict=True)):
            cell_of = np.arange(window[axis].start, window[axis].stop) // step
            errors = np.maximum.reduceat(errors, np.unique(cell_of, return_index=True)[1], axis=along)
            cells.append(slice(cell_of[0], cell_of[-1] + 1))
        region = pooled[tuple(cells)]
        np.maximum(region, errors, out=region)
    return pooled


def _picture_axes(shape: tuple[int, ...]) -> tuple[int, int] | None:
    rank = len(shape)
    if rank < 2 or 0 in shape:
        return None
    row = rank - 3 if rank > 2 and shape[-1] <= _MAX_CHANNELS_LAST else rank - 2
    short, long = sorted(shape[row : row + 2])
    return (row, row + 1) if short >= MIN_SIDE and long <= _MAX_ASPECT * short else None


def _errors(expected: Array, actual: Array, are_labels: bool) -> Array:
    dtype = np.result_type(expected.dtype, actual.dtype, np.float32)
    errors: Array = (
        (expected != actual).astype(dtype) if are_labels else np.abs(np.subtract(expected, actual, dtype=dtype))
    )
    if (unclear := np.isnan(errors)).any():
        is_same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        errors[unclear] = np.where(is_same[unclear], 0, np.inf)
    return errors
