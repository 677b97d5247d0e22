"""Collect a model's ModelInfo. This works on the bare protobuf, which loads far sooner than onnx-ir."""

import contextlib
import math
import re
from collections import Counter
from pathlib import Path

import onnx
import onnx.inliner

from core.errors import Refused
from core.models.graph.operands import MAX_SHAPE_TENSOR_ELEMENTS, shape_tensors
from core.models.graph.reading import external_files, graphs_in, nodes_in, read_proto, tensors_in
from core.models.info import ModelInfo, Precision, TensorInfo

_STANDARD_DOMAINS = ("", "ai.onnx")
# DequantizeLinear alone only unpacks weights: the arithmetic after it is as exact as any other.
_QUANTIZING = re.compile(r"QLinear|Integer|QGemm|QAttention|(?<!De)Quantize")
_HALF_TYPES: dict[int, Precision] = {onnx.TensorProto.BFLOAT16: "bf16", onnx.TensorProto.FLOAT16: "fp16"}
_PATH = re.compile(
    r"(?<![\w:/.])/(?:home|Users|root|mnt|media|data|opt|usr|tmp|var|srv|workspace|content)/[^\s\"'(),:]+"
    r"|\b[A-Za-z]:\\[^\s\"'(),:]+"
)
_MAX_PATHS = 5


def describe(path: Path, name: str) -> ModelInfo:
    """Read what a model declares. Messages call the file `name`."""
    model = read_proto(path, name)
    if not model.graph.output:
        raise Refused(f"{name} declares no outputs, so there is nothing to build or compare. Export it with outputs.")
    files = external_files(model, path.parent, name)
    paths = _paths_in_docs(model)
    model = _with_functions_inlined(model)
    nodes = list(nodes_in(model))
    operators = Counter(n.op_type if n.domain in _STANDARD_DOMAINS else f"{n.domain}::{n.op_type}" for n in nodes)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
    deciding_shapes = shape_tensors((node.op_type, node.input, node.output) for node in nodes)
    inputs = [_tensor_info(value, f"{name}: input") for value in graph.input if value.name not in weights]
    inputs = [i.replace(is_float_size=i.name in deciding_shapes and "float" in i.dtype) for i in inputs]
    return ModelInfo(
        inputs=tuple(i.replace(is_shape_tensor=i.name in deciding_shapes and _can_hold_a_shape(i)) for i in inputs),
        outputs=tuple(_tensor_info(value, f"{name}: output") for value in _typed_outputs(model)),
        opset=next((entry.version for entry in model.opset_import if entry.domain in _STANDARD_DOMAINS), None),
        ir_version=model.ir_version or None,
        producer=f"{model.producer_name} {model.producer_version}".strip(),
        metadata={_text(entry.key): _text(entry.value) for entry in model.metadata_props},
        operators=dict(operators.most_common()),
        precision=_precision(model, nodes),
        external_files=files,
        paths_in_docs=paths,
    )


def _text(field: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field


def _drop_weights(model: onnx.ModelProto) -> None:
    """Clear large weights, which onnx's native code would copy without needing them."""
    for tensor in tensors_in(model):
        if math.prod(tensor.dims) > MAX_SHAPE_TENSOR_ELEMENTS:
            tensor.ClearField("raw_data")


def _with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    if model.functions:
        _drop_weights(model)
        # If the functions are malformed, each body counts once, and TensorRT reports the error later.
        with contextlib.suppress(RuntimeError, onnx.checker.ValidationError):
            return onnx.inliner.inline_local_functions(model)
    return model


def _typed_outputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Graph editors often leave an output's type out, which TensorRT allows."""
    types = [value.type for value in model.graph.output]
    if any(type_.WhichOneof("value") in (None, "tensor_type") and not type_.tensor_type.elem_type for type_ in types):
        _drop_weights(model)
        with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = onnx.shape_inference.infer_shapes(model)
    return list(model.graph.output)


def _tensor_info(value: onnx.ValueInfoProto, role: str) -> TensorInfo:
    kind, tensor = value.type.WhichOneof("value") or "tensor_type", value.type.tensor_type
    if kind != "tensor_type" or tensor.elem_type == onnx.TensorProto.STRING:
        found = "string" if kind == "tensor_type" else kind.removesuffix("_type").replace("_", " ")
        raise Refused(
            f"{role} {value.name} is of {found} type, but TensorRT takes and returns only tensors of numbers. "
            "Export the model with plain tensors as its inputs and outputs."
        )
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _text(dim.dim_param) or None
        for dim in tensor.shape.dim
    )
    # Behind a plugin node the type may be unknown, and TensorRT's default is float32.
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
    return TensorInfo(name=_text(value.name), dtype=dtype.name, shape=shape if tensor.HasField("shape") else None)


def _can_hold_a_shape(tensor: TensorInfo) -> bool:
    sizes = [size for size in tensor.shape or () if isinstance(size, int)]
    is_static = len(sizes) == len(tensor.shape or ())
    return tensor.dtype in ("int32", "int64") and is_static and math.prod(sizes) <= MAX_SHAPE_TENSOR_ELEMENTS


def _precision(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> Precision:
    if any(_QUANTIZING.search(node.op_type) for node in nodes):
        return "quantized"
    stored = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    stored |= {tensor.name: tensor.data_type for graph in graphs_in(model) for tensor in graph.initializer}
    stored |= {out: a.t.data_type for node in nodes for a in node.attribute if a.HasField("t") for out in node.output}
    # A half-precision tensor that is only ever widened loses nothing; a cast to half precision always does.
    used = {stored.get(name) for node in nodes if node.op_type not in ("Cast", "Shape") for name in node.input}
    used |= {a.i for node in nodes if node.op_type == "Cast" for a in node.attribute if a.name == "to"}
    used |= {value.type.tensor_type.elem_type for value in model.graph.output}
    return next((precision for dtype, precision in _HALF_TYPES.items() if dtype in used), "fp32")


def _paths_in_docs(model: onnx.ModelProto) -> tuple[str, ...]:
    parts: list[onnx.ModelProto | onnx.GraphProto | onnx.NodeProto] = [model, *graphs_in(model), *nodes_in(model)]
    texts = (text for part in parts for text in (part.doc_string, *(entry.value for entry in part.metadata_props)))
    return tuple(dict.fromkeys(path for text in texts for path in _PATH.findall(_text(text))))[:_MAX_PATHS]
