"""What a model declares about itself."""

from typing import Literal

from runners.records import Record

Precision = Literal["fp32", "tf32", "fp16", "bf16", "quantized"]
"""The coarsest arithmetic that went into a result, finest first."""


class TensorInfo(Record):
    """One input or output of a graph."""

    name: str
    dtype: str
    """NumPy's or ml_dtypes' name: float32, int64, bfloat16."""
    shape: tuple[int | str | None, ...] | None
    """A free dimension is its symbolic name or None. The whole shape is None where even the rank is unknown."""
    is_shape_tensor: bool = False
    """An input whose values, not only its shape, decide shapes inside the graph."""
    is_float_size: bool = False
    """A floating-point input whose values decide shapes. TensorRT cannot take one."""


class ModelInfo(Record):
    """The facts that planning and judging need, so that neither has to open the model."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    opset: int | None = None
    ir_version: int | None = None
    producer: str = ""
    metadata: dict[str, str] = {}
    operators: dict[str, int] = {}
    """Node count by type, subgraphs included. Other domains are spelled domain::type."""
    precision: Precision = "fp32"
    """The coarsest type that the graph itself computes in; never tf32."""
    external_files: tuple[str, ...] = ()
    """Weight files, relative to the model's folder."""
    paths_in_docs: tuple[str, ...] = ()
    """A few of the file-system paths that doc strings and metadata hold."""

    @property
    def node_count(self) -> int:
        return sum(self.operators.values())
