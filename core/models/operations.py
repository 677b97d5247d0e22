"""Work on a model's graph. Each call runs in a child process, so the caller never imports ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from core.child import LazyModule, in_child
from core.models.conversion import Conversion, ConversionReport
from core.models.ranges import Sample
from core.models.rewrites.catalog import RewriteCheck
from runners.launch import Limits

if TYPE_CHECKING:
    from core.models.graph import anonymity, converting, peaks, rounding, slicing
    from core.models.graph.repairs import node_by_node, repairing
    from core.models.rewrites import rewriting
else:
    anonymity = LazyModule("core.models.graph.anonymity")
    converting = LazyModule("core.models.graph.converting")
    peaks = LazyModule("core.models.graph.peaks")
    rounding = LazyModule("core.models.graph.rounding")
    slicing = LazyModule("core.models.graph.slicing")
    node_by_node = LazyModule("core.models.graph.repairs.node_by_node")
    repairing = LazyModule("core.models.graph.repairs.repairing")
    rewriting = LazyModule("core.models.rewrites.rewriting")

anonymise = in_child(anonymity.anonymise, doing="Anonymising the model")
applicable_rewrites = in_child(rewriting.applicable_rewrites, doing="Looking for rewrites")
cut = in_child(slicing.cut, doing="Cutting the model")
evaluate_tensors = in_child(slicing.evaluate_tensors, doing="Computing the tensors on the CPU")
expose = in_child(slicing.expose, doing="Adding outputs to the model")
fp16_overflows = in_child(peaks.fp16_overflows, doing="The range check")
outline = in_child(slicing.outline, doing="Listing the model's nodes")
repair_file = in_child(repairing.repair_file, doing="Repairing a copy of the model")
round_file = in_child(rounding.round_file, doing="Adding the rounding to the graph")


def convert(path: Path, conversion: Conversion, out: Path, samples: Sequence[Sample] = ()) -> ConversionReport:
    return in_child(converting.convert, doing=f"Converting to {conversion.to.upper()}")(path, conversion, out, samples)


def run_node_by_node(path: Path, batches: Sequence[Sample], out: Path, limits: Limits) -> tuple[list[str], list[str]]:
    doing = "Running the model node by node"
    run = in_child(node_by_node.run_file, doing=doing, timeout_s=limits.timeout_s, memory_mb=limits.memory_mb)
    return run(path, batches, out)


def rewrite(path: Path, name: str, out: Path, samples: Sequence[Sample]) -> RewriteCheck:
    return in_child(rewriting.rewrite, doing=f"The rewrite {name}")(path, name, out, samples)
