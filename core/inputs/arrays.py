"""The element types and shapes of a user's tensors."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from core.errors import Refused
from core.models.info import TensorInfo
from core.wording import shape_text

Array = NDArray[Any]


def exact_dtype(name: str) -> np.dtype[Any]:
    """Look up the type that a model declares, in ml_dtypes or NumPy."""
    return np.dtype(getattr(ml_dtypes, name, name))


def is_narrow(name: str) -> bool:
    """Is this a type that NumPy lacks, such as bfloat16 or int4?"""
    return name.startswith(("bfloat", "float8_", "float6_", "float4_")) or name in ("int4", "uint4", "int2", "uint2")


def is_integer(name: str) -> bool:
    """Does this type hold whole numbers only? Booleans count."""
    return "int" in name or name == "bool"


def plain_dtype(name: str) -> np.dtype[Any]:
    """Return the NumPy type that holds values of the named type."""
    if is_narrow(name):
        return np.dtype(np.int8 if is_integer(name) else np.float32)
    return np.dtype(name)


def integer_range(name: str) -> tuple[int, int]:
    """Return an integer type's least and greatest value."""
    if name == "bool":
        return 0, 1
    limits = ml_dtypes.iinfo(exact_dtype(name))  # type: ignore[no-untyped-call]
    return int(limits.min), int(limits.max)


def rounded_to(array: Array, dtype: str) -> Array:
    """Round to the named type, and hold the result in a plain, C-ordered NumPy array."""
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(exact_dtype(dtype), copy=False).astype(plain_dtype(dtype), order="C", copy=False)


def fits_integers(array: Array, dtype: str) -> bool:
    """Can the named integer type hold every value exactly?"""
    if array.size == 0:
        return True
    least, greatest = integer_range(dtype)
    # As Python numbers, the ends compare exactly.
    in_range = least <= array.min().item() and array.max().item() <= greatest
    return bool(in_range and (array.dtype.kind != "f" or (array == np.rint(array)).all()))


def fits_shape(shape: Sequence[int], info: TensorInfo) -> bool:
    """Does a shape have the declared rank and every fixed size?"""
    if info.shape is None:
        return True
    return len(shape) == len(info.shape) and all(
        size == declared for size, declared in zip(shape, info.shape, strict=True) if isinstance(declared, int)
    )


def check_shape(what: str, shape: Sequence[int], info: TensorInfo) -> None:
    """Refuse a shape that the input cannot take."""
    if not fits_shape(shape, info):
        raise Refused(
            f"{what} has the shape {shape_text(shape)}, but the model's input {info.name} takes "
            f"{shape_text(info.shape or ())}. Check the sizes and the order of the axes."
        )


def names_text(names: Sequence[str]) -> str:
    """List tensor names for a message."""
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(name[:100] for name in names[:12]) + more or "none"
