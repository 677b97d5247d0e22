"""Which nodes stay in FP32 when a graph is converted, and why."""

import difflib
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import onnx_ir as ir

from core.errors import Refused
from core.models.conversion import AUTO, SENSITIVE, Kept, matches
from core.models.graph.editing import FLOAT_TYPES, constant_of, name_of, values_in
from core.models.ranges import FP16_MAX

_MASK_VALUE = -1e9
_MASK_ARITHMETIC = {
    *("Add", "Sub", "Mul", "Max", "Min", "Where", "Trilu", "Cast", "Identity", "ScatterND"),
    *("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
}
_PRODUCTS = {"Mul", "Div", "Conv", "ConvTranspose", "Gemm", "MatMul"}
_SMALLEST_FACTOR = 3e-6
"""Below this, FP16's steps of 6e-8 change a value by more than 1 %."""
_COMPUTE_NOTHING = {"Constant", "Shape", "Size"}


def named_nodes(model: ir.Model, patterns: Sequence[str]) -> set[str]:
    """Return the nodes that these patterns name. One that matches no node is refused, unless it is in SENSITIVE."""
    op_types = {name_of(node): node.op_type for node in model.graph.all_nodes()}
    named: set[str] = set()
    for pattern in patterns:
        found = {name for name, op_type in op_types.items() if pattern == op_type or matches(pattern, name)}
        if not found and pattern not in (*SENSITIVE, AUTO):
            close = difflib.get_close_matches(pattern, sorted({*op_types, *op_types.values()}), n=1)
            advice = f"Did you mean {close[0]}?" if close else "Give an operator type, or a node name with * in it."
            raise Refused(f"No node of the model matches {pattern}, so it cannot be kept in FP32. {advice}")
        named |= found
    return named


class Keeper:
    """Knows what FP16 cannot hold in one model.

    `overflowing` names the tensors that exceed FP16's range on the inputs. It runs the model, so it is called only if
    the answer matters.
    """

    def __init__(self, model: ir.Model, overflowing: Callable[[], Collection[str]]) -> None:
        self._nodes, self._overflowing, self._masks = list(model.graph.all_nodes()), overflowing, _mask_tensors(model)
        self._unfit = {node for node in self._nodes if _has_unfit_weight(node, self._masks)}

    @cached_property
    def _large(self) -> set[str]:
        return set(self._overflowing()) - self._masks

    def kept(self, names: Collection[str], *, auto: bool) -> Kept:
        kept: Kept = {}
        for node in self._nodes:
            if node.name in names or node in self._unfit:
                kept[name_of(node)] = "asked" if node.name in names else "weight"
            elif node.op_type in _COMPUTE_NOTHING:
                continue
            elif auto and any(name_of(value) in self._large for value in (*node.inputs, *node.outputs)):
                kept[name_of(node)] = "overflow"
            elif any(
                value and name_of(value.producer()) in kept and value.name in self._large for value in node.inputs
            ):
                kept[name_of(node)] = "follows"
        return kept


def _finite_range(tensor: ir.TensorProtocol | None) -> tuple[float, float]:
    if tensor is None or tensor.dtype not in FLOAT_TYPES:
        return 0, 0
    data = tensor.numpy().astype(np.float32, copy=False)
    finite = np.isfinite(data)
    return float(data.min(initial=0, where=finite)), float(data.max(initial=0, where=finite))


def _fill_of(node: ir.Node | None) -> ir.TensorProtocol | None:
    return node.attributes.get_tensor("value") if node and node.op_type == "ConstantOfShape" else None


def _has_unfit_weight(node: ir.Node, masks: Collection[str]) -> bool:
    """Whether FP16 would cut one of the node's constants off, or round a whole factor away."""
    constants = [(value, constant_of(value)) for value in node.inputs] + [(v, _fill_of(node)) for v in node.outputs]
    for position, (value, tensor) in enumerate(constants):
        peak = max(map(abs, _finite_range(tensor)))
        if peak > FP16_MAX and name_of(value) not in masks:
            return True
        if 0 < peak < _SMALLEST_FACTOR and node.op_type in _PRODUCTS and position < 2:
            return True
    return False


def _mask_tensors(model: ir.Model) -> set[str]:
    """Return the huge negative constants that only a Softmax ever sees, and the tensors on their way there.

    FP16's lowest value masks just as well, and keeping them in FP32 would keep every attention there too.
    """
    masks: set[str] = set()
    for value in values_in(model):
        low, high = _finite_range(constant_of(value) or _fill_of(value.producer()))
        if low <= _MASK_VALUE and high <= FP16_MAX:
            masks |= _way_to_softmax(value)
    return masks


def _way_to_softmax(start: ir.Value) -> set[str]:
    """Return the tensors from this one to the Softmax nodes, or none if its values also go elsewhere."""
    seen, pending = set(), [start]
    while pending:
        if (value := pending.pop()).name in seen or value.dtype not in (*FLOAT_TYPES, None):
            continue
        seen.add(name_of(value))
        readers = [node for node in value.consumers() if node.op_type not in ("Softmax", "Shape", "Size", "Equal")]
        if value.is_graph_output() or any(node.op_type not in _MASK_ARITHMETIC for node in readers):
            return set()
        pending += [output for node in readers for output in node.outputs]
    return seen
