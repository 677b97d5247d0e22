"""What precision flags mean on ONNX Runtime: the model runs on the CPU, with that precision's rounding."""

from core.flags.flag import NotApplicable, Options
from core.models.rounding import Rounding

ON_CPU = ("fp16", "bf16", "keepFP32", "convertGraph", "quantize")
"""The flags that have an effect on ONNX Runtime."""


def settle_rounding(options: Options, notes: list[str]) -> Rounding | None:
    """Take the flags of a rounding out of `options`. With --convertGraph they stay, and ask for a Conversion.

    So they do with --keepFP32, since only a conversion knows how far an FP32 region must reach.
    """
    if "quantize" in options:
        return None
    if "keepFP32" in options:
        options["convertGraph"] = True
    if "convertGraph" in options or not (halves := [half for half in ("fp16", "bf16") if options.pop(half, None)]):
        return None
    if len(halves) > 1:
        raise NotApplicable("The CPU rounds to one type at a time. Give --fp16 or --bf16, not both.")
    notes.append(f"This is {halves[0].upper()} rounding on the CPU: it shows what the precision alone costs the model.")
    return Rounding(to="fp16" if halves == ["fp16"] else "bf16")
