"""Parse an ONNX file and check the weight files that it points to, without reading them."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError

from core.child import is_out_of_memory
from core.errors import Refused


def read_proto(path: Path, name: str) -> onnx.ModelProto:
    """Parse a model, leaving external weights on disk."""
    corrupt = Refused(
        f"{name} is not a readable ONNX model: it is corrupt, cut short or another kind of file. "
        "Compare its size with the original's, then copy or export it again."
    )
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        if is_out_of_memory(error):
            raise
        raise corrupt from None
    # Protobuf accepts some plain text, and a file cut between two fields. Operator sets come after the graph.
    if not model.HasField("graph") or (not model.opset_import and model.ir_version >= 3):
        raise corrupt
    # A name that is not UTF-8 comes back as bytes.
    if not all(isinstance(name, str) for node in nodes_in(model) for name in (node.op_type, node.name, *node.output)):
        raise corrupt
    types = {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    if not types | {tensor.data_type for tensor in tensors_in(model)} <= set(onnx.TensorProto.DataType.values()):
        raise corrupt
    return model


def graphs_in(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    """The main graph and every graph nested in it or in a function."""
    pending = [model.graph, *(g for function in model.functions for node in function.node for g in _subgraphs(node))]
    while pending:
        graph = pending.pop(0)
        yield graph
        pending += [subgraph for node in graph.node for subgraph in _subgraphs(node)]


def nodes_in(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node, those of subgraphs and functions included."""
    for graph in graphs_in(model):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every stored tensor, whether initializer or attribute."""
    attributes = [attribute for node in nodes_in(model) for attribute in node.attribute]
    attributes += [attribute for function in model.functions for attribute in function.attribute_proto]
    sparse = []
    for graph in graphs_in(model):
        yield from graph.initializer
        sparse += list(graph.sparse_initializer)
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            sparse.append(attribute.sparse_tensor)
        yield from attribute.tensors
        sparse += list(attribute.sparse_tensors)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def external_files(model: onnx.ModelProto, folder: Path, name: str) -> tuple[str, ...]:
    """The weight files, each checked to be inside `folder` and long enough."""
    needed_bytes: dict[str, int] = {}
    for tensor in tensors_in(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            location, offset, length = entries.get("location"), entries.get("offset", "0"), entries.get("length", "0")
            if not location or "\0" in location or not (offset + length).isdecimal():
                raise Refused(f"{name} does not say properly where weight {tensor.name} is stored. Export it again.")
            end = int(offset or 0) + (int(length or 0) or _size_bytes(tensor))
            needed_bytes[location] = max(end, needed_bytes.get(location, 0))
    for location, size in needed_bytes.items():
        _check_weight_file(folder, location, size, name)
    return tuple(sorted({str(PurePosixPath(location)) for location in needed_bytes}))


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _size_bytes(tensor: onnx.TensorProto) -> int:
    type_name = onnx.TensorProto.DataType.Name(tensor.data_type)
    packed_bits = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
    bits = packed_bits.get(type_name) or 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8


def _check_weight_file(folder: Path, location: str, needed_bytes: int, name: str) -> None:
    relative, file = PurePosixPath(location.replace("\\", "/")), folder / location
    if relative.is_absolute() or ".." in relative.parts or not file.resolve().is_relative_to(folder.resolve()):
        raise Refused(
            f"{name} keeps weights in {location}, which leads outside the model's folder. "
            "Save the model with its weights beside it, as real files and not links."
        )
    if not file.is_file():
        raise Refused(f"{name} keeps its weights in {location}, which is missing. Supply that file with the model.")
    if (size := file.stat().st_size) < needed_bytes:
        raise Refused(
            f"{name} needs {needed_bytes:,} bytes of weights from {location}, which has only {size:,}. "
            "The file is cut short, is a Git LFS pointer or belongs to another export: copy it again."
        )
