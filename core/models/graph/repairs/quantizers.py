"""TensorRT's own Q/DQ operators, written with plain ones. A quantized tensor holds its values as FP32."""

import math
from typing import NamedTuple

import onnx_ir as ir

from core.models.graph.editing import Builder, constant_of

_FLOAT = ir.DataType.FLOAT


class _Grid(NamedTuple):
    """The numbers that a narrow type can hold."""

    dtype: ir.DataType
    least: float
    greatest: float
    smallest_normal: float
    steps: int
    """How many numbers lie from one power of two up to the next."""


_GRIDS = {
    "FP8": _Grid(ir.DataType.FLOAT8E4M3FN, -448, 448, 2**-6, 8),
    "INT4": _Grid(ir.DataType.INT4, -8, 7, 8, 8),
}
QUANTIZERS = {f"TRT_{name}QuantizeLinear": grid for name, grid in _GRIDS.items()}
DEQUANTIZERS = {f"TRT_{name}DequantizeLinear": grid for name, grid in _GRIDS.items()}


def is_supported(node: ir.Node) -> bool:
    """Weights that are packed into another type would be misread, so they are left to fail."""
    if node.op_type in DEQUANTIZERS and len(node.inputs) > 1:
        weight = constant_of(node.inputs[0])
        return weight is None or weight.dtype == DEQUANTIZERS[node.op_type].dtype or weight.dtype.is_floating_point()
    if node.op_type == "DequantizeLinear" and node.inputs[0] is not None:
        source = node.inputs[0].producer()
        return source is not None and source.op_type in QUANTIZERS
    return node.op_type in QUANTIZERS and len(node.inputs) > 1


def quantize(node: ir.Node, add: Builder) -> list[ir.Value]:
    grid, data = QUANTIZERS[node.op_type], add("Cast", node.inputs[0], to=_FLOAT)

    def number(value: float) -> ir.Value:
        return add.constant(value, _FLOAT)

    scaled = add("Clip", add("Div", data, _scale(node, add, data)), number(grid.least), number(grid.greatest))
    size = add("Max", add("Abs", scaled), number(grid.smallest_normal))
    # Just beside a power of two the logarithm may be off by one, but both steps then round to that power.
    exponent = add("Floor", add("Div", add("Log", size), number(math.log(2))))
    step = add(
        "Div", add("Pow", number(2), add("Max", exponent, number(math.log2(grid.smallest_normal)))), number(grid.steps)
    )
    return [add("Mul", add("Round", add("Div", scaled, step)), step)]


def dequantize(node: ir.Node, add: Builder) -> list[ir.Value]:
    weight, scale = constant_of(node.inputs[0]), node.inputs[1]
    assert scale is not None
    data = add.constant(weight.numpy(), _FLOAT) if weight is not None else add("Cast", node.inputs[0], to=_FLOAT)
    dtype = node.attributes.get_int("output_dtype", 0) or scale.dtype or _FLOAT
    return [add("Cast", add("Mul", data, _scale(node, add, data)), to=dtype)]


def _scale(node: ir.Node, add: Builder, data: ir.Value) -> ir.Value:
    """The scale in a shape that broadcasts over the data. There is one for all, for each channel or for each block."""
    given = node.inputs[1]
    assert given is not None
    scale = add("Cast", given, to=_FLOAT)
    if given.shape is None or all(size == 1 for size in given.shape):
        return add("Reshape", scale, add.constant([]))
    if len(given.shape) > 1:
        modes = {
            "mode": "nearest",
            "coordinate_transformation_mode": "half_pixel",
            "nearest_mode": "round_prefer_floor",
        }
        return add("Resize", scale, None, None, add("Shape", data), **modes)
    ones = add("ConstantOfShape", add("Shape", add("Shape", data)), value=ir.tensor([1], ir.DataType.INT64))
    axis = add.constant([node.attributes.get_int("axis", 1)])
    return add("Reshape", scale, add("ScatterElements", ones, axis, add.constant([-1])))
