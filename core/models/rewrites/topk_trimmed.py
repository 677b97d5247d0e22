"""Lower a K that is past TensorRT's limit, where the graph goes on to use only the first few results."""

import onnx_ir as ir

from core.models.graph.editing import Builder, constant_of, names_in, remove_if_unused, standard_nodes

MAX_K = 3840


def apply(model: ir.Model) -> ir.Model | None:
    names, is_changed = names_in(model), False
    for node in standard_nodes(model, "TopK"):
        asked, shape = _numbers(node, 1), node.outputs[0].shape
        if not (asked and shape and asked[0] > MAX_K) or any(value.is_graph_output() for value in node.outputs):
            continue
        axis = node.attributes.get_int("axis", -1) % len(shape)
        used = [_end_of_slice(reader, axis, len(shape)) for value in node.outputs for reader in value.consumers()]
        if node.attributes.get_int("sorted", 1) and 0 < (needed := max(used, default=0)) <= MAX_K:
            old = node.inputs[1]
            node.replace_input_with(1, Builder(node, names).constant([needed]))
            remove_if_unused([old])
            for value in node.outputs:
                value.shape = ir.Shape([*shape[:axis], needed, *shape[axis + 1 :]])
            is_changed = True
    return model if is_changed else None


def _numbers(node: ir.Node, position: int) -> list[int] | None:
    """The values of a constant operand: empty if it is left out, and None if it is computed."""
    if position >= len(node.inputs) or node.inputs[position] is None:
        return []
    tensor = constant_of(node.inputs[position])
    return None if tensor is None else tensor.numpy().ravel().tolist()


def _end_of_slice(reader: ir.Node, axis: int, rank: int) -> int:
    """How many leading results this reader needs. Past the limit if it may need all."""
    starts, ends, axes, steps = (_numbers(reader, position) for position in range(1, 5))
    if reader.op_type == "Slice" and starts and ends and axes is not None and steps is not None:
        for start, end, sliced in zip(starts, ends, axes or range(len(starts)), strict=False):
            if sliced % rank == axis and min(start, end, *steps) >= 0:
                return end
    return MAX_K + 1
