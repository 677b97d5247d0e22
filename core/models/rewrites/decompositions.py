"""Operators written with simpler ones, where ONNX has no function body or TensorRT cannot use it.

Each function takes a node, a builder and the opset. It returns the result, or None to leave the node as it is.
"""

import functools
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from core.models.graph.editing import FLOAT_TYPES, Builder, constant_of
from core.models.graph.evaluation import Evaluator

_FLOAT = ir.DataType.FLOAT
_AXES_BECAME_OPERAND_IN = 18
MAX_RESIZED_LENGTH = 8192


def _sum(node: ir.Node, add: Builder, opset: int) -> ir.Value:
    """Sum or Mean, added up in FP32 so that the total cannot overflow FP16."""
    total = functools.reduce(lambda a, b: add("Add", a, b), [add("Cast", value, to=_FLOAT) for value in node.inputs])
    if node.op_type == "Mean":
        total = add("Div", total, add.constant(len(node.inputs), _FLOAT))
    return add("Cast", total, to=node.outputs[0].dtype)


def _extreme(node: ir.Node, add: Builder, opset: int) -> ir.Value | None:
    """Min or Max that passes on a NaN from either side."""
    if node.outputs[0].dtype not in FLOAT_TYPES or len(node.inputs) < 2:
        return None
    result, *others = node.inputs
    for other in others:
        wins = add("Less" if node.op_type == "Min" else "Greater", other, result)
        result = add("Where", add("Or", wins, add("IsNaN", other)), other, result)
    return result


def _log_sum_exp(node: ir.Node, add: Builder, opset: int) -> ir.Value | None:
    """The largest value is taken out first, so that Exp cannot overflow."""
    x, operand = (*node.inputs, None)[:2]
    dtype, given = node.outputs[0].dtype, constant_of(operand)
    axes = list(node.attributes.get_ints("axes", ())) if given is None else given.numpy().tolist()
    if dtype not in FLOAT_TYPES or (operand is not None and given is None):
        return None
    if not axes and node.attributes.get_int("noop_with_empty_axes"):
        return None

    def reduced(op_type: str, value: ir.Value | None, keepdims: int) -> ir.Value:
        if axes and op_type == "ReduceMax" and opset < _AXES_BECAME_OPERAND_IN:
            return add(op_type, value, axes=axes, keepdims=keepdims)
        return add(op_type, value, *([add.constant(axes)] if axes else []), keepdims=keepdims)

    assert dtype is not None
    # A finite shift keeps a row of infinities from becoming NaN.
    shift = add("Clip", reduced("ReduceMax", x, 1), *(add.constant(end, dtype) for end in (dtype.min, dtype.max)))
    keepdims = node.attributes.get_int("keepdims", 1)
    total = reduced("ReduceSum", add("Exp", add("Sub", x, shift)), keepdims)
    return add("Add", add("Log", total), shift if keepdims else reduced("ReduceMax", shift, 0))


def _resize(node: ir.Node, add: Builder, opset: int) -> ir.Value | None:
    """Resizing is linear along each axis, so it is a product with the matrix that resizing the identity gives."""
    result, output = node.inputs[0], node.outputs[0]
    if result is None or result.shape is None or output.shape is None or output.dtype not in FLOAT_TYPES:
        return None
    if node.attributes.get_string("coordinate_transformation_mode") == "tf_crop_and_resize":
        return None
    lengths = list(zip(result.shape, output.shape, strict=True))[2:]
    if not all(isinstance(length, int) and length <= MAX_RESIZED_LENGTH for pair in lengths for length in pair):
        return None
    scales, rank = constant_of((*node.inputs, None, None)[2]), len(output.shape)
    axes = [axis % rank for axis in node.attributes.get_ints("axes", range(rank))]
    factors = dict(zip(axes, scales.numpy().tolist() if scales is not None else (), strict=False))
    for axis, (before, after) in enumerate(lengths, 2):
        assert isinstance(before, int) and isinstance(after, int) and output.dtype is not None
        matrix = add.constant(_resized_identity(node, opset, before, after, factors.get(axis)), output.dtype)
        order = [{axis: rank - 1, rank - 1: axis}.get(other, other) for other in range(rank)]
        if axis == rank - 1:
            result = add("MatMul", result, matrix)
        else:
            result = add("Transpose", add("MatMul", add("Transpose", result, perm=order), matrix), perm=order)
    return result if lengths else None


def _resized_identity(node: ir.Node, opset: int, before: int, after: int, scale: float | None) -> np.ndarray:
    identity = ir.val("identity", _FLOAT, [1, 1, before, before])
    target = np.array([1, 1, 1, scale], np.float32) if scale else np.array([1, 1, before, after], np.int64)
    constant = ir.node("Constant", [], {"value": ir.tensor(target)}, outputs=[ir.val("target")])
    kept = {name: value for name, value in node.attributes.items() if name not in ("axes", "keep_aspect_ratio_policy")}
    operands = [identity, None, *([] if scale else [None]), *constant.outputs]
    resize = ir.node("Resize", operands, kept, outputs=[ir.val("matrix", _FLOAT)])
    graph = ir.Graph([identity], resize.outputs, nodes=[constant, resize], opset_imports={"": opset}, name="resize")
    feeds = {"identity": np.eye(before, dtype=np.float32)[None, None]}
    return Evaluator(ir.Model(graph, ir_version=10), ["matrix"])(feeds)["matrix"].reshape(before, after)


DECOMPOSITIONS: dict[str, Callable[[ir.Node, Builder, int], ir.Value | None]] = {
    "Max": _extreme,
    "Mean": _sum,
    "Min": _extreme,
    "ReduceLogSumExp": _log_sum_exp,
    "Resize": _resize,
    "Sum": _sum,
}
