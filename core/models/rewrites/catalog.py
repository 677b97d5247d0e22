"""The table of rewrites, and how to apply one.

To add a rewrite, add a row here and a module beside this one. Its `apply(model)` returns the changed onnx-ir model,
or None if it has nothing to change. It keeps the names of the tensors that remain.
"""

from collections.abc import Sequence
from pathlib import Path

from core.child import in_child
from core.errors import Refused
from core.models.ranges import Sample
from runners.records import Record


class Rewrite(Record):
    """One way to say the same thing in other nodes."""

    name: str
    title: str
    catch: str
    """What it costs, to be shown with a workaround."""
    module: str
    takes_tensor: bool = False
    """Whether it is applied as "name:tensor"."""


class RewriteCheck(Record):
    """What ONNX Runtime says of a rewritten model beside its original."""

    equivalent: bool
    relative_l2: float | None
    """The worst over all outputs and samples. None if there was nothing to measure."""
    reason: str


REWRITES = (
    Rewrite(
        name="attention-spelled-out",
        title="Attention spelled out as MatMul, Softmax, MatMul",
        catch="Unless TensorRT fuses it again, it is slower, and its memory grows with the sequence length squared.",
        module="attention",
    ),
    Rewrite(
        name="gridsample-opset18",
        title="GridSample at opset 18",
        catch="The whole model moves to opset 18. Exporting it at that opset does the same.",
        module="gridsample_opset",
    ),
    Rewrite(
        name="gridsample-as-gathers",
        title="GridSample as gathers",
        catch="Four gathers and their index arithmetic replace one kernel, which is slower and takes more memory.",
        module="gridsample_gathers",
    ),
    Rewrite(
        name="layernorm-fused",
        title="LayerNorm fused into one node",
        catch="The model needs opset 17 or later, and is raised to it if it is older.",
        module="layernorm",
    ),
    Rewrite(
        name="extra-output",
        title="A fusion broken by an extra output",
        catch="The application must allocate one more output, and the layers around it are no longer fused.",
        module="extra_output",
        takes_tensor=True,
    ),
)


def find_rewrite(name: str) -> Rewrite:
    """The row for a name such as "layernorm-fused" or "extra-output:/decoder/Add_output_0"."""
    base, _, tensor = name.partition(":")
    for row in REWRITES:
        if row.name == base and row.takes_tensor == bool(tensor):
            return row
    known = ", ".join(row.name + (":TENSOR" if row.takes_tensor else "") for row in REWRITES)
    raise Refused(f"There is no rewrite called {name}. Choose from {known}.")


def applicable_rewrites(path: Path) -> list[str]:
    """The names of the rewrites that change this model. Those that take a tensor suit any model and are left out."""
    names: list[str] = in_child("core.models.graph.rewriting:applicable_rewrites", path, doing="Looking for rewrites")
    return names


def rewrite(path: Path, name: str, out: Path, samples: Sequence[Sample]) -> RewriteCheck:
    """Write the rewritten model to `out` and run both on the samples. Use `out` only if they prove equivalent."""
    find_rewrite(name)
    arguments = path, name, out, [dict(sample) for sample in samples]
    check: RewriteCheck = in_child("core.models.graph.rewriting:rewrite", *arguments, doing=f"The rewrite {name}")
    return check
