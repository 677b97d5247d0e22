"""Load a model for editing and save it again, with its weights left on disk for as long as possible."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from core.errors import Refused
from core.models.graph.editing import Names
from core.models.graph.reading import external_files, nodes_in, read_proto

MAX_EMBEDDED_BYTES = 1_900_000_000
"""Weights past this go to a file of their own, which leaves the graph some room under protobuf's 2 GiB."""

_SMALL_BYTES = 1024
_FIRST_IR_WITH_PLAIN_INITIALIZERS = 4

logging.getLogger("onnx_ir").setLevel(logging.ERROR)


def load(path: Path) -> ir.Model:
    """Load a model: functions inlined, nodes sorted and uniquely named, weights not inputs, types inferred."""
    proto = read_proto(path, path.name)
    external_files(proto, path.parent, path.name)
    _name_nodes(proto)
    for entry in proto.opset_import:
        entry.domain = "" if entry.domain == "ai.onnx" else entry.domain
    model = ir.serde.deserialize_model(proto)
    model.ir_version = max(model.ir_version, _FIRST_IR_WITH_PLAIN_INITIALIZERS)
    if model.functions:
        InlinePass()(model)
    _locate_weights(model, path.parent.absolute())
    for value in [value for value in model.graph.inputs if value.is_initializer()]:
        model.graph.inputs.remove(value)
    try:
        model.graph.sort()
    except ValueError:
        raise Refused(f"The nodes of {path.name} form a cycle, so it cannot be run. Export it again.") from None
    _embed(model, up_to_bytes=_SMALL_BYTES)
    infer_types(model)
    return model


def save(model: ir.Model, out: Path, max_embedded_bytes: int = MAX_EMBEDDED_BYTES) -> None:
    """Write one file, or two where the weights are too large. The same model always gives the same bytes."""
    out.parent.mkdir(parents=True, exist_ok=True)
    if sum(tensor.nbytes for _, tensor in _weights(model)) > max_embedded_bytes:
        ir.save(model, out, format="protobuf", external_data=f"{out.name}.data", size_threshold_bytes=_SMALL_BYTES + 1)
    else:
        _embed(model, up_to_bytes=max_embedded_bytes)
        ir.save(model, out, format="protobuf")


def infer_types(model: ir.Model, outputs_too: bool = False) -> None:
    """Fill in the types and shapes that ONNX can work out. What follows an unknown operator stays unknown.

    Outputs keep the shapes that they declare, unless `outputs_too`.
    """
    try:
        inferred = _without_weights(model, lambda proto: onnx.shape_inference.infer_shapes(proto, data_prop=True))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return
    for node, copy in zip(model.graph.all_nodes(), inferred.graph.all_nodes(), strict=True):
        for value, known in zip(node.outputs, copy.outputs, strict=False):
            value.type = known.type or value.type
            if known.shape is not None and (outputs_too or value.shape is None or not value.is_graph_output()):
                value.shape = known.shape


def raise_opset(model: ir.Model, opset: int) -> ir.Model:
    """The same model at a later operator set, or as it was where ONNX has no way to take it there."""
    try:
        raised = _without_weights(model, lambda proto: onnx.version_converter.convert_version(proto, opset))
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return model
    weights = {value.name: tensor for value, tensor in _weights(model)}
    for value, tensor in _weights(raised):
        value.const_value = weights.get(value.name, tensor)
    names = Names(node.name for node in raised.graph.all_nodes())
    for node in raised.graph.all_nodes():
        node.name = node.name or names.fresh(f"{node.op_type}_{node.outputs[0].name}")
    raised.ir_version = max(
        model.ir_version, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    )
    infer_types(raised)
    return raised


def _name_nodes(proto: onnx.ModelProto) -> None:
    """A blank name is made from the node's first output, so that it does not depend on the order of nodes."""
    nodes = list(nodes_in(proto))
    names, seen = Names(node.name for node in nodes), {""}
    for node in nodes:
        if node.name in seen:
            node.name = names.fresh(node.name or "_".join([node.op_type, *node.output[:1]]))
        seen.add(node.name)


def _weights(model: ir.Model) -> Iterator[tuple[ir.Value, ir.TensorProtocol]]:
    for graph in model.graphs():
        for value in list(graph.initializers.values()):
            if value.const_value is not None:
                yield value, value.const_value


def _locate_weights(model: ir.Model, folder: Path) -> None:
    """Point external tensors at files that external_files has checked, and read those that attributes hold.

    Given a base folder instead, onnx-ir refuses hard links, which is how the store hands out its files.
    """

    def located(tensor: ir.ExternalTensor) -> ir.ExternalTensor:
        file = folder / tensor.location
        return ir.ExternalTensor(
            file, tensor.offset, tensor.length, tensor.dtype, shape=tensor.shape, name=tensor.name or ""
        )

    for value, tensor in _weights(model):
        if isinstance(tensor, ir.ExternalTensor):
            value.const_value = located(tensor)
    for node in model.graph.all_nodes():
        for name, attribute in list(node.attributes.items()):
            if isinstance(attribute.value, ir.ExternalTensor):
                (tensor,) = ir.external_data.convert_tensors_from_external([located(attribute.value)])
                node.attributes[name] = ir.AttrTensor(name, tensor)


def _embed(model: ir.Model, up_to_bytes: int) -> None:
    for value, tensor in _weights(model):
        if isinstance(tensor, ir.ExternalTensor) and tensor.nbytes <= up_to_bytes:
            (value.const_value,) = ir.external_data.convert_tensors_from_external([tensor])


def _without_weights(model: ir.Model, change: Callable[[onnx.ModelProto], onnx.ModelProto]) -> ir.Model:
    """Pass a copy through onnx's native code, which stops at 2 GiB, with placeholders for all but small weights."""
    with contextlib.ExitStack() as restore:
        for value, tensor in _weights(model):
            if tensor.nbytes > _SMALL_BYTES:
                restore.callback(setattr, value, "const_value", tensor)
                name, shape = value.name or "", ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor("absent", 0, tensor.nbytes, tensor.dtype, shape=shape, name=name)
        proto = ir.serde.serialize_model(model)
    return ir.serde.deserialize_model(change(proto))
