"""Make one more tensor an output. TensorRT must then compute it, and cannot fuse across it."""

import onnx_ir as ir

from core.models.graph.slicing import add_outputs


def apply(model: ir.Model, tensor: str) -> ir.Model | None:
    if any(value.name == tensor for value in model.graph.outputs):
        return None
    add_outputs(model, [tensor])
    return model
