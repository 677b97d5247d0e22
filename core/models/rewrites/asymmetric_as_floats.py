"""Compute a Q/DQ pair with floats if its zero point is not 0. TensorRT quantizes only symmetrically."""

import numpy as np
import onnx_ir as ir

from core.models.graph.editing import Builder, constant_of, names_in, standard_nodes
from core.models.rewrites.constants_folded import fold


def apply(model: ir.Model) -> ir.Model | None:
    names, weights, is_changed = names_in(model), [], False
    for node in standard_nodes(model, "DequantizeLinear"):
        source, scale, zero_point = (*node.inputs, None)[:3]
        zero, dtype = constant_of(zero_point), node.outputs[0].dtype
        if zero is None or source is None or dtype is None or not zero.numpy().any():
            continue
        quantizer = source.producer()
        if constant_of(source) is not None and node.graph is model.graph:
            weights.append(node.outputs[0])
        elif quantizer and quantizer.op_type == "QuantizeLinear" and zero.size == 1:
            add, limits = Builder(node, names), np.array([zero.dtype.min, zero.dtype.max]) - zero.numpy().item()
            steps = add("Round", add("Div", *quantizer.inputs[:2]))
            add.replace_anchor(add("Mul", add("Clip", steps, *(add.constant(end, dtype) for end in limits)), scale))
            is_changed = True
    return model if fold(model, weights) or is_changed else None
