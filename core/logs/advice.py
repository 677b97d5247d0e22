"""Fits an explanation to what was being built: a script, or a model with its inputs, operators and plugins."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from core.logs.explain import Explanation, signatures

DATA_DEPENDENT = ("NonZero", "NonMaxSuppression", "Unique", "Compress")
"""The size of these operators' output depends on the values that they get."""
PLUGIN_IS_LOADED = (
    "A plugin library was loaded, and does not provide this operator. Check the plugin's name, version and namespace "
    "against the node's, and that the library was built for this release."
)
HAS_HALF_TYPE = re.compile(r"has type (Half|BFloat16)")
CONVERTED = "The graph was converted to a lower precision. Keep that node in FP32 with --keepFP32."
FIXED_SIZES = "Use a fixed number of results, for example with TopK or a mask, or do that step outside the engine."


@dataclass(frozen=True)
class Subject:
    is_script: bool = False
    is_rtx: bool = False
    has_plugins: bool = False
    is_converted: bool = False
    """Whether trtdiff converted the graph to a lower precision first."""
    operators: Sequence[str] = ()
    float_sizes: Sequence[str] = ()
    """The floating-point inputs whose values decide shapes."""


def fitted(found: Explanation, subject: Subject) -> Explanation:
    known = {signature.id: signature for signature in signatures()}
    if subject.is_script:
        signature = known.get(found.signature or "")
        return found.replace(next_step=signature.in_script) if signature and signature.in_script else found
    if subject.has_plugins and found.signature in ("plugin-missing", "plugin-not-registered"):
        return found.replace(next_step=PLUGIN_IS_LOADED)
    # Newer releases stop at an assertion of their shape analysis, which names neither the input nor its type.
    if subject.float_sizes and found.signature == "assertion" and "symbolicRep" in found.message:
        real = known["float-shape-input"]
        summary = real.summary.format(tensor=subject.float_sizes[0])
        return found.replace(signature=real.id, summary=summary, next_step=real.next_step, blames=real.blames)
    present = [operator for operator in DATA_DEPENDENT if operator in subject.operators]
    if found.signature == "data-dependent" and present:
        return found.replace(next_step=f"In this model, look at {' and '.join(present)}. {FIXED_SIZES}")
    if subject.is_rtx and found.signature in ("no-runners", "unsupported-operator") and found.operator in present:
        summary = f"This release of TensorRT-RTX lacks {found.operator}, whose output size depends on the data."
        return found.replace(summary=summary, next_step=f"{FIXED_SIZES} Or try full TensorRT.")
    if subject.is_converted and found.signature == "operand-type" and HAS_HALF_TYPE.search(found.message):
        return found.replace(next_step=CONVERTED, blames="flags")
    if subject.is_converted and found.signature == "no-runners":
        return found.replace(next_step=CONVERTED, blames=None)
    return found
