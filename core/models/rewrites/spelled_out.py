"""Replace every node of one operator with simpler ones: by a decomposition of ours, or by ONNX's function body."""

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from core.models.graph import files
from core.models.graph.editing import Builder, names_in, standard_nodes
from core.models.rewrites.decompositions import DECOMPOSITIONS

_DOMAIN = "trtdiff.body"
_OLDEST_OPSET = 13
"""The decompositions are written for this operator set and later ones."""


def apply(model: ir.Model, operator: str) -> ir.Model | None:
    if not (standard_nodes(model, operator) and onnx.defs.has(operator)):
        return None
    return _decomposed(model, operator) if operator in DECOMPOSITIONS else _inlined(model, operator)


def _at_least(model: ir.Model, opset: int) -> ir.Model:
    return files.raise_opset(model, opset) if model.opset_imports.get("", 1) < opset else model


def _decomposed(model: ir.Model, operator: str) -> ir.Model | None:
    model = _at_least(model, _OLDEST_OPSET)
    names, is_changed = names_in(model), False
    for node in standard_nodes(model, operator):
        add = Builder(node, names)
        if node.outputs[0].dtype and (result := DECOMPOSITIONS[operator](node, add, model.opset_imports[""])):
            add.replace_anchor(result)
            is_changed = True
    return model if is_changed else None


def _body_versions(operator: str, opset: int) -> list[int]:
    """The operator sets that ONNX has written this version of the operator in."""
    if not onnx.defs.has(operator, opset):
        return []
    schema = onnx.defs.get_schema(operator, opset)
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]  # type: ignore[attr-defined]


def _inlined(model: ir.Model, operator: str) -> ir.Model | None:
    if not (versions := _body_versions(operator, model.opset_imports.get("", 1))):
        return None
    model = _at_least(model, min(versions))
    opset = model.opset_imports[""]
    if not (usable := [version for version in _body_versions(operator, opset) if version <= opset]):
        return None
    schema = onnx.defs.get_schema(operator, opset)
    for number, node in enumerate(standard_nodes(model, operator)):
        for name, attribute in schema.attributes.items():
            if name not in node.attributes and attribute.default_value.type:
                node.attributes[name] = ir.serde.deserialize_attribute(attribute.default_value)
        if body := _body(node, schema, max(usable)):
            body.domain, body.name = node.domain, node.op_type = _DOMAIN, f"{operator}_{number}"
            # A body lists optional outputs that it does not compute.
            del body.output[len(node.outputs) :]
            del body.opset_import[:]
            body.opset_import.add(domain="", version=opset)
            function = ir.serde.deserialize_function(body)
            model.functions[function.identifier()] = function
    if not model.functions:
        return None
    InlinePass()(model)
    names = names_in(model)
    for node in model.graph.all_nodes():
        node.name = node.name or names.fresh(f"{operator}/{node.op_type}")
    return model


def _body(node: ir.Node, schema: onnx.defs.OpSchema, version: int) -> onnx.FunctionProto | None:
    if version in schema.function_opset_versions:  # type: ignore[attr-defined]
        data = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [ir.serde.serialize_value(value).type if value else onnx.TypeProto() for value in node.inputs]
        data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, ir.serde.serialize_node(node).SerializeToString(), [type.SerializeToString() for type in types]
        )
    return onnx.FunctionProto.FromString(data) if data else None
