"""Make a graph that computes in FP32 but rounds, and overflows, where a narrower type would.

ONNX Runtime has few FP16 and BF16 kernels for the CPU, and silently skips the rounding between the nodes that it
widens. Here every rounding is a step of the graph, so any CPU gives what the precision alone costs the model.
"""

from collections.abc import Set
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, constant_of, names_in, remove_if_unused, values_in
from core.models.graph.keeping import named_nodes
from core.models.graph.operands import SHAPE_OPERANDS
from core.models.graph.precision import _exact_tensors
from core.models.rounding import Rounded, Rounding

Floats = npt.NDArray[np.float32]

_FLOAT = ir.DataType.FLOAT
_HALVES: dict[ir.DataType | None, Rounded] = {ir.DataType.FLOAT16: "fp16", ir.DataType.BFLOAT16: "bf16"}
_DROPPED_BITS = {"tf32": 13, "bf16": 16}
_FP16_MAX, _FP16_SMALLEST = 65504.0, 2.0**-24
_MASK = 1e9
"""A constant below minus this, or above its cube, only stands for infinity: an attention mask, or no upper limit."""
_HUGE = 1e25
"""Larger values are left as they are by TF32 and BF16, since the arithmetic that rounds them would overflow."""
_FIRST_OPSET_WITH_CLIP_INPUTS = 11

