"""A graph's conversion to half precision, for runners that take their precision from the model."""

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


class Conversion(Record):
    """How to lower a graph's precision. The types of its inputs and outputs never change."""

    to: Literal["fp16", "bf16"]
    keep_fp32: tuple[str, ...] = ()
    """Operator types, or node names in which * stands for any text. These nodes compute in FP32."""
