"""A picture's tensor, kept as 8-bit pixels and a table. That takes a quarter of the space of float32."""

import hashlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runners.worker import look_up


class Pixels(NamedTuple):
    pixels: NDArray[np.uint8]
    """They have the tensor's shape."""
    levels: NDArray[Any]
    """The tensor's value for each channel and each of the 256 levels. It has the tensor's axes, and then the levels."""

    def tensor(self) -> NDArray[Any]:
        return look_up(self.pixels, self.levels)

    def save(self, path: Path, sha: str) -> None:
        """Write two .npy arrays in a row, and a checksum that ties them to `sha`, the hash of the tensor's file."""
        seal = hashlib.sha256(sha.encode())
        with path.open("wb") as file:

            def write(data: bytes) -> None:
                seal.update(data)
                file.write(data)

            for array in self:
                np.save(SimpleNamespace(write=write), array)
            file.write(seal.digest())


def is_sealed(path: Path) -> bool:
    """Whether a file of pixels is as it was written, and still has its name."""
    contents, seal = memoryview(path.read_bytes()), hashlib.sha256(path.stem.encode())
    seal.update(contents[: -seal.digest_size])
    return contents[-seal.digest_size :] == seal.digest()
