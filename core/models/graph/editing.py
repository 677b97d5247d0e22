"""Small steps that every edit of a graph needs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from core.models.graph.operands import shape_tensors

FLOAT_TYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.BFLOAT16)


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str | None]) -> None:
        self._taken = set(taken)

    def fresh(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name


def names_in(model: ir.Model) -> Names:
    """The names of all nodes and tensors."""
    return Names([*(node.name for node in model.graph.all_nodes()), *(value.name for value in values_in(model))])


def name_of(item: ir.Value | ir.Node | None) -> str:
    """The name, which is blank for an optional operand that was left out."""
    return (item.name or "") if item is not None else ""


def values_in(model: ir.Model) -> Iterator[ir.Value]:
    """Every tensor, those of subgraphs included."""
    for graph in model.graphs():
        yield from graph.inputs
        yield from graph.initializers.values()
        for node in graph:
            yield from (value for value in node.outputs if value.name)


def tensors_by_name(model: ir.Model) -> dict[str, ir.Value]:
    """The tensors of the main graph."""
    return {name_of(value): value for value in values_in(model) if value.graph is model.graph}


def standard_nodes(model: ir.Model, op_type: str) -> list[ir.Node]:
    """The nodes of one of ONNX's own operators, those of subgraphs included."""
    return [node for node in model.graph.all_nodes() if node.op_type == op_type and not node.domain]


def subgraphs_of(node: ir.Node) -> list[ir.Graph]:
    """The branches or body of a control-flow node."""
    return [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]


def reads(node: ir.Node) -> list[ir.Value]:
    """The tensors that a node needs: its inputs, and what its subgraphs capture from outside."""
    needed = [value for value in node.inputs if value is not None]
    for graph in subgraphs_of(node):
        own = {*graph.inputs, *graph.initializers.values(), *(value for inner in graph for value in inner.outputs)}
        used = [*(value for inner in graph for value in reads(inner)), *graph.outputs]
        needed += [value for value in used if value not in own]
    return list(dict.fromkeys(needed))


def ancestors(values: Iterable[ir.Value]) -> set[ir.Node]:
    """The nodes that must run to compute these tensors."""
    found: set[ir.Node] = set()
    pending = list(values)
    while pending:
        if (node := pending.pop().producer()) is not None and node not in found:
            found.add(node)
            pending += reads(node)
    return found


def turn_into_input(value: ir.Value) -> ir.Value:
    """Feed a computed tensor's readers from a new input of the same name, and return that."""
    assert value.graph is not None
    fed = ir.Value(name=value.name, type=value.type, shape=value.shape)
    value.graph.inputs.append(fed)
    value.replace_all_uses_with(fed, replace_graph_outputs=True)
    # Its node may still be needed for another of its outputs.
    value.name = f"{value.name}/replaced"
    return fed


def keep_only(model: ir.Model, outputs: Sequence[ir.Value]) -> None:
    """Make these the outputs, and remove every node, weight and input that they do not need."""
    graph, needed = model.graph, ancestors(outputs)
    graph.outputs.clear()
    graph.outputs.extend(outputs)
    unneeded = [node for node in graph if node not in needed]
    for node in unneeded:
        for position in range(len(node.inputs)):
            node.replace_input_with(position, None)
    graph.remove(unneeded)
    read = {*outputs, *(value for node in needed for value in reads(node))}
    for value in [value for value in graph.inputs if value not in read]:
        graph.inputs.remove(value)
    for name in [name for name, value in graph.initializers.items() if value not in read]:
        del graph.initializers[name]


def constant_of(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The contents of an initializer or of a Constant node's output."""
    return None if value is None else ir.convenience.get_const_tensor(value)


def shape_tensors_in(model: ir.Model) -> set[str]:
    """The names of the tensors whose values decide shapes."""
    return shape_tensors(
        (node.op_type, [name_of(value) for value in node.inputs], [name_of(value) for value in node.outputs])
        for node in model.graph.all_nodes()
    )


def remove_if_unused(values: Iterable[ir.Value | None]) -> None:
    """Remove the weights and nodes behind these tensors that nothing needs any more."""
    pending = [value for value in values if value is not None]
    while pending:
        value = pending.pop()
        node = value.producer()
        if any(made.uses() or made.is_graph_output() for made in (node.outputs if node else [value])):
            continue
        if node is not None and node.graph is not None:
            pending += reads(node)
            node.graph.remove(node, safe=True)
        elif value.is_initializer() and value.graph is not None:
            del value.graph.initializers[name_of(value)]


class Builder:
    """Adds nodes in front of one node, and names them after it."""

    def __init__(self, anchor: ir.Node, names: Names) -> None:
        assert anchor.graph is not None
        self._anchor, self._graph, self._names = anchor, anchor.graph, names

    def __call__(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Add a node with one output, and return that."""
        name = self._names.fresh(f"{self._anchor.name}/{op_type}")
        output = ir.Value(name=self._names.fresh(f"{name}_output"))
        self._graph.insert_before(self._anchor, ir.node(op_type, inputs, attributes, outputs=[output], name=name))
        return output

    def constant(self, data: npt.ArrayLike, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        return self("Constant", value=ir.tensor(np.asarray(data, dtype.numpy())))

    def replace_anchor(self, result: ir.Value) -> None:
        """Let `result` take the place and the name of the anchor's first output, and remove what is then unused."""
        old = self._anchor.outputs[0]
        result.name, result.type, result.shape = old.name, old.type, old.shape
        old.replace_all_uses_with(result, replace_graph_outputs=True)
        remove_if_unused([old])
