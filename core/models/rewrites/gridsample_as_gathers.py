"""Compute GridSample with gathers: on pictures or volumes, linear or nearest, with zeros or the border outside."""

import functools
import itertools

import onnx_ir as ir

from core.models.graph.editing import Builder, names_in, standard_nodes

_FLOAT = ir.DataType.FLOAT


def apply(model: ir.Model) -> ir.Model | None:
    nodes, names = [node for node in standard_nodes(model, "GridSample") if _is_supported(node)], names_in(model)
    for node in nodes:
        _replace(node, Builder(node, names))
    return model if nodes else None


def _is_supported(node: ir.Node) -> bool:
    return (
        node.attributes.get_string("mode", "linear") in ("linear", "bilinear", "nearest")
        and node.attributes.get_string("padding_mode", "zeros") in ("zeros", "border")
        and all(v is not None and v.dtype is not None for v in node.inputs)
    )


def _replace(node: ir.Node, add: Builder) -> None:
    picture, grid = node.inputs
    assert picture is not None and grid is not None
    count = len(picture.shape or grid.shape or range(4)) - 2
    # Positions are worked out in FP32 and integers, whatever the model's precision.
    points = add("Reshape", add("Cast", grid, to=_FLOAT), add.constant([0, 1, -1, count]))
    lengths = [add("Shape", picture, start=axis, end=axis + 1) for axis in range(2, 2 + count)]
    # A point lists its coordinates from the last axis to the first.
    taps = [
        _taps(node, add, add("Gather", points, add.constant(count - 1 - axis), axis=3), length)
        for axis, length in enumerate(lengths)
    ]
    pixels = add("Reshape", picture, add.constant([0, 0, -1]))
    batch_and_channels = add("Shape", picture, end=2)
    for_each_channel = add("Concat", batch_and_channels, add.constant([1]), axis=0)
    terms = []
    for (index, weight), *inner in itertools.product(*taps):
        for (place, share), length in zip(inner, lengths[1:], strict=True):
            index, weight = add("Add", add("Mul", index, length), place), add("Mul", weight, share)
        gathered = add("GatherElements", pixels, add("Expand", index, for_each_channel), axis=2)
        terms.append(add("Mul", gathered, add("Cast", weight, to=picture.dtype)))
    total = functools.reduce(lambda a, b: add("Add", a, b), terms)
    shape = add("Concat", batch_and_channels, add("Shape", grid, start=1, end=-1), axis=0)
    add.replace_anchor(add("Reshape", total, shape))


def _taps(node: ir.Node, add: Builder, coordinate: ir.Value, length: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
    """The pixels to read along one axis, each as an index within the picture and a weight."""
    zero, half, one = (add.constant(number, _FLOAT) for number in (0, 0.5, 1))
    size = add("Cast", length, to=_FLOAT)
    last = add("Sub", size, one)
    fraction = add("Mul", add("Add", coordinate, one), half)
    if node.attributes.get_int("align_corners"):
        position = add("Mul", fraction, last)
    else:
        position = add("Sub", add("Mul", fraction, size), half)
    if node.attributes.get_string("mode") == "nearest":
        neighbours = [(add("Round", position), one)]
    else:
        below = add("Floor", position)
        rest = add("Sub", position, below)
        neighbours = [(below, add("Sub", one, rest)), (add("Add", below, one), rest)]
    taps = []
    for pixel, weight in neighbours:
        inside = add("Min", add("Max", pixel, zero), last)
        if node.attributes.get_string("padding_mode", "zeros") == "zeros":
            weight = add("Where", add("Equal", inside, pixel), weight, zero)
        taps.append((add("Cast", inside, to=ir.DataType.INT64), weight))
    return taps
