"""Make an input INT64 if its values decide a shape. TensorRT takes only integers there."""

import onnx_ir as ir

from core.models.graph.editing import FLOAT_TYPES, Builder, names_in, shape_tensors_in


def apply(model: ir.Model) -> ir.Model | None:
    deciding, names = shape_tensors_in(model), names_in(model)
    inputs = [value for value in model.graph.inputs if value.name in deciding and value.dtype in FLOAT_TYPES]
    for value in inputs:
        if uses := [use for use in value.uses() if use.node.op_type != "Cast"]:
            as_before = Builder(model.graph[0], names)("Cast", value, to=value.dtype)
            for reader, position in uses:
                reader.replace_input_with(position, as_before)
        value.type = ir.TensorType(ir.DataType.INT64)
    return model if inputs else None
