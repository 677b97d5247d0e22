"""Which operands of ONNX operators decide shapes, as opposed to carrying data."""

from collections.abc import Iterable, Sequence

MAX_SHAPE_TENSOR_ELEMENTS = 64
"""TensorRT's limit."""

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

SHAPE_OPERANDS: dict[str, tuple[int, ...]] = {
    "AffineGrid": (1,),
    "BlackmanWindow": (0,),
    "CenterCropPad": (1,),
    "Col2Im": (1, 2),
    "ConstantOfShape": (0,),
    "CumSum": (1,),
    "DFT": (1, 2),
    "Expand": (1,),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "MaxUnpool": (2,),
    "NonMaxSuppression": (2,),
    "OneHot": (1,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
    **{f"Reduce{kind}": (1,) for kind in _REDUCTIONS},
}
"""Operator type: positions of the inputs whose values must be known to work out the output's shape."""

# What lies behind these is ordinary data: only its shape, or a count found at run time, goes on.
_ENDS_OF_SHAPE_ARITHMETIC = {"Shape", "Size", "NonZero", "NonMaxSuppression", "ArgMax", "ArgMin", "TopK"}

Wiring = tuple[str, Sequence[str], Sequence[str]]
"""A node's operator type, input names and output names."""


def shape_tensors(nodes: Iterable[Wiring]) -> set[str]:
    """The tensors whose values reach an operand that decides a shape."""
    sources: dict[str, Sequence[str]] = {}
    pending: list[str] = []
    for op_type, inputs, outputs in nodes:
        pending += [inputs[i] for i in SHAPE_OPERANDS.get(op_type, ()) if i < len(inputs)]
        if op_type not in _ENDS_OF_SHAPE_ARITHMETIC:
            sources |= dict.fromkeys(outputs, inputs[:1] if op_type == "CastLike" else inputs)
    found: set[str] = set()
    while pending:
        if (name := pending.pop()) and name not in found:
            found.add(name)
            pending += sources.get(name, ())
    return found
