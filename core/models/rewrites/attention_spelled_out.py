"""Spell out the Attention operator of opset 23. Nodes with a key-value cache or further outputs stay as they are."""

import math

import onnx_ir as ir

from core.models.graph.editing import Builder, names_in, standard_nodes

_KNOWN_ATTRIBUTES = {
    "is_causal",
    "kv_num_heads",
    "q_num_heads",
    "qk_matmul_output_mode",
    "scale",
    "softcap",
    "softmax_precision",
}


def apply(model: ir.Model) -> ir.Model | None:
    nodes, names = [node for node in standard_nodes(model, "Attention") if _is_supported(node)], names_in(model)
    for node in nodes:
        _spell_out(node, Builder(node, names))
    return model if nodes else None


def _is_supported(node: ir.Node) -> bool:
    return (
        node.attributes.keys() <= _KNOWN_ATTRIBUTES
        and all(value is None for value in node.inputs[4:])
        and all(value is None or value.dtype is not None for value in node.inputs)
        and not any(value.uses() or value.is_graph_output() for value in node.outputs[1:])
    )


def _spell_out(node: ir.Node, add: Builder) -> None:
    query, key, value, mask = (*node.inputs, None)[:4]
    assert query is not None and key is not None and value is not None and query.dtype is not None
    dtype, attributes = query.dtype, node.attributes
    is_packed = "q_num_heads" in attributes and (query.shape is None or len(query.shape) == 3)
    heads, kv_heads = attributes.get_int("q_num_heads", None), attributes.get_int("kv_num_heads", None)
    if is_packed:
        width = _static_size(query, 2)
        head_size = width // heads if width and heads else None
        query, key, value = (
            add("Transpose", add("Reshape", packed, add.constant([0, 0, count or 0, -1])), perm=[0, 2, 1, 3])
            for packed, count in ((query, heads), (key, kv_heads), (value, kv_heads))
        )
    else:
        heads, kv_heads, head_size = _static_size(query, 1), _static_size(key, 1), _static_size(query, 3)
    if heads is None or heads != kv_heads:
        group = add("Div", _size(add, query, 1), _size(add, key, 1))
        shared = add("Div", _positions(add, query, 1), group)
        key, value = add("Gather", key, shared, axis=1), add("Gather", value, shared, axis=1)

    # Scaling query and key by the root each keeps their product inside FP16's range.
    scale = attributes.get_float("scale") or (head_size**-0.5 if head_size else None)
    if scale is None:
        size = add("Cast", _size(add, query, 3), to=ir.DataType.FLOAT)
        query_factor = key_factor = add("Cast", add("Pow", size, add.constant(-0.25, ir.DataType.FLOAT)), to=dtype)
    else:
        root = math.sqrt(abs(scale))
        query_factor, key_factor = add.constant(math.copysign(root, scale), dtype), add.constant(root, dtype)
    transposed = add("Transpose", add("Mul", key, key_factor), perm=[0, 1, 3, 2])
    scores = add("MatMul", add("Mul", query, query_factor), transposed)
    if softcap := attributes.get_float("softcap"):
        cap = add.constant(softcap, dtype)
        scores = add("Mul", add("Tanh", add("Div", scores, cap)), cap)

    result = add("MatMul", _weights(node, add, scores, mask, dtype), value)
    if is_packed:
        result = add("Reshape", add("Transpose", result, perm=[0, 2, 1, 3]), add.constant([0, 0, -1]))
    add.replace_anchor(result)


def _weights(node: ir.Node, add: Builder, scores: ir.Value, mask: ir.Value | None, dtype: ir.DataType) -> ir.Value:
    """Mask the scores and take their softmax."""
    allowed = None
    if node.attributes.get_int("is_causal"):
        rows = add("Unsqueeze", _positions(add, scores, 2), add.constant([1]))
        allowed = add("GreaterOrEqual", rows, _positions(add, scores, 3))
    is_boolean = mask is not None and mask.dtype == ir.DataType.BOOL
    if is_boolean:
        allowed = mask if allowed is None else add("And", allowed, mask)
    elif mask is not None:
        scores = add("Add", scores, mask if mask.dtype == dtype else add("Cast", mask, to=dtype))
    if allowed is not None:
        scores = add("Where", allowed, scores, add.constant(-math.inf, dtype))
    if (precision := node.attributes.get_int("softmax_precision", dtype)) != dtype:
        weights = add("Cast", add("Softmax", add("Cast", scores, to=precision), axis=-1), to=dtype)
    else:
        weights = add("Softmax", scores, axis=-1)
    # A row that may attend to nothing gives zeros, where Softmax alone gives NaN.
    return add("Where", allowed, weights, add.constant(0, dtype)) if is_boolean else weights


def _static_size(value: ir.Value, axis: int) -> int | None:
    size = None if value.shape is None else value.shape[axis]
    return size if isinstance(size, int) else None


def _size(add: Builder, value: ir.Value, axis: int) -> ir.Value:
    return add("Gather", add("Shape", value), add.constant(axis))


def _positions(add: Builder, value: ir.Value, axis: int) -> ir.Value:
    return add("Range", add.constant(0), _size(add, value, axis), add.constant(1))