_TF32_OPERANDS = dict.fromkeys(("Conv", "ConvTranspose", "DeformConv", "Einsum", "Gemm", "MatMul"), 2)
_TF32_OPERANDS |= dict.fromkeys(("Attention", "GRU", "LSTM", "RNN"), 3)
"""Operator type: how many of its first inputs are multiplied."""
_NO_NEW_VALUES = {
    "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements",
    "GatherND", "Identity", "MaxPool", "Neg", "Pad", "Relu", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze",
    "Tile", "TopK", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
"""What these give is already rounded if what they take is."""
_NEVER_NARROW = {"Cast", "Constant", "DequantizeLinear", "If", "Loop", "QuantizeLinear", "Scan", "Shape", "Size"}


def round_file(path: Path, rounding: Rounding | None, out: Path) -> None:
    """Write the model with a precision's rounding. With None, it rounds only where its own types say so."""
    model = files.load(path)
    kept = named_nodes(model, rounding.keep_fp32) if rounding else set()
    apply_rounding(model, rounding.to if rounding else None, kept)
    files.save(model, out)


def apply_rounding(model: ir.Model, to: Rounded | None = None, kept: Set[str] = frozenset()) -> None:
    """Change a loaded model in place. The types of its inputs and outputs stay as they are.

    Tensors that are already FP16 or BF16, as in a converted graph, become FP32 tensors that are rounded to that type.
    With `to`, the FP32 nodes round too, except those named in `kept`, those that compute shapes and indices, and
    those with a weight that is too large for the type. TF32 rounds only the factors of products.
    """
    rounder = _Rounder(model)
    if to == "tf32":
        rounder.plan_tf32()
    elif to:
        rounder.plan_half(to, kept)
    rounder.apply()


def round_array(data: Floats, to: Rounded) -> Floats:
    """Round a constant. Masks stay finite and epsilons stay above zero, as in every usable conversion."""
    if to == "fp16":
        bounded = np.copysign(np.clip(np.abs(data), _FP16_SMALLEST, _FP16_MAX), data)
        return np.where(np.isfinite(data) & (data != 0), bounded, data).astype(np.float16).astype(np.float32)
    shifted = np.clip(data, -_HUGE, _HUGE) * np.float32(2 ** _DROPPED_BITS[to])
    return np.asarray((data + shifted) - shifted)


def _as_float(tensor: ir.TensorProtocol, to: Rounded | None = None) -> ir.TensorProtocol:
    def compute() -> ir.TensorProtocol:
        data = tensor.numpy().astype(np.float32, copy=False)
        return ir.tensor(round_array(data, to) if to else data)

    return ir.LazyTensor(compute, dtype=_FLOAT, shape=ir.Shape(tensor.shape.numpy()))


def _overflows_fp16(value: ir.Value) -> bool:
    if (tensor := constant_of(value)) is None or not tensor.size:
        return False
    data = tensor.numpy()
    large = data[np.abs(data) > _FP16_MAX]
    return bool(((large > -_MASK) & (large < _MASK**3)).any())


class _Rounder:
    """Rounding is put in front of a tensor's readers: for the type it was written in, then for the reader's own."""

    def __init__(self, model: ir.Model) -> None:
        self._model, self._names = model, names_in(model)
        self._halves = {value: _HALVES[value.dtype] for value in values_in(model) if value.dtype in _HALVES}
        self._written: dict[ir.Value, Rounded] = {}
        self._read: dict[tuple[ir.Node, int], Rounded] = {}
        self._exact_in: dict[ir.Value, Rounded] = {}
        self._copies: dict[tuple[ir.Graph | None, ir.Value, Rounded], ir.Value] = {}
        self._scalars: dict[float, ir.Value] = {}
        for value, half in self._halves.items():
            self._note_written(value, half)

    def _note_written(self, value: ir.Value, to: Rounded) -> None:
        node = value.producer()
        (self._exact_in if node is None or node.op_type in _NO_NEW_VALUES else self._written)[value] = to

    def plan_tf32(self) -> None:
        exact = _exact_tensors(self._model)
        for node in self._model.graph.all_nodes():
            for position, value in enumerate(node.inputs[: _TF32_OPERANDS.get(node.op_type, 0)]):
                if value is not None and value.dtype == _FLOAT and node.outputs[0].name not in exact:
                    self._read[node, position] = "tf32"

    def plan_half(self, to: Rounded, kept: Set[str]) -> None:
        exact, large_weights = _exact_tensors(self._model), set[ir.Value]()
        for node in self._model.graph.all_nodes():
            if node.name in kept or node.op_type in _NEVER_NARROW or any(v.name in exact for v in node.outputs):
                continue
            operands = {
                position: value
                for position, value in enumerate(node.inputs)
                if value is not None and value.dtype == _FLOAT and position not in SHAPE_OPERANDS.get(node.op_type, ())
            }
            if to == "fp16" and any(value in large_weights or _overflows_fp16(value) for value in operands.values()):
                large_weights.update(node.outputs if node.op_type in _NO_NEW_VALUES else ())
                continue
            self._read |= {(node, position): to for position in operands}
            for value in (value for value in node.outputs if value.dtype == _FLOAT):
                self._note_written(value, to)
                if node.op_type == "ConstantOfShape" and (fill := node.attributes.get_tensor("value")) is not None:
                    node.attributes["value"] = ir.AttrTensor("value", _as_float(fill, to))

    def apply(self) -> None:
        for graph in self._model.graphs():
            self._add_output_readers(graph)
        nodes = list(self._model.graph.all_nodes())
        self._widen(nodes)
        for node in nodes:
            for position, value in enumerate(node.inputs):
                if value is None or node.op_type in ("Shape", "Size"):
                    continue
                for to in filter(None, (self._written.get(value), self._read.get((node, position)))):
                    value = self._rounded(value, to, before=node)
                node.replace_input_with(position, value)
        remove_if_unused(source for _, source, _ in self._copies)

    def _add_output_readers(self, graph: ir.Graph) -> None:
        """Put a Cast in front of each output, so that outputs are rounded as any other operand is."""
        readers: dict[ir.Value, ir.Value] = {}
        for position, value in enumerate(list(graph.outputs)):
            if value.producer() and value not in readers and (value in self._written or value in self._halves):
                dtype = value.dtype if graph is self._model.graph else _FLOAT
                readers[value] = output = ir.val(value.name, dtype, value.shape)
                value.name = self._names.fresh(f"{value.name}_unrounded")
                name = self._names.fresh(f"{output.name}/Cast")
                graph.append(ir.node("Cast", [value], {"to": dtype}, outputs=[output], name=name))
            graph.outputs[position] = readers.get(value, value)

    def _widen(self, nodes: list[ir.Node]) -> None:
        graph = self._model.graph
        for node in (node for node in nodes if any(value in self._halves for value in node.outputs)):
            for name, attribute in list(node.attributes.items()):
                if name in ("to", "dtype", "output_dtype"):
                    node.attributes[name] = ir.AttrInt64(name, _FLOAT)
                elif attribute.type == ir.AttributeType.TENSOR:
                    node.attributes[name] = ir.AttrTensor(name, _as_float(attribute.as_tensor()))
        for value, half in self._halves.items():
            if value in graph.inputs:
                uses, wide = value.uses(), Builder(graph[0], self._names)("Cast", value, to=_FLOAT)
                self._exact_in[wide] = half
                for node, position in uses:
                    node.replace_input_with(position, wide)
            elif value not in graph.outputs:
                value.dtype = _FLOAT
                value.const_value = None if value.const_value is None else _as_float(value.const_value)

    def _rounded(self, value: ir.Value, to: Rounded, before: ir.Node) -> ir.Value:
        if self._exact_in.get(value) == to:
            return value
        if (key := (before.graph, value, to)) not in self._copies:
            tensor = constant_of(value)
            copy = self._steps(value, to, before) if tensor is None else self._weight(value.name, _as_float(tensor, to))
            self._copies[key], self._exact_in[copy] = copy, to
        return self._copies[key]

    def _steps(self, value: ir.Value, to: Rounded, before: ir.Node) -> ir.Value:
        add = Builder(before, self._names)
        if to == "fp16":
            return add("Cast", add("Cast", value, to=ir.DataType.FLOAT16), to=_FLOAT)
        # A sum with a much larger number has no room for the low bits. Unlike a Cast, this works at every opset.
        clip = partial(add, "Clip", value)
        takes_inputs = self._model.opset_imports.get("", 1) >= _FIRST_OPSET_WITH_CLIP_INPUTS
        bounded = clip(self._scalar(-_HUGE), self._scalar(_HUGE)) if takes_inputs else clip(min=-_HUGE, max=_HUGE)
        shifted = add("Mul", bounded, self._scalar(2 ** _DROPPED_BITS[to]))
        return add("Sub", add("Add", value, shifted), shifted)

    def _scalar(self, number: float) -> ir.Value:
        if number not in self._scalars:
            self._scalars[number] = self._weight("number", ir.tensor(np.array(number, np.float32)))
        return self._scalars[number]

    def _weight(self, name: str | None, tensor: ir.TensorProtocol) -> ir.Value:
        weight = ir.val(self._names.fresh(f"{name}_rounded"), _FLOAT, tensor.shape.numpy(), const_value=tensor)
        self._model.graph.register_initializer(weight)
        return weight
