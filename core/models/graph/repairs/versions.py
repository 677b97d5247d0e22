"""Repairs of versions, domains and attributes. TensorRT finds an operator by its name, and checks little else."""

import functools
from collections.abc import Callable, Iterator

import onnx
import onnx_ir as ir
import onnxruntime

from core.models.conversion import GRID_SAMPLE_RENAMED_IN
from core.models.graph import files
from core.models.graph.editing import standard_nodes

RUNTIME_DOMAINS = ("ai.onnx.ml", "com.microsoft")
"""The domains that ONNX Runtime knows, beside ONNX's own."""
OLDEST_OPSET = 7
"""ONNX Runtime has few kernels for older operator sets."""

_PARKED = "trtdiff.parked"
_GRID_SAMPLE_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@functools.cache
def _schemas() -> dict[str, list[onnx.defs.OpSchema]]:
    found: dict[str, list[onnx.defs.OpSchema]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain:
            found.setdefault(schema.name, []).append(schema)
    return found


def schema_of(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    """A standard operator's definition in this operator set, or its first one if it came later."""
    versions = [] if node.domain else _schemas().get(node.op_type, [])
    return next((schema for schema in reversed(versions) if schema.since_version <= opset), next(iter(versions), None))


def opset_of(model: ir.Model) -> int:
    return model.opset_imports.get("", 1)


def _newest(start: int, versions: Callable[[int], tuple[int, int]]) -> int:
    """ONNX Runtime does not publish its limits, so ask it to open a tiny model at each version."""
    value = functools.partial(onnx.helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT, shape=[1])
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["x"], ["y"])], "probe", [value("x")], [value("y")])
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    for version in range(start, OLDEST_OPSET, -1):
        ir_version, opset = versions(version)
        model = onnx.helper.make_model(
            graph, ir_version=ir_version, opset_imports=[onnx.OperatorSetIdProto(version=opset)]
        )
        try:
            onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors share no base class.
            continue
        return version
    return OLDEST_OPSET


@functools.cache
def newest_ir_version() -> int:
    return _newest(onnx.IR_VERSION, lambda version: (version, 13))


@functools.cache
def newest_opset() -> int:
    return _newest(onnx.defs.onnx_opset_version(), lambda version: (newest_ir_version(), version))


def lower_versions(model: ir.Model) -> Iterator[str]:
    if model.ir_version > newest_ir_version():
        yield f"the IR version is {newest_ir_version()} instead of {model.ir_version}"
        model.ir_version = newest_ir_version()
    opset = opset_of(model)
    schemas = filter(None, (schema_of(node, opset) for node in model.graph.all_nodes()))
    if opset > newest_opset() and all(schema.since_version <= newest_opset() for schema in schemas):
        yield f"the opset is {newest_opset()} instead of {opset}, which changes none of its operators"
        model.opset_imports[""] = newest_opset()


def settle_domains(model: ir.Model) -> Iterator[str]:
    for node in model.graph.all_nodes():
        if node.domain in RUNTIME_DOMAINS and node.domain not in model.opset_imports:
            yield f"the domain {node.domain} is declared"
            model.opset_imports[node.domain] = 1
        elif node.domain not in ("", *RUNTIME_DOMAINS) and node.op_type in _schemas():
            yield f"{node.domain}::{node.op_type} is ONNX's own {node.op_type}, as it is for TensorRT"
            node.domain = ""


def drop_unknown_attributes(model: ir.Model) -> Iterator[str]:
    """An attribute that another version of the operator has may carry meaning, so it stays."""
    for node in model.graph.all_nodes():
        if not node.domain and node.op_type in _schemas():
            known = {name for schema in _schemas()[node.op_type] for name in schema.attributes}
            for name in [name for name in node.attributes if name not in known]:
                yield f"{node.op_type} has no attribute {name}, which ONNX does not define"
                del node.attributes[name]


def early_nodes(model: ir.Model) -> dict[ir.Node, int]:
    """The nodes whose operators are newer than the model's operator set, and the set that brought each."""
    opset = opset_of(model)
    schemas = {node: schema_of(node, opset) for node in model.graph.all_nodes()}
    return {node: schema.since_version for node, schema in schemas.items() if schema and schema.since_version > opset}


def with_opset(model: ir.Model, opset: int) -> ir.Model:
    """Raise the operator set. ONNX's converter stops at operators that it does not know, so they are hidden from it."""
    early = early_nodes(model)
    for node in model.graph.all_nodes():
        if node in early or not (node.domain or node.op_type in _schemas()):
            node.domain = _PARKED
        model.opset_imports.setdefault(node.domain, 1)
    raised = files.raise_opset(model, opset)
    for node in raised.graph.all_nodes():
        node.domain = "" if node.domain == _PARKED else node.domain
    raised.opset_imports.pop(_PARKED, None)
    return raised


def respell_modes(model: ir.Model) -> Iterator[str]:
    renamed = opset_of(model) >= GRID_SAMPLE_RENAMED_IN
    spellings = _GRID_SAMPLE_MODES if renamed else {new: old for old, new in _GRID_SAMPLE_MODES.items()}
    for node in standard_nodes(model, "GridSample"):
        if (mode := node.attributes.get_string("mode", "")) in spellings:
            yield f"GridSample's mode {mode} is spelled {spellings[mode]}"
            node.attributes["mode"] = ir.AttrString("mode", spellings[mode])
