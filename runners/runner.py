"""A runner: one pinned runtime with a permanent id."""

import re

from runners.job import Product
from runners.records import Record

PRODUCT_NAMES: dict[Product, str] = {"tensorrt": "TensorRT", "rtx": "TensorRT-RTX", "ort": "ONNX Runtime"}


def release_of(version: str | None) -> tuple[int, ...]:
    """Return a version's first four numbers: 10.14.1.48.post1 gives (10, 14, 1, 48)."""
    numbers = re.match(r"\d+(\.\d+){0,3}", version or "")
    return tuple(map(int, numbers.group().split("."))) if numbers else ()


class Runner(Record):
    """Enough to plan a cell and to name it, whether or not the runner is installed."""

    id: str
    product: Product
    version: str | None = None
    """The pin. For the user's own interpreter or image, what it reported, and None until it has been checked."""
    cuda: int | None = None
    """The CUDA major that the build is for."""
    label: str
    """As pages and sentences name it: TensorRT 10.14, TensorRT-RTX 1.7 (CUDA 12)."""

    @property
    def release(self) -> tuple[int, ...]:
        return release_of(self.version)

    @property
    def is_tensorrt_8(self) -> bool:
        return self.product == "tensorrt" and self.release[:1] == (8,)

    @property
    def uses_gpu(self) -> bool:
        """Whether it builds an engine and runs it on a GPU. ONNX Runtime runs the graph itself, on the CPU."""
        return self.product != "ort"
