"""Move the model to opset 17, which every release from TensorRT 8.5 on reads, with ONNX's own converter."""

import onnx_ir as ir

from core.models.graph import files

_OPSET = 17


def apply(model: ir.Model) -> ir.Model | None:
    if model.opset_imports.get("", _OPSET) == _OPSET:
        return None
    converted = files.raise_opset(model, _OPSET)
    return converted if converted.opset_imports[""] == _OPSET else None
