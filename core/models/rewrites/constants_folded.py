"""Compute ahead of time all that does not depend on the inputs' values, and keep only the branch that an If takes."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, constant_of, name_of, names_in, reads, remove_if_unused, subgraphs_of
from core.models.graph.evaluation import CannotRun, Evaluator

MAX_ROUNDS = 100
"""Each round can reveal shapes that let the next one fold more."""
MAX_FILLED_ELEMENTS = 1 << 20

# Without its Q/DQ nodes, TensorRT would no longer see a weight as quantized.
_NEVER_FOLDED = {"QuantizeLinear", "DequantizeLinear", "Bernoulli", "Dropout", "Multinomial"}
_FILLING = {"ConstantOfShape", "Expand", "Tile"}


def apply(model: ir.Model) -> ir.Model | None:
    rounds = 0
    while rounds < MAX_ROUNDS and any([_fix_sizes(model), fold(model, _constant_tensors(model)), _inline_ifs(model)]):
        files.infer_types(model)
        rounds += 1
    return model if rounds else None


def fold(model: ir.Model, values: Sequence[ir.Value]) -> bool:
    """Turn computed tensors of the main graph into weights. Say whether there were any that ONNX Runtime could run."""
    try:
        arrays = Evaluator(model, [name_of(value) for value in values])({}) if values else {}
    except CannotRun:
        return False
    for value in values:
        assert value.dtype is not None
        tensor = ir.tensor(np.asarray(arrays[name_of(value)], value.dtype.numpy()))
        weight = ir.val(value.name, value.dtype, tensor.shape.numpy(), const_value=tensor)
        value.replace_all_uses_with(weight)
        value.name = f"{value.name}/folded"
        model.graph.register_initializer(weight)
    remove_if_unused(values)
    return bool(values)


def _constant_tensors(model: ir.Model) -> list[ir.Value]:
    """The tensors that are computed from weights alone, and that a node reads which must stay."""
    known, foldable = set(model.graph.initializers.values()), set()
    for node in model.graph:
        if _may_fold(node) and known.issuperset(reads(node)):
            known.update(node.outputs)
            foldable.add(node)
    return [
        value
        for node in model.graph
        if node in foldable and node.op_type != "Constant"
        for value in node.outputs
        if not foldable.issuperset(value.consumers())
    ]


def _may_fold(node: ir.Node) -> bool:
    if node.domain or not onnx.defs.has(node.op_type) or subgraphs_of(node):
        return False
    if node.op_type in _NEVER_FOLDED or node.op_type.startswith("Random"):
        return False
    if any(value.is_graph_output() or not isinstance(value.type, ir.TensorType) for value in node.outputs):
        return False
    sizes = [dim for dim in node.outputs[0].shape or () if isinstance(dim, int)]
    return node.op_type not in _FILLING or math.prod(sizes) <= MAX_FILLED_ELEMENTS


def _fix_sizes(model: ir.Model) -> bool:
    """Replace a Shape, or a Gather from one, by a constant if every size that it gives is fixed."""
    names, is_changed = names_in(model), False
    for node in list(model.graph):
        sizes = _sizes_from(node) if node.graph else None
        if sizes is not None and all(isinstance(size, int) for size in sizes.flat):
            add = Builder(node, names)
            add.replace_anchor(add.constant(sizes.astype(np.int64)))
            is_changed = True
    return is_changed


def _sizes_from(node: ir.Node | None) -> np.ndarray | None:
    if node is None or node.domain or not node.inputs or (source := node.inputs[0]) is None:
        return None
    if node.op_type == "Shape" and source.shape is not None:
        start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end", None)
        return np.array([dim if isinstance(dim, int) and dim >= 0 else None for dim in source.shape][start:end], object)
    if node.op_type == "Gather" and (indices := constant_of(node.inputs[1])) is not None:
        sizes = _sizes_from(source.producer())
        return None if sizes is None else np.asarray(sizes.take(indices.numpy(), mode="wrap"), object)
    return None


def _inline_ifs(model: ir.Model) -> bool:
    graph, is_changed = model.graph, False
    for node in [node for node in graph if node.op_type == "If" and not node.domain]:
        if node.graph is None or (condition := constant_of(node.inputs[0])) is None:
            continue
        names = names_in(model)
        branch = node.attributes["then_branch" if condition.numpy().item() else "else_branch"].as_graph()
        results, inner, weights = list(branch.outputs), list(branch), list(branch.initializers.values())
        branch.outputs.clear()
        branch.initializers.clear()
        branch.remove(inner)
        # Branches may use the same names as each other.
        for value in (*weights, *(value for moved in inner for value in moved.outputs if value.name)):
            value.name = names.fresh(name_of(value))
        for value in weights:
            graph.register_initializer(value)
        graph.insert_before(node, inner)
        add = Builder(node, names)
        for old, result in zip(node.outputs, results, strict=True):
            new = add("Identity", result)
            new.name, new.type = old.name, old.type
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        needed = reads(node)
        for unused in (unused for other in subgraphs_of(node) for unused in other.all_nodes()):
            for position in range(len(unused.inputs)):
                unused.replace_input_with(position, None)
        graph.remove(node, safe=True)
        remove_if_unused(needed)
        is_changed = True
    return is_changed
