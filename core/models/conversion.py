"""Convert a graph to half precision, for runners that take their precision from the model."""

from pathlib import Path
from typing import Literal

from core.child import in_child
from runners.records import Record

SENSITIVE = (
    "LayerNormalization",
    "InstanceNormalization",
    "GroupNormalization",
    "RMSNormalization",
    "Softmax",
    "LogSoftmax",
    "ReduceMean",
    "ReduceSum",
    "ReduceSumSquare",
    "ReduceL2",
    "CumSum",
    "Pow",
    "Sqrt",
    "Reciprocal",
    "Div",
    "Exp",
    "Log",
    "GridSample",
)
"""Operator types that overflow or lose most in half precision: the keep list to suggest. It suits any model."""


class Conversion(Record):
    """How to lower a graph's precision. The types of its inputs and outputs never change."""

    to: Literal["fp16", "bf16"]
    keep_fp32: tuple[str, ...] = ()
    """Operator types, or node names in which * stands for any text. These nodes compute in FP32."""


def convert(path: Path, conversion: Conversion, out: Path) -> None:
    """Write the converted model to `out`; past 2 GB its weights go beside it, in `out`'s name plus ".data".

    A keep pattern that matches no node is refused, unless it is one of SENSITIVE.
    """
    in_child(
        "core.models.graph.precision:convert", path, conversion, out, doing=f"Converting to {conversion.to.upper()}"
    )
