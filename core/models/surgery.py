"""The results of taking a model apart, for the searches that locate a fault and reduce a model."""

from pathlib import Path

from core.models.info import ModelInfo
from runners.records import Record


class NodeInfo(Record):
    """One node of the main graph, with functions inlined."""

    index: int
    name: str
    """Unique. A node without a name is called after its operator and first output."""
    op_type: str
    inputs: tuple[str, ...]
    """The tensors that it reads, with those that its subgraphs capture."""
    outputs: tuple[str, ...]
    floats: tuple[str, ...] = ()
    """The outputs that hold floating-point values computed from the inputs' data, and so can show an error."""
    constant: bool
    """Whether it depends on weights alone."""
    depth: int
    """The number of nodes on the longest path from an input, this one included. 0 for a constant node."""


class Cut(Record):
    """A part of a model, and what to feed it."""

    model: Path
    info: ModelInfo
    """Worked out along with the cut, since a search cuts often and each child process takes a while to start."""
    inputs: dict[str, Path]
    real_values: bool = True
    """False if ONNX Runtime could not run all that comes before the part, so that seeded random values were used."""


class Renaming(Record):
    """Each map goes from the original name to the neutral one."""

    tensors: dict[str, str]
    nodes: dict[str, str]
    dimensions: dict[str, str]
