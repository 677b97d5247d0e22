"""Change the floating-point type that a graph computes in.

Each node gets a working type, and a Cast goes wherever a tensor's type differs from what its reader wants. A node
that cannot be changed safely is given its inputs in their original types, so the result is valid whatever it holds.
"""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from core.models.conversion import GRID_SAMPLE_RENAMED_IN
from core.models.graph import files
from core.models.graph.editing import (
    FLOAT_TYPES,
    constant_of,
    name_of,
    names_in,
    remove_if_unused,
    shape_tensors_in,
    standard_nodes,
    subgraphs_of,
    values_in,
)
from core.models.graph.operands import SHAPE_OPERANDS

_TARGETS = {"fp16": ir.DataType.FLOAT16, "bf16": ir.DataType.BFLOAT16}
_BF16_OPSET = 22
"""The first operator set in which convolution, pooling and many others take BF16."""
_NO_BF16 = {
    *("ConvTranspose", "GRU", "GlobalLpPool", "HardSwish", "LpNormalization", "LpPool", "MeanVarianceNormalization"),
    *("DeformConv", "GridSample", "Mish", "NonMaxSuppression", "NonZero", "RoiAlign"),
}
"""ONNX has these in BF16. The first row fails to build on TensorRT-RTX 1.5 and 1.7; NVIDIA lists the second without."""
_INDEX_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod", "Floor", "Ceil", "Round", "Reshape", "Squeeze", "Unsqueeze"}
_TAKE_ANY_TYPE = {"Cast", "Shape", "Size"}
_TYPE_ATTRIBUTES = {"dtype", "output_dtype"}


def narrow(model: ir.Model, to: str, kept: Collection[str]) -> ir.Model:
    """Make a model compute in FP16 or BF16, apart from the nodes with these names."""
    target = _TARGETS[to]
    if target == ir.DataType.BFLOAT16 and _gains_from_later_opset(model, kept, target):
        model = files.raise_opset(model, _BF16_OPSET)
    _Retyper(model, target, kept).retype(model.graph)
    return model


def widen(model: ir.Model) -> None:
    """Make a half-precision model compute in FP32, between inputs and outputs of unchanged types."""
    _Retyper(model, ir.DataType.FLOAT, set()).retype(model.graph)


def _gains_from_later_opset(model: ir.Model, kept: Collection[str], target: ir.DataType) -> bool:
    opset = model.opset_imports.get("", _BF16_OPSET)
    if opset < GRID_SAMPLE_RENAMED_IN and standard_nodes(model, "GridSample"):
        return False
    return opset < _BF16_OPSET and any(
        node.name not in kept and _free_inputs(node, _BF16_OPSET, target) and not _free_inputs(node, opset, target)
        for node in model.graph.all_nodes()
    )


