"""Says how to type the build options of a pasted Polygraphy command."""

import re
import shlex
from collections.abc import Sequence

PROGRAM = re.compile(r"!?(?:[^-].*[/\\])?polygraphy(?:\.exe)?")
SWITCHES = {
    "--fp16": "--fp16",
    "--bf16": "--bf16",
    "--int8": "--int8",
    "--fp8": "--fp8",
    "--strongly-typed": "--stronglyTyped",
    "--sparse-weights": "--sparsity=enable",
}
WITH_VALUES = {
    "--builder-optimization-level": "--builderOptimizationLevel",
    "--precision-constraints": "--precisionConstraints",
    "--trt-min-shapes": "--minShapes",
    "--trt-opt-shapes": "--optShapes",
    "--trt-max-shapes": "--maxShapes",
    "--input-shapes": "--shapes",
}
NOT_ABOUT_THE_BUILD = re.compile(r"--(trt|onnxrt|tf32|[ar]tol|verbose|output|(save|load)-(engine|inputs|outputs))")


def polygraphy_advice(words: Sequence[str]) -> str | None:
    """Return None unless the words are a Polygraphy command."""
    start = next((index for index, word in enumerate(words) if PROGRAM.fullmatch(word)), None)
    if start is None:
        return None
    given: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words[start:]:
        if word.startswith("-"):
            name, *values = word.split("=", 1)
            given[name] = values
        else:
            values.append(word)
    # Polygraphy turns TF32 off unless it is asked for, and trtexec leaves it on.
    flags = [] if "--tf32" in given else ["--noTF32"]
    for name, values in given.items():
        if name in SWITCHES:
            flags.append(SWITCHES[name])
        elif name in WITH_VALUES:
            value = ",".join(re.sub(r", ?", "x", value).replace("[", "").replace("]", "") for value in values)
            flags.append(f"{WITH_VALUES[name]}={shlex.quote(value)}")
    rest = [name for name in given if name.startswith("--") and name not in SWITCHES | WITH_VALUES]
    rest = [name for name in rest if not NOT_ABOUT_THE_BUILD.fullmatch(name)]
    left_out = f" That leaves out {', '.join(rest)[:300]}." if rest else ""
    typed = " ".join(flags)[:2000] or "default"
    return f"This is a Polygraphy command, and flags are typed as for trtexec. Type `{typed}`.{left_out}"
