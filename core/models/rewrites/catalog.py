"""The table of rewrites.

To add a rewrite, add a row here and, beside this file, a module of the same name with underscores. Its `apply(model)`
returns the changed onnx-ir model, or None if it has nothing to change. It keeps the names of the tensors that remain.
"""

from typing import Literal

from core.errors import Refused
from runners.records import Record


class Rewrite(Record):
    """One way to compute the same result with other nodes."""

    name: str
    title: str
    catch: str
    """What it costs, to be shown with a workaround."""
    takes: Literal["TENSOR", "OPERATOR"] | None = None
    """What follows the colon, if it is applied as "name:argument"."""
    cures: tuple[str, ...] = ()
    """The signatures of the errors that call for it."""
    operator: str | None = None
    """A node of this operator calls for it, if the node is suspected."""
    is_general: bool = True
    """Whether it is also worth a build when no message says what is wrong with the model."""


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
        operator="Attention",
    ),
    Rewrite(
        name="gridsample-opset18",
        title="GridSample at opset 18",
        catch="The whole model moves to opset 18. Exporting it at that opset does the same.",
        operator="GridSample",
    ),
    Rewrite(
        name="gridsample-as-gathers",
        title="GridSample as gathers",
        catch="Several gathers and their index arithmetic replace one kernel, which is slower and takes more memory.",
        operator="GridSample",
    ),
    Rewrite(
        name="layernorm-fused",
        title="LayerNorm fused into one node",
        catch="The model needs opset 17 or later, and is raised to it if it is older.",
    ),
    Rewrite(
        name="bias-folded",
        title="Storing the INT32 bias as floats",
        catch="The bias is no longer stored quantized.",
        cures=("int32-bias",),
        is_general=False,
    ),
    Rewrite(
        name="asymmetric-as-floats",
        title="Computing asymmetric quantization in floats",
        catch="Those layers lose the speed of INT8. To keep it, quantize again symmetrically.",
        cures=("zero-point",),
        is_general=False,
    ),
    Rewrite(
        name="supported-types",
        title="Casting to types that TensorRT has",
        catch="Small integers no longer wrap around when they overflow, and FP64 is computed in FP32.",
        cures=("uint8-inside", "unsupported-type", "operand-type"),
    ),
    Rewrite(
        name="integer-sizes",
        title="Giving sizes as integers",
        catch="The application must pass that input as INT64, so it can give only whole numbers.",
        cures=("float-shape-input",),
        is_general=False,
    ),
    Rewrite(
        name="topk-trimmed",
        title="Lowering the K of TopK to what is used",
        catch="K must be raised again if the graph is changed to use more results.",
        cures=("topk-limit",),
        is_general=False,
    ),
    Rewrite(
        name="constants-folded",
        title="Folding constants and inferring shapes",
        catch="The file can grow, and the sizes that the model declares as fixed can no longer be edited.",
        cures=("needs-constant", "if-ranks", "data-dependent", "unsupported-operator", "operand-type"),
    ),
    Rewrite(
        name="spelled-out",
        title="Spelling out {} with simpler operators",
        catch="Several nodes replace each one, which can be slower.",
        takes="OPERATOR",
    ),
    Rewrite(
        name="opset-17",
        title="Moving to opset 17",
        catch="The whole model changes its opset. Exporting it at that opset does the same.",
        cures=("unsupported-operator", "needs-constant"),
    ),
    Rewrite(
        name="extra-output",
        title="A fusion broken by an extra output ({})",
        catch="The application must allocate one more output, and the layers around it are no longer fused.",
        takes="TENSOR",
    ),
)


def steps_of(name: str) -> list[str]:
    """Split "bias-folded+opset-17" into the rewrites that it applies in turn. A tensor's name may hold a plus sign."""
    return [name] if name.startswith("extra-output:") else name.split("+")


def title_of(name: str) -> str:
    titles: list[str] = []
    for step in steps_of(name):
        row, argument = find_rewrite(step), step.partition(":")[2]
        title = row.title.format(argument)
        titles.append(title[0].lower() + title[1:] if titles and title[1].islower() and not row.operator else title)
    return " and ".join(titles)


def find_rewrite(name: str) -> Rewrite:
    """The row for a name such as "layernorm-fused" or "extra-output:/decoder/Add_output_0"."""
    base, _, argument = name.partition(":")
    for row in REWRITES:
        if row.name == base and bool(row.takes) == bool(argument):
            return row
    known = ", ".join(f"{row.name}:{row.takes}" if row.takes else row.name for row in REWRITES)
    raise Refused(f"There is no rewrite called {name}. Choose from {known}.")
