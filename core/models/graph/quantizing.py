"""INT8 Q/DQ graphs in the form that TensorRT takes: symmetric, with float weights and biases.

ONNX Runtime's quantizer measures the ranges and places the nodes. It runs once, on every node that can take INT8.
Nodes are given back their float inputs afterwards, so a search can try many sets on one calibration.
"""

import logging
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass
from onnxruntime import quantization

from core.errors import Refused
from core.models.graph import files
from core.models.graph.editing import constant_of, name_of, remove_if_unused
from core.models.graph.evaluation import Array, attempt, load_sample
from core.models.ranges import Sample

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_PER_CHANNEL_OPSET = 13
_FOR_TENSORRT = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "AddQDQPairToWeight": True,
    "QuantizeBias": False,
    "OpTypesToExcludeOutputQuantization": _WEIGHTED,
}


def quantizable(model: ir.Model) -> list[str]:
    """The convolutions and matrix products that have FP32 weights. Those in loops and branches are left out."""
    weights = {node: constant_of(node.inputs[1]) for node in model.graph if node.op_type in _WEIGHTED}
    return [
        name_of(node)
        for node, weight in weights.items()
        if not node.domain and weight is not None and weight.dtype == ir.DataType.FLOAT and len(weight.shape) > 1
    ]


class _Feeds(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[dict[str, Array]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantize(model: ir.Model, samples: Sequence[Sample]) -> ir.Model:
    """Return a copy with Q/DQ in front of every quantizable node, scaled to the largest values on these samples."""
    if not (nodes := quantizable(model)):
        raise Refused("The model has no convolution or matrix product with FP32 weights, so nothing can be quantized.")
    source = model.clone()
    if source.opset_imports.get("", 0) < _PER_CHANNEL_OPSET:
        source = files.raise_opset(source, _PER_CHANNEL_OPSET)
    if (opset := source.opset_imports.get("", 0)) < _PER_CHANNEL_OPSET:
        raise Refused(f"INT8 needs opset {_PER_CHANNEL_OPSET}, and opset {opset} cannot be raised. Export it again.")
    LiftConstantsToInitializersPass(size_limit=1)(source)
    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder) / "model.onnx", Path(folder) / "quantized.onnx"
        files.save(source, before)
        attempt(
            lambda: quantization.quantize_static(
                before,
                after,
                _Feeds(load_sample(model, sample) for sample in samples),
                op_types_to_quantize=list(_WEIGHTED),
                nodes_to_quantize=nodes,
                per_channel=True,
                extra_options=_FOR_TENSORRT,
            )
        )
        quantized = files.load(after)
    # The quantizer declares every domain that ONNX Runtime knows.
    for domain in quantized.opset_imports.keys() - source.opset_imports.keys():
        del quantized.opset_imports[domain]
    return quantized


def keep_quantized(model: ir.Model, names: Collection[str]) -> None:
    """Give every other node of a quantized model its float inputs back.

    A residual sum keeps its quantized input where a convolution reads that too, since TensorRT then fuses it.
    """
    for dequantize in [node for node in model.graph if node.op_type == "DequantizeLinear"]:
        rounded, integers = dequantize.outputs[0], dequantize.inputs[0]
        producer = integers.producer() if integers else None
        if producer is None or (source := producer.inputs[0]) is None:
            continue
        feeds_convolution = any(node.name in names and node.op_type == "Conv" for node in rounded.consumers())
        for node, position in rounded.uses():
            if node.name not in names and not (feeds_convolution and node.op_type == "Add"):
                node.replace_input_with(position, source)
        if rounded.is_graph_output():
            source.name, rounded.name = rounded.name, source.name
            model.graph.outputs[model.graph.outputs.index(rounded)] = source
        remove_if_unused([rounded])
