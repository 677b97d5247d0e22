"""Store a bias as floats. ONNX Runtime's quantizer stores it as INT32, which TensorRT cannot dequantize."""

import onnx_ir as ir

from core.models.graph.editing import constant_of
from core.models.rewrites.constants_folded import fold


def apply(model: ir.Model) -> ir.Model | None:
    return model if fold(model, [node.outputs[0] for node in model.graph if _is_int32_weight(node)]) else None


def _is_int32_weight(node: ir.Node) -> bool:
    if node.op_type != "DequantizeLinear" or node.outputs[0].is_graph_output() or node.outputs[0].dtype is None:
        return False
    operands = [constant_of(value) for value in node.inputs if value is not None]
    return None not in operands and operands[0] is not None and operands[0].dtype == ir.DataType.INT32
