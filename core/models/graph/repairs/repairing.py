"""Apply every repair that a model needs. Each is described by a clause about the repaired copy."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, names_in, remove_if_unused, values_in
from core.models.graph.precision import widen
from core.models.graph.reading import nodes_in, read_proto
from core.models.graph.repairs import declarations, nms, quantizers, versions

StandIn = Callable[[ir.Node, Builder], list[ir.Value]]
STAND_IN_OPSET = 13
"""The stand-ins are written for this operator set, and hold in all later ones."""


def repair_file(path: Path, out: Path, keep_bf16: bool = False) -> list[str]:
    """Write the repaired model, and say what was done. A graph that will be rounded later needs its BF16 types."""
    names = Counter(node.name for node in nodes_in(read_proto(path, path.name)) if node.name)
    done = ["nodes that shared a name have their own"] if max(names.values(), default=0) > 1 else []
    model, repairs = repair(files.load(path))
    if not keep_bf16 and any(value.dtype == ir.DataType.BFLOAT16 for value in values_in(model)):
        widen(model)
        repairs.append("BF16 nodes compute in FP32")
    files.save(model, out)
    return done + repairs


def repair(model: ir.Model) -> tuple[ir.Model, list[str]]:
    """Return the repaired model and what was done. The given model is changed, and must not be used again."""
    done = [*versions.settle_domains(model), *versions.drop_unknown_attributes(model)]
    declared = declarations.forget_declarations(model)
    done += declarations.stale_declarations(model, declared)

    opset, early = versions.opset_of(model), versions.early_nodes(model)
    needed = max(versions.OLDEST_OPSET, *early.values(), STAND_IN_OPSET if _stand_ins(model) else 0)
    if needed > opset:
        for node in model.graph.all_nodes():
            # The default axis of TensorRT's Q/DQ changed along with that of ONNX's.
            if opset < STAND_IN_OPSET and node.op_type in quantizers.QUANTIZERS | quantizers.DEQUANTIZERS:
                node.attributes.setdefault("axis", ir.AttrInt64("axis", 0))
        reason = f", which {max(early, key=early.__getitem__).op_type} needs" if needed in early.values() else ""
        model = versions.with_opset(model, needed)
        done += [f"the opset is {needed}{reason}, instead of {opset}"] if versions.opset_of(model) == needed else []
    done += versions.respell_modes(model)
    if versions.opset_of(model) >= STAND_IN_OPSET:
        done += _replace_nodes(model)

    declarations.forget_declarations(model)
    if promoted := list(declarations.promote_operands(model)):
        declarations.forget_declarations(model)
    declarations.restore_output_types(model, declared)
    return model, list(dict.fromkeys([*done, *promoted, *versions.lower_versions(model)]))


def _stand_ins(model: ir.Model) -> dict[ir.Node, StandIn]:
    found: dict[ir.Node, StandIn] = {}
    for node in model.graph.all_nodes():
        if node.op_type in nms.PLUGINS and len(node.inputs) > 1:
            found[node] = nms.PLUGINS[node.op_type]
        elif quantizers.is_supported(node):
            found[node] = quantizers.quantize if node.op_type in quantizers.QUANTIZERS else quantizers.dequantize
    return found


def _replace_nodes(model: ir.Model) -> Iterator[str]:
    names = names_in(model)
    for node, stand_in in _stand_ins(model).items():
        yield f"{node.op_type} is computed with plain operators"
        for old, new in zip(node.outputs, stand_in(node, Builder(node, names)), strict=False):
            new.name = old.name or new.name
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        remove_if_unused(node.outputs)
