"""Take models apart, for the searches that locate a fault and reduce a model to it."""

from collections.abc import Iterable
from pathlib import Path

from core.child import in_child
from core.models.info import ModelInfo
from core.models.ranges import Sample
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
    """False if ONNX Runtime could not run all that comes before the part, so that seeded values stood in."""


class Renaming(Record):
    """Each map goes from the original name to the neutral one."""

    tensors: dict[str, str]
    nodes: dict[str, str]
    dimensions: dict[str, str]


def outline(path: Path) -> list[NodeInfo]:
    """List the nodes in an order in which they can run."""
    nodes: list[NodeInfo] = in_child("core.models.graph.slicing:outline", path, doing="Listing the model's nodes")
    return nodes


def expose(path: Path, tensors: Iterable[str], out: Path) -> None:
    """Write the model with these tensors as further outputs."""
    in_child("core.models.graph.slicing:expose", path, list(tensors), out, doing="Adding outputs to the model")


def cut(path: Path, node_indices: Iterable[int], sample: Sample, out_folder: Path, keep_dynamic: bool = False) -> Cut:
    """Keep only these nodes of the outline, and the constants that they need.

    Tensors that enter the part become its inputs, with the values that they have on `sample`; those that hold shapes
    become constants. Tensors that leave it become its outputs. Shapes are fixed at the sample's, unless
    `keep_dynamic` asks to leave free the dimensions that are named in the model's inputs.
    """
    arguments = path, sorted(set(node_indices)), dict(sample), out_folder, keep_dynamic
    part: Cut = in_child("core.models.graph.slicing:cut", *arguments, doing="Cutting the model")
    return part


def anonymise(path: Path, out: Path, seed: int = 0) -> Renaming:
    """Write the model with random weights of like scale, neutral names, and no doc strings or metadata.

    The structure stays: operators and their attributes, shapes, indices, masks and single numbers.
    """
    renaming: Renaming = in_child(
        "core.models.graph.anonymity:anonymise", path, out, seed, doing="Anonymising the model"
    )
    return renaming
