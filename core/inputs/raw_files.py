"""Read headerless tensors, as ndarray.tofile writes them and as trtexec takes and dumps them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from core.errors import Refused
from core.inputs.arrays import Array, check_shape, exact_dtype, names_text, plain_dtype
from core.inputs.sizes import check_memory
from core.models.info import TensorInfo
from core.user_files import open_file
from core.wording import shape_text
from runners.job import Shape

_PACKED = ("int4", "uint4", "float4_e2m1fn")
"""Two values to a byte, the first in the low half."""
_TWICE_AS_WIDE = {"float32": "float64", "float16": "float32", "bfloat16": "float32", "int32": "int64"}
_DUMPED_TYPES = {
    **{name: name for name in ("bool", "int4", "int8", "uint8", "int32", "int64")},
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
}
_DUMP_NAME = re.compile(
    rf"(?P<name>.+)\.(?P<side>input|output)\.(?P<sizes>[-\d.]*)\.(?P<type>{'|'.join(_DUMPED_TYPES)})\.raw"
)


def dumped_side(path: Path) -> str | None:
    """Return "input" or "output" for a file of trtexec --dumpRawBindingsToFile, and otherwise None."""
    parts = _DUMP_NAME.fullmatch(path.name)
    return parts["side"] if parts else None


def read_dump(path: Path, tensors: Sequence[TensorInfo]) -> tuple[str, Array]:
    """Read NAME.output.1.4.32.32.fp32.raw as its name says. trtexec writes _ for signs such as / in a name."""
    parts = _DUMP_NAME.fullmatch(path.name)
    assert parts
    if "-" in parts["sizes"]:
        raise Refused(f"{path.name} does not give the real size of its tensor. Use trtexec --exportOutput instead.")
    names = [info.name for info in tensors if parts["name"] in (info.name, re.sub(r"[^\w.,-]", "_", info.name))]
    if len(names) > 1:
        raise Refused(f"{path.name} could be for any of {names_text(names)}. Use trtexec --exportOutput instead.")
    name, shape = names[0] if names else parts["name"], tuple(map(int, re.findall(r"\d+", parts["sizes"])))
    info = TensorInfo(name=name, dtype=_DUMPED_TYPES[parts["type"]], shape=shape)
    if len(shape) > 32:
        raise Refused(f"{path.name} has {len(shape)} axes, past the limit of 32.")
    if path.is_file() and (size := path.stat().st_size) != _bytes_for(shape, info):
        raise Refused(f"{path.name} has {size:,} bytes, but its name calls for {_bytes_for(shape, info):,}.")
    if 0 in shape and path.is_file():
        return name, np.empty(shape, plain_dtype(info.dtype))
    return name, read_raw(path, info, shape)


def read_raw(path: Path, info: TensorInfo, hint: Shape | None) -> Array:
    """Read bytes in the input's own type. The shape is the model's, else the hint, else what the size allows."""
    with open_file(path) as file:
        size_bytes = path.stat().st_size
        hint = None if info.is_shape_tensor else hint
        if hint is not None:
            check_shape("The shape flag", hint, info)
        shape = hint if hint is not None else _shape_from_size(size_bytes, info, path.name)
        check_memory(path.name, shape, plain_dtype(info.dtype).itemsize)
        if size_bytes != _bytes_for(shape, info):
            raise Refused(_wrong_size(path.name, size_bytes, shape, info))
        data = np.fromfile(file, np.uint8)
    if info.dtype == "float32" and hint is None and shape != info.shape and _looks_like_float64(data):
        raise Refused(
            f"{path.name} looks like float64, but the input {info.name} is float32. Save it with "
            f"astype(numpy.float32). If it is float32 already, say so with --shapes={info.name}:{shape_text(shape)}."
        )
    if info.dtype in _PACKED:
        data = np.stack([data & 15, data >> 4], axis=1).ravel()[: math.prod(shape)]
    return data.view(exact_dtype(info.dtype)).astype(plain_dtype(info.dtype), copy=False).reshape(shape)


def _bytes_for(shape: Shape, info: TensorInfo) -> int:
    count = math.prod(shape)
    return (count + 1) // 2 if info.dtype in _PACKED else count * exact_dtype(info.dtype).itemsize


def _shape_from_size(size_bytes: int, info: TensorInfo, name: str) -> Shape:
    free_count = sum(not isinstance(size, int) for size in info.shape or ())
    if info.shape is None or free_count > 1:
        declared = "of unknown rank" if info.shape is None else shape_text(info.shape)
        raise Refused(
            f"{name} is raw bytes with no shape, and the input {info.name} is {declared}. "
            f"Give the shape with --shapes={info.name}:..., or save the tensor as .npy."
        )
    step_bytes = _bytes_for(tuple(size if isinstance(size, int) else 1 for size in info.shape), info)
    free_size = max(1, round(size_bytes / max(step_bytes, 1)))
    return tuple(size if isinstance(size, int) else free_size for size in info.shape)


def _wrong_size(name: str, size_bytes: int, shape: Shape, info: TensorInfo) -> str:
    expected = _bytes_for(shape, info)
    facts = f"{name} has {size_bytes:,} bytes, but the input {info.name} ({shape_text(shape)} {info.dtype}) takes"
    if size_bytes == 2 * expected:
        wider = _TWICE_AS_WIDE.get(info.dtype, "a wider type")
        return (
            f"{facts} {expected:,}. That is exactly double, so it was probably saved as {wider}; trtexec accepts such "
            f"a file and reads nonsense. Save it as {info.dtype}."
        )
    return f"{facts} {expected:,}. Check the shape and the type that it was saved with."


def _looks_like_float64(data: Array) -> bool:
    """With a free dimension, the size cannot tell float64 from twice as many float32, but the bits can.

    Read as float32, the low half of a float64 is noise of any magnitude, or nearly empty if it was once a float32.
    """
    if data.size % 8:
        return False
    sample = data.view(np.float64)[:: 1 + data.size // (1 << 16)].copy()
    low_halves = sample.view(np.uint32)[::2]
    is_noise = np.mean((low_halves >> 23) & 0xFF > 200) > 0.05
    is_empty = not (low_halves & 0x1FFF_FFFF).any()
    return bool((is_noise or is_empty) and sample.any() and (np.abs(sample) < 1e12).all())
