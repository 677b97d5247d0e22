"""The table of rewrites.

To add a rewrite, add a row here and, beside this file, a module of the same name with underscores. Its `apply(model)`
returns the changed onnx-ir model, or None if it has nothing to change. It keeps the names of the tensors that remain.
"""

from core.errors import Refused
from runners.records import Record


class Rewrite(Record):
    """One way to compute the same result with other nodes."""

    name: str
    title: str
    catch: str
    """What it costs, to be shown with a workaround."""
    takes_tensor: bool = False
    """Whether it is applied as "name:tensor"."""


class RewriteCheck(Record):
    """Whether a rewritten model gives the original's outputs on ONNX Runtime."""

    equivalent: bool
    relative_l2: float | None = None
    """The worst over all outputs and samples. None if there was nothing to measure."""
    reason: str


REWRITES = (
    Rewrite(
        name="attention-spelled-out",
        title="Attention spelled out as MatMul, Softmax, MatMul",
        catch="Unless TensorRT fuses it again, it is slower, and its memory grows with the sequence length squared.",
    ),
    Rewrite(
        name="gridsample-opset18",
        title="GridSample at opset 18",
        catch="The whole model moves to opset 18. Exporting it at that opset does the same.",
    ),
    Rewrite(
        name="gridsample-as-gathers",
        title="GridSample as gathers",
        catch="Four gathers and their index arithmetic replace one kernel, which is slower and takes more memory.",
    ),
    Rewrite(
        name="layernorm-fused",
        title="LayerNorm fused into one node",
        catch="The model needs opset 17 or later, and is raised to it if it is older.",
    ),
    Rewrite(
        name="extra-output",
        title="A fusion broken by an extra output",
        catch="The application must allocate one more output, and the layers around it are no longer fused.",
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
