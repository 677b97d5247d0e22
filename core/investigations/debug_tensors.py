"""What an engine's debug tensors hold, according to its list of layers.

Their names say nothing reliable: TensorRT's compiler often names a tensor after the layer that reads it.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from core.engines.layers import ONNX_NODE, read_entries
from core.tensors.chunks import Array
from runners.records import Record


class Written(Record):
    """One output of one layer."""

    name: str
    nodes: tuple[str, ...]
    """The ONNX nodes that were fused into that layer."""
    shape: tuple[int, ...]
    stride_order: tuple[int, ...]
    """The rank of each axis's stride, where 0 is the smallest. Empty if the release does not say."""

    def readings(self, recorded: Array) -> list[Array]:
        """Return the ways in which the recorded memory may be meant. Only its values can show which one is right."""
        shape = self.shape if min(self.shape, default=0) > 0 else recorded.shape
        if math.prod(shape) != recorded.size or len(shape) != len(self.stride_order):
            return [recorded]
        outermost_first = np.argsort(self.stride_order)[::-1]
        as_stored = recorded.reshape([shape[axis] for axis in outermost_first])
        return [as_stored.transpose(np.argsort(outermost_first)), recorded]


def read_written(layers: Path) -> dict[str, Written]:
    """Return the outputs of the layers that compute ONNX nodes, by name. Raises Refused."""
    return {written.name: written for outputs in read_entries(layers, _outputs) for written in outputs}


def _outputs(entry: str | dict[str, Any]) -> list[Written]:
    if isinstance(entry, str) or not (nodes := ONNX_NODE.findall(entry.get("Metadata", ""))):
        return []
    return [
        Written(name=out["Name"], nodes=nodes, shape=out["Dimensions"], stride_order=out.get("StrideOrder", ()))
        for out in entry.get("Outputs", ())
    ]
