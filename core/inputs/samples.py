"""Values for the inputs that the user did not supply."""

import re
import zlib

import numpy as np

from core.errors import Refused
from core.inputs.arrays import (
    Array,
    check_shape,
    fits_shape,
    integer_range,
    is_integer,
    plain_dtype,
    rounded_to,
)
from core.inputs.recipes import Recipe
from core.inputs.sizes import check_memory
from core.models.info import TensorInfo
from runners.job import Shape

DEFAULT_SIZE = 64
"""For a free dimension other than the batch: small, and a multiple of the usual strides."""


def companion(info: TensorInfo, recipe: Recipe) -> Array | None:
    """Make a well-known input that goes with one picture, such that boxes come out in network pixels."""
    name = re.sub(r":\d+$", "", info.name.lower())
    width, height = recipe.width, recipe.height
    if name == "pixel_mask":
        return _mask(info, recipe)
    if name in ("orig_target_sizes", "orig_target_size", "orig_size", "orig_sizes"):
        values = [width, height]
    elif name in ("im_shape", "image_shape", "img_shape", "target_sizes"):
        values = [height, width]
    elif name == "im_info":
        values = [height, width, 1]
    elif name == "scale_factor":
        values = [1, 1]
    else:
        return None
    row = rounded_to(np.array(values), info.dtype)
    one_picture = info.replace(shape=(1, *info.shape[1:])) if info.shape and len(info.shape) == 2 else info
    return next((array for array in (row[np.newaxis], row) if fits_shape(array.shape, one_picture)), None)


def _mask(info: TensorInfo, recipe: Recipe) -> Array | None:
    declared = info.shape or (None, None, None)
    if len(declared) < 3:
        return None
    usual = (*[1] * (len(declared) - 3), recipe.height, recipe.width)
    shape = (1, *(size if isinstance(size, int) else fill for size, fill in zip(declared[1:], usual, strict=True)))
    check_memory(f"The input {info.name}", shape, plain_dtype(info.dtype).itemsize)
    return np.ones(shape, plain_dtype(info.dtype))


def input_shape(info: TensorInfo, hint: Shape | None) -> Shape:
    """Choose free dimensions: from the hint, else 1 for the batch, 3 for a picture's channels and DEFAULT_SIZE."""
    # A shape flag gives a shape tensor's values, not its shape.
    if hint is not None and not info.is_shape_tensor:
        check_shape("The shape flag", hint, info)
        return tuple(hint)
    if info.shape is None:
        raise Refused(f"The model gives no shape for its input {info.name}. Give one with --shapes={info.name}:...")
    return tuple(_default_size(size, axis, len(info.shape)) for axis, size in enumerate(info.shape))


def _default_size(declared: int | str | None, axis: int, rank: int) -> int:
    if isinstance(declared, int):
        return declared
    name = (declared or "").lower()
    if axis == 0 or "batch" in name:
        return 1
    return 3 if rank == 4 and "channel" in name else DEFAULT_SIZE


def shape_tensor(info: TensorInfo, hint: Shape) -> Array:
    """Make a shape-tensor input from its shape flag, whose numbers are its values."""
    values = np.array(hint, plain_dtype(info.dtype))
    values = values.reshape(()) if info.shape == () and values.size == 1 else values
    check_shape("The list of values in the shape flag", values.shape, info)
    return values


def synthetic(info: TensorInfo, shape: Shape, seed: int) -> Array:
    """Make repeatable values: unit normal floats, and integers small enough to be valid indices."""
    check_memory(f"The input {info.name}", shape, max(plain_dtype(info.dtype).itemsize, 4))
    generator = np.random.default_rng([seed % 2**64, zlib.crc32(info.name.encode())])
    if not is_integer(info.dtype):
        values = generator.standard_normal(shape, np.float32)
        # E8M0 is a bare exponent, with no sign.
        return rounded_to(np.asarray(np.abs(values) if "e8m0" in info.dtype else values), info.dtype)
    least, greatest = _valid_integers(info)
    return np.asarray(generator.integers(least, greatest, shape, plain_dtype(info.dtype), endpoint=True))


def _valid_integers(info: TensorInfo) -> tuple[int, int]:
    name = info.name.lower()
    least, greatest = integer_range(info.dtype)
    # A mask of zeros can leave a softmax nothing to attend to, and a length of zero nothing to compute.
    if info.is_shape_tensor or re.search(r"mask|len(gth)?s?$", name):
        return 1, 1
    if greatest <= 255:
        return least, greatest
    # A speech model can pick its branch by the rate, and the usual branch is the one to test.
    if re.fullmatch(r"sr|sampl(e|ing)_?rate", name):
        return 16_000, 16_000
    if re.search(r"size|shape", name):
        return DEFAULT_SIZE, DEFAULT_SIZE
    # Vocabularies are large, but any other table may have only two rows.
    return (0, 19) if re.search(r"input_ids|^tokens?$", name) else (0, 1)
