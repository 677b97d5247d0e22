"""Fuse (x - mean) / sqrt(variance + epsilon) * scale + bias, as exporters write it before opset 17, into one node."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, constant_of, names_in, standard_nodes

_OPSET = 17


class _Match(NamedTuple):
    last: ir.Node
    x: ir.Value
    sizes: list[int]
    epsilon: float
    scale: ir.Value | None
    bias: ir.Value | None


def apply(model: ir.Model) -> ir.Model | None:
    if model.opset_imports.get("", 0) < _OPSET and any(_match(node) for node in standard_nodes(model, "Div")):
        model = files.raise_opset(model, _OPSET)
    if model.opset_imports.get("", 0) < _OPSET:
        return None
    names, is_changed = names_in(model), False
    for node in standard_nodes(model, "Div"):
        if match := _match(node):
            add = Builder(match.last, names)
            scale = match.scale or add.constant(np.ones(match.sizes), match.x.dtype or ir.DataType.FLOAT)
            operands = [match.x, scale, *([match.bias] if match.bias else [])]
            add.replace_anchor(add("LayerNormalization", *operands, axis=-len(match.sizes), epsilon=match.epsilon))
            is_changed = True
    return model if is_changed else None


def _match(division: ir.Node) -> _Match | None:
    centred, deviation = division.inputs
    x, mean = _operands(centred, "Sub", 2)
    (padded,) = _operands(deviation, "Sqrt", 1)
    variance, epsilon = sorted(_operands(padded, "Add", 2), key=lambda value: _number(value) is not None)
    (squared,) = _operands(variance, "ReduceMean", 1)
    base, exponent = _operands(squared, "Pow", 2)
    factors = [base] if _number(exponent) == 2 else _operands(squared, "Mul", 2)
    if x is None or _operands(mean, "ReduceMean", 1) != [x] or (small := _number(epsilon)) is None:
        return None
    # Some exporters subtract the mean twice: once for the variance, and once for the result.
    if any(_operands(factor, "Sub", 2) != [x, mean] for factor in factors):
        return None
    if not (count := _trailing_axes(mean, x)) or count != _trailing_axes(variance, x):
        return None
    last, scale = _next_with_weight(division, "Mul", count)
    last, bias = _next_with_weight(last, "Add", count)
    weight = constant_of(scale or bias)
    dims = list(weight.shape if weight is not None else x.shape or ())[-count:]
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return _Match(last, x, sizes, small, scale, bias) if len(sizes) == count else None


def _operands(value: ir.Value | None, op_type: str, count: int) -> list[ir.Value | None]:
    """The first inputs of the node that computes `value`, or Nones if that is another operator."""
    node = None if value is None else value.producer()
    return list(node.inputs[:count]) if node is not None and node.op_type == op_type else [None] * count


def _number(value: ir.Value | None) -> float | None:
    tensor = constant_of(value)
    return float(tensor.numpy().item()) if tensor is not None and tensor.size == 1 else None


def _trailing_axes(mean: ir.Value | None, x: ir.Value) -> int:
    """How many axes a ReduceMean averages over, or 0 unless they are the last ones and are kept."""
    node = None if mean is None else mean.producer()
    if node is None or not node.attributes.get_int("keepdims", 1):
        return 0
    given = constant_of((*node.inputs, None)[1])
    axes = node.attributes.get_ints("axes", ()) if given is None else given.numpy().tolist()
    from_end = sorted(axis if axis < 0 else axis - len(x.shape or ()) for axis in axes)
    return len(axes) if from_end == list(range(-len(axes), 0)) else 0


def _next_with_weight(node: ir.Node, op_type: str, rank: int) -> tuple[ir.Node, ir.Value | None]:
    """The only reader of a node and its weight, if that reader applies one number per feature. Else the node."""
    result = node.outputs[0]
    readers = result.consumers()
    if len(readers) == 1 and readers[0].op_type == op_type and not result.is_graph_output():
        for value in readers[0].inputs:
            tensor = constant_of(value)
            if tensor is not None and len(tensor.shape) == rank and 1 not in tensor.shape:
                return readers[0], value
    return node, None
