"""What precision flags mean on ONNX Runtime: the model runs on the CPU, with that precision's rounding."""

from core.flags.flag import NotApplicable, Options
from core.flags.values import entries
from core.models.rounding import Rounding

ON_CPU = ("fp16", "bf16", "keepFP32", "convertGraph")
"""The flags that have an effect on ONNX Runtime."""


def settle_rounding(options: Options, notes: list[str]) -> Rounding | None:
    """Take the flags of a rounding out of `options`. With --convertGraph they stay, and ask for a Conversion."""
    if "convertGraph" in options or not (halves := [half for half in ("fp16", "bf16") if options.pop(half, None)]):
        return None
    if len(halves) > 1:
        raise NotApplicable("The CPU rounds to one type at a time. Give --fp16 or --bf16, not both.")
    notes.append(f"This is {halves[0].upper()} rounding on the CPU: it shows what the precision alone costs the model.")
    keep_fp32 = tuple(entries(str(options.pop("keepFP32", ""))))
    return Rounding(to="fp16" if halves == ["fp16"] else "bf16", keep_fp32=keep_fp32)
