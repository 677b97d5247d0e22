"""Read .npy and .npz data, and check each header before using it."""

import math
import tokenize
from pathlib import Path
from typing import IO

import numpy as np

from core.errors import Refused
from core.inputs.archives import open_zip
from core.inputs.arrays import Array
from core.inputs.sizes import MAX_TENSOR_BYTES, check_memory
from core.user_files import first_bytes, open_file
from core.wording import shape_text

_MAX_HEADER_BYTES = 10_000
_BLOCK_BYTES = 16 << 20


def is_npy(path: Path) -> bool:
    """Check the content, whatever the file is called."""
    return first_bytes(path).startswith(np.lib.format.MAGIC_PREFIX)


def refuse_pickles(path: Path) -> None:
    """Refuse a file whose name shows that it is a pickle, and say what to do instead."""
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle"):
        raise Refused(
            f"{path.name} is a PyTorch or pickle file, which can run code when loaded. "
            "Save each tensor with numpy.save(file, tensor.cpu().numpy())."
        )


def read_npy(path: Path) -> Array:
    """Read one array."""
    with open_file(path) as file:
        return read_array(file, path.name)


def read_npz(path: Path) -> dict[str, Array]:
    """Read arrays by name."""
    arrays = {}
    with open_zip(path, MAX_TENSOR_BYTES) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[name] = read_array(file, f"{path.name}: {name}")
    return arrays


def read_array(file: IO[bytes], what: str) -> Array:
    """Read the .npy data at a stream's start, in this machine's byte order."""
    try:
        version = np.lib.format.read_magic(file)
        # NumPy reads a header whole before it looks at its length.
        length_field = file.read(2 if version == (1, 0) else 4)
        if int.from_bytes(length_field, "little") > _MAX_HEADER_BYTES:
            raise ValueError(f"its header is past the limit of {_MAX_HEADER_BYTES:,} bytes")
        file.seek(np.lib.format.MAGIC_LEN)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise Refused(f"{what} is not NumPy data ({str(error)[:120]}). Save it with numpy.save or savez.") from error
    if dtype.hasobject:
        raise Refused(
            f"{what} holds pickled Python objects, which can run code when loaded. "
            "Save plain arrays with numpy.save, or several by name with numpy.savez."
        )
    if dtype.kind not in "biuf":
        raise Refused(f"{what} holds values of type {dtype}, but real numbers were expected. Save it as float32.")
    if len(shape) > 32:
        raise Refused(f"{what} has {len(shape)} axes, past the limit of 32.")
    check_memory(what, shape, dtype.itemsize)
    data, size = bytearray(), math.prod(shape) * dtype.itemsize
    while len(data) < size and (block := file.read(min(_BLOCK_BYTES, size - len(data)))):
        data += block
    if len(data) < size:
        raise Refused(
            f"{what} is cut short: {shape_text(shape)} {dtype.name} needs {size:,} bytes, and {len(data):,} are there. "
            "Save or copy it again."
        )
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
    return array.astype(dtype.newbyteorder("="), order="C", copy=False)
