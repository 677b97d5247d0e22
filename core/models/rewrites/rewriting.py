"""Apply a rewrite, and check with ONNX Runtime that the model still computes the same."""

import importlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import name_of, tensors_by_name, values_in
from core.models.graph.evaluation import Array, CannotRun, Evaluator, load_sample
from core.models.ranges import Sample
from core.models.rewrites.catalog import RewriteCheck, find_rewrite, steps_of

# Relative L2 error that rounding in another order can explain, by the coarsest type in the graph.
_TOLERANCES = {ir.DataType.BFLOAT16: 2e-2, ir.DataType.FLOAT16: 5e-3}
_FP32_TOLERANCE = 1e-4


def applicable_rewrites(path: Path, names: Sequence[str]) -> list[str]:
    """Return those of these rewrites that change the model."""
    model = files.load(path)
    return [name for name in names if _apply(model, name) is not None]


def rewrite(path: Path, name: str, out: Path, samples: Sequence[Sample]) -> RewriteCheck:
    """Write the rewritten model to `out` and run both on the samples. Use `out` only if they prove equivalent."""
    original = files.load(path)
    rewritten = _apply(original, name)
    if rewritten is None:
        return RewriteCheck(equivalent=False, reason="The rewrite finds nothing to change in this model.")
    files.infer_types(rewritten)
    files.save(rewritten, out)
    return compare(original, rewritten, samples)


def compare(original: ir.Model, rewritten: ir.Model, samples: Sequence[Sample]) -> RewriteCheck:
    """Whether two models give the same outputs."""
    if not samples:
        return RewriteCheck(equivalent=False, reason="There is no input to check it on.")
    # Rounding reorders near ties, and every row after a TopK with them. So the rewritten model must reach the same
    # top values, and then goes on with the original's indices.
    remaining = tensors_by_name(rewritten)
    rankings = [node.outputs for node in original.graph if node.op_type == "TopK" and _is_kept(node, remaining)]
    indices = [name_of(outputs[1]) for outputs in rankings if outputs[1].name and outputs[1].type]
    compared = [name_of(value) for value in (*original.graph.outputs, *(outputs[0] for outputs in rankings))]
    compared = list(dict.fromkeys(name for name in compared if name and name not in indices))
    errors: list[tuple[float, str]] = []
    try:
        run_original, run_rewritten = Evaluator(original, compared + indices), Evaluator(rewritten, compared, indices)
        for sample in samples:
            feeds = load_sample(original, sample)
            expected = run_original(feeds)
            actual = run_rewritten(feeds | {name: expected[name] for name in indices})
            errors += [
                (_relative_l2(expected[n], actual[n]), n) for n in compared if _is_evidence(expected[n], actual[n])
            ]
    except CannotRun as refusal:
        return RewriteCheck(equivalent=False, reason=f"It cannot be checked. {refusal}")
    if not errors:
        return RewriteCheck(equivalent=False, reason="No output holds a finite value to check it by.")
    error, tensor = max(errors)
    types = {value.dtype for value in values_in(original)}
    tolerance = next((limit for dtype, limit in _TOLERANCES.items() if dtype in types), _FP32_TOLERANCE)
    if error <= tolerance:
        reason = f"ONNX Runtime gives the same outputs (relative L2 error {error:.1g})."
    else:
        reason = f"In ONNX Runtime {tensor} changes by a relative L2 error of {error:.2g}, past {tolerance:g}."
    return RewriteCheck(equivalent=error <= tolerance, relative_l2=error, reason=reason)


def _apply(original: ir.Model, name: str) -> ir.Model | None:
    model: ir.Model | None = original.clone()
    for number, step in enumerate(steps_of(name)):
        if model is None:
            break
        if number:
            files.infer_types(model)
        row = find_rewrite(step)
        module = importlib.import_module(f"core.models.rewrites.{row.name.replace('-', '_')}")
        try:
            model = module.apply(model, *([step.partition(":")[2]] if row.takes else []))
        except CannotRun:
            return None
    return model


def _is_kept(node: ir.Node, remaining: Mapping[str, ir.Value]) -> bool:
    """Whether the rewritten model still computes this node's outputs, and no fixed size of them has changed."""
    for old in node.outputs:
        if (new := remaining.get(name_of(old))) is None or new.producer() is None:
            return False
        if any(isinstance(a, int) and a != b for a, b in zip(old.shape or (), new.shape or (), strict=False)):
            return False
    return True


def _is_evidence(expected: Array, actual: Array) -> bool:
    """Two outputs that are both empty, or both NaN throughout, do not show that the models agree."""
    return bool(np.isfinite(expected).any() or np.isfinite(actual).any())


def _relative_l2(expected: Array, actual: Array) -> float:
    finite = np.isfinite(expected)
    if expected.shape != actual.shape or not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    wanted, got = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    error = float(np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-30))
    return math.inf if math.isnan(error) else error
