"""What a control does to a graph: it applies one precision's rounding, and nothing else."""

from typing import Literal

from runners.records import Record

Rounded = Literal["tf32", "fp16", "bf16"]


class Rounding(Record):
    to: Rounded
    keep_fp32: tuple[str, ...] = ()
    """Patterns as in a Conversion. These nodes round nothing."""
