"""Keep the types that TensorRT lacks out of the graph's inside. The inputs and outputs keep their types."""

import onnx_ir as ir

from core.models.graph.editing import Builder, constant_of, name_of, names_in, standard_nodes, values_in

_T = ir.DataType
_STAND_INS = {
    _T.DOUBLE: _T.FLOAT,
    **dict.fromkeys((_T.UINT8, _T.INT16, _T.UINT16), _T.INT32),
    **dict.fromkeys((_T.UINT32, _T.UINT64), _T.INT64),
}
_ONLY_MOVING = {"Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}


def apply(model: ir.Model) -> ir.Model | None:
    moved = [_move_up(cast, model) for cast in standard_nodes(model, "Cast")]
    return model if _replace_types(model) or any(moved) else None


def _move_up(cast: ir.Node, model: ir.Model) -> bool:
    """Cast first, and only then pass through the nodes that just move values."""
    source, path = cast.inputs[0], []
    while source is not None and source.dtype in _STAND_INS and len(source.uses()) == 1:
        node = source.producer()
        if node is None or node.op_type not in _ONLY_MOVING or source.is_graph_output() or node.graph is not cast.graph:
            break
        path.append(node)
        source = node.inputs[0]
    if not path:
        return False
    to = _T(cast.attributes["to"].as_int())
    names = names_in(model)
    early = Builder(path[-1], names)("Cast", source, to=to)
    path[-1].replace_input_with(0, early)
    for value in (early, *(node.outputs[0] for node in path)):
        value.type = ir.TensorType(to)
    Builder(cast, names).replace_anchor(path[0].outputs[0])
    return True


def _needs_stand_in(value: ir.Value) -> bool:
    """Quantized tensors stay, and so does one that only passes between a Cast and the application."""
    readers, node = value.consumers(), value.producer()
    if value.dtype not in _STAND_INS or any("quantize" in n.op_type.lower() for n in (*readers, node) if n):
        return False
    if value.is_graph_input():
        return any(reader.op_type != "Cast" for reader in readers)
    return bool(readers) or (node is not None and node.op_type != "Cast")


def _replace_types(model: ir.Model) -> bool:
    graph, names = model.graph, names_in(model)
    lacking = [value for value in values_in(model) if _needs_stand_in(value)]
    for value in lacking:
        assert value.dtype is not None
        old, new, node = value.dtype, _STAND_INS[value.dtype], value.producer()
        if value in graph.inputs:
            uses, add = value.uses(), Builder(graph[0], names)
            # TensorRT casts UINT8 only to and from floats.
            widened = add("Cast", add("Cast", value, to=_T.FLOAT) if old == _T.UINT8 else value, to=new)
            for reader, position in uses:
                reader.replace_input_with(position, widened)
            continue
        if (tensor := constant_of(value)) is not None:
            value.const_value = ir.tensor(tensor.numpy().astype(new.numpy()))
            if node is not None:
                node.attributes["value"] = ir.AttrTensor("value", value.const_value)
        elif node is not None and node.op_type == "Cast":
            node.attributes["to"] = ir.AttrInt64("to", new)
        elif node is not None and node.op_type == "ConstantOfShape":
            fill = node.attributes["value"].as_tensor().numpy()
            node.attributes["value"] = ir.AttrTensor("value", ir.tensor(fill.astype(new.numpy())))
        value.type = ir.TensorType(new)
        if value in graph.outputs:
            name, value.name, result = name_of(value), names.fresh(f"{value.name}_uncast"), value
            for to in (_T.FLOAT, old) if old == _T.UINT8 else (old,):
                step = ir.val(name if to == old else names.fresh(f"{name}_float"), to, value.shape)
                graph.append(ir.node("Cast", [result], {"to": to}, outputs=[step], name=names.fresh(f"{name}/Cast")))
                result = step
            graph.outputs[graph.outputs.index(value)] = result
    return bool(lacking)