def _free_inputs(node: ir.Node, opset: int, dtype: ir.DataType) -> list[int]:
    """The inputs that can take `dtype` and bring all floating-point outputs with them. Empty if there are none."""
    if node.domain or not onnx.defs.has(node.op_type, opset) or subgraphs_of(node):
        return []
    if dtype == ir.DataType.BFLOAT16 and node.op_type in _NO_BF16:
        return []
    operands = [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
    if _TYPE_ATTRIBUTES & node.attributes.keys() or not all(isinstance(v.type, ir.TensorType) for v in operands):
        return []
    schema = onnx.defs.get_schema(node.op_type, opset)
    spelled = f"tensor({dtype.name.lower()})"
    allowing = {rule.type_param_str for rule in schema.type_constraints if spelled in rule.allowed_type_strs}

    if node.op_type == "ConstantOfShape":
        # Its type is that of its fill value, which must be rounded with the care given to other constants.
        return [0] if "T2" in allowing and "value" in node.attributes and node.outputs[0].dtype in FLOAT_TYPES else []

    def parameters(
        values: Sequence[ir.Value | None], formal: Sequence[onnx.defs.OpSchema.FormalParameter]
    ) -> dict[int, str]:
        floats = [i for i, value in enumerate(values) if value is not None and value.dtype in FLOAT_TYPES]
        return {i: formal[min(i, len(formal) - 1)].type_str for i in floats}

    free = {
        i: parameter
        for i, parameter in parameters(node.inputs, schema.inputs).items()
        if parameter in allowing and i not in SHAPE_OPERANDS.get(node.op_type, ())
    }
    return list(free) if set(parameters(node.outputs, schema.outputs).values()) <= set(free.values()) else []


def _exact_tensors(model: ir.Model) -> set[str]:
    """Shapes and indices that pass through floating point. FP16 cannot count past 2,048, nor BF16 past 256."""
    indices: set[str] = set()
    for node in model.graph.all_nodes():
        sources = [value for value in node.inputs if value is not None and constant_of(value) is None]
        from_integers = node.op_type == "Cast" and any(
            v.dtype in (ir.DataType.INT32, ir.DataType.INT64) for v in sources
        )
        floats = [value for value in sources if value.dtype in FLOAT_TYPES]
        if from_integers or (node.op_type in _INDEX_ARITHMETIC and floats and all(v.name in indices for v in floats)):
            indices.add(name_of(node.outputs[0]))
    return indices | shape_tensors_in(model)


def _rounded(tensor: ir.TensorProtocol, dtype: ir.DataType) -> ir.TensorProtocol:
    """Finite values stay finite and non-zero values stay non-zero, so masks and epsilons keep their meaning."""

    def compute() -> ir.TensorProtocol:
        data = tensor.numpy().astype(np.float32)
        size = np.clip(np.abs(data), float(dtype.tiny) * float(dtype.eps), float(dtype.max))
        bounded = np.where(np.isfinite(data) & (data != 0), np.copysign(size, data), data)
        return ir.tensor(bounded.astype(dtype.numpy()))

    return ir.LazyTensor(compute, dtype=dtype, shape=ir.Shape(tensor.shape.numpy()))


class _Retyper:
    def __init__(self, model: ir.Model, target: ir.DataType, kept: Collection[str]) -> None:
        self._names = names_in(model)
        self._original = {value: value.dtype for value in values_in(model) if value.dtype in FLOAT_TYPES}
        self._copies: dict[tuple[ir.Graph, ir.Value, ir.DataType], ir.Value] = {}
        exact, opset = _exact_tensors(model), model.opset_imports.get("", 1)
        self._plans: dict[ir.Node, dict[int, ir.DataType]] = {}
        for node in model.graph.all_nodes():
            dtype = ir.DataType.FLOAT if node.name in kept else target
            is_exact = any(value.name in exact for value in node.outputs)
            self._plans[node] = {} if is_exact else dict.fromkeys(_free_inputs(node, opset, dtype), dtype)

    def retype(self, graph: ir.Graph) -> None:
        for node in list(graph):
            for subgraph in subgraphs_of(node):
                self.retype(subgraph)
            if node.domain or node.op_type not in _TAKE_ANY_TYPE:
                self._retype_node(graph, node)
        for position, value in enumerate(list(graph.outputs)):
            if (declared := self._original.get(value)) and value.dtype != declared:
                graph.outputs[position] = self._restored_output(graph, value, declared)
        remove_if_unused(source for owner, source, _ in self._copies if owner is graph and source.graph is graph)

    def _retype_node(self, graph: ir.Graph, node: ir.Node) -> None:
        plan = self._plans[node]
        if node.op_type == "ConstantOfShape" and plan and (fill := node.attributes.get_tensor("value")) is not None:
            node.attributes["value"] = ir.AttrTensor("value", _rounded(fill, plan[0]))
        for position, value in enumerate(node.inputs):
            original = None if value is None else self._original.get(value)
            if value is not None and original and value.dtype != (wanted := plan.get(position, original)):
                node.replace_input_with(position, self._as_type(graph, value, wanted, before=node))
        for value in node.outputs:
            if plan and value in self._original:
                value.type = ir.TensorType(next(iter(plan.values())))

    def _as_type(self, graph: ir.Graph, value: ir.Value, dtype: ir.DataType, before: ir.Node) -> ir.Value:
        if (graph, value, dtype) not in self._copies:
            name = self._names.fresh(f"{value.name}_{dtype.short_name()}")
            copy = self._copies[graph, value, dtype] = ir.val(name, dtype, value.shape)
            if (tensor := constant_of(value)) is not None:
                copy.const_value = _rounded(tensor, dtype)
                graph.register_initializer(copy)
            else:
                graph.insert_before(before, self._cast(value, copy))
        return self._copies[graph, value, dtype]

    def _restored_output(self, graph: ir.Graph, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        output = ir.val(value.name, dtype, value.shape)
        value.name = self._names.fresh(f"{value.name}_uncast")
        graph.append(self._cast(value, output))
        return output

    def _cast(self, source: ir.Value, result: ir.Value) -> ir.Node:
        name = self._names.fresh(f"{result.name}/Cast")
        return ir.node("Cast", [source], {"to": result.dtype}, outputs=[result], name=name)
