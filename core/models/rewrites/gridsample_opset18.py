"""Take a model with GridSample down to opset 18, where the modes are "bilinear" and "bicubic".

TensorRT-RTX 1.4 and 1.5 sample wrongly, with no warning, when the mode has opset 20's spelling "linear". ONNX's own
converter cannot go down this far, so a node is kept if its older definition takes the same operands and attributes.
"""

import math

import onnx
import onnx_ir as ir

from core.models.graph.editing import Builder, names_in, standard_nodes

_OPSET = 18
_OLDER_MODES = {"linear": "bilinear", "cubic": "bicubic"}
# These changed their meaning, and not only their signature.
_REDEFINED = {"GroupNormalization", "DFT"}


def apply(model: ir.Model) -> ir.Model | None:
    opset, samplers = model.opset_imports.get("", 0), standard_nodes(model, "GridSample")
    if opset < 20 or not samplers:
        return None
    if any(v is not None and v.shape is not None and len(v.shape) != 4 for node in samplers for v in node.inputs):
        return None
    names = names_in(model)
    for node in standard_nodes(model, "Gelu"):
        _spell_out_gelu(node, Builder(node, names))
    for node in samplers:
        mode = node.attributes.get_string("mode", "linear")
        node.attributes["mode"] = ir.AttrString("mode", _OLDER_MODES.get(mode, mode))
    standard = [node for node in model.graph.all_nodes() if not node.domain and onnx.defs.has(node.op_type, opset)]
    if not all(_lower(node, opset) for node in standard):
        return None
    model.opset_imports[""] = _OPSET
    return model


def _lower(node: ir.Node, opset: int) -> bool:
    """Drop the newer attributes that are at their default, and say whether the node is then one of opset 18."""
    if node.op_type in _REDEFINED or not onnx.defs.has(node.op_type, _OPSET):
        return False
    newer, older = onnx.defs.get_schema(node.op_type, opset), onnx.defs.get_schema(node.op_type, _OPSET)
    for name in [name for name in node.attributes if name not in older.attributes]:
        if name not in newer.attributes or not (default := newer.attributes[name].default_value).type:
            return False
        if ir.serde.deserialize_attribute(default).value != node.attributes.pop(name).value:
            return False
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in older.type_constraints}
    operands = [*zip(node.inputs, older.inputs, strict=False), *zip(node.outputs, older.outputs, strict=False)]
    for value, formal in operands:
        types = allowed.get(formal.type_str, [formal.type_str])
        if value and isinstance(value.type, ir.TensorType) and f"tensor({str(value.dtype).lower()})" not in types:
            return False
    return len(node.inputs) <= older.max_input


def _spell_out_gelu(node: ir.Node, add: Builder) -> None:
    """Gelu came with opset 20, and is in most transformers exported at it."""
    x = node.inputs[0]
    if x is None or (dtype := x.dtype) is None:
        return
    if node.attributes.get_string("approximate") == "tanh":
        cubic = add("Mul", add("Pow", x, add.constant(3, dtype)), add.constant(0.044715, dtype))
        curve = add("Tanh", add("Mul", add("Add", x, cubic), add.constant(math.sqrt(2 / math.pi), dtype)))
    else:
        curve = add("Erf", add("Div", x, add.constant(math.sqrt(2), dtype)))
    add.replace_anchor(add("Mul", add("Mul", x, add("Add", curve, add.constant(1, dtype))), add.constant(0.5, dtype)))
