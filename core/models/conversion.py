"""A graph's conversion to half precision or INT8, for runners that take their precision from the model."""

from fnmatch import fnmatchcase
from typing import Literal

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
"""Operator types that overflow or lose most in half precision: the ones to suggest for --keepFP32, on any model."""

AUTO = "auto"
"""In --keepFP32, the nodes that overflow FP16 on the comparison's inputs."""
GRID_SAMPLE_RENAMED_IN = 20
"""From this operator set on, GridSample's "bilinear" is "linear", which some releases take for "nearest"."""

Target = Literal["fp16", "bf16", "int8"]
Reason = Literal["asked", "weight", "overflow", "follows"]
Kept = dict[str, Reason]
"""The names of the nodes that stay in FP32, in graph order."""
REASONS: dict[Reason, str] = {
    "asked": "as the flags ask",
    "weight": "because FP16 cannot hold one of its weights",
    "overflow": "because its values exceed FP16's range on these inputs",
    "follows": "because it reads an FP32 result that exceeds FP16's range on these inputs",
}


def matches(pattern: str, name: str) -> bool:
    """Only * is special, since names often hold brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


class Conversion(Record):
    """How to lower a graph's precision. The types of its inputs and outputs never change."""

    to: Target
    """With int8 the graph gets Q/DQ nodes, which are calibrated on the comparison's inputs."""
    keep_fp32: tuple[str, ...] = ()
    """Operator types, or node names in which * stands for any text. These nodes compute in FP32."""


class ConversionReport(Record):
    kept: Kept = {}
    warnings: tuple[str, ...] = ()

    def log(self, conversion: Conversion) -> str:
        lines = [f"[I] trtdiff converted the graph to {conversion.to.upper()}."]
        lines += [f"[I] {name} stays in FP32, {REASONS[reason]}." for name, reason in self.kept.items()]
        return "\n".join([*lines, *(f"[W] {warning}" for warning in self.warnings), ""])
