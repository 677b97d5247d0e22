"""Repairs of types and shapes. TensorRT works them out by itself, and promotes operands whose types differ."""

from collections.abc import Iterator, Sequence

import onnx
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, Names, names_in
from core.models.graph.repairs.versions import opset_of, schema_of
from core.wording import counted

Declared = dict[str | None, tuple[ir.DataType | None, ir.Shape | None]]

_T = ir.DataType
_NARROWEST_FIRST = (_T.BOOL, _T.INT8, _T.UINT8, _T.INT32, _T.INT64, _T.FLOAT16, _T.BFLOAT16, _T.FLOAT, _T.DOUBLE)


def _computed(model: ir.Model) -> list[ir.Value]:
    return [value for node in model.graph.all_nodes() for value in node.outputs if value.name]


def forget_declarations(model: ir.Model) -> Declared:
    """Work out every computed tensor's type and shape anew, and return those that the model stated."""
    declared = {value.name: (value.dtype, value.shape) for value in _computed(model)}
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None
            # Nothing else tells what an operator from outside ONNX gives.
            value.type = None if schema_of(node, opset_of(model)) else value.type
    files.infer_types(model)
    return declared


def _contradict(one: ir.Shape | None, other: ir.Shape | None) -> bool:
    if one is None or other is None:
        return False
    sizes = zip(one, other, strict=False)
    return len(one) != len(other) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)


def stale_declarations(model: ir.Model, declared: Declared) -> Iterator[str]:
    stale = []
    for value in _computed(model):
        dtype, shape = declared.get(value.name, (None, None))
        if _contradict(shape, value.shape) or (dtype and value.dtype and dtype != value.dtype):
            stale.append(value.name or "")
    if stale:
        which = stale[0] + (f" and {counted(len(stale) - 1, 'other tensor')}" if stale[1:] else "")
        yield f"the stated type or shape of {which} is replaced by the real one"


def restore_output_types(model: ir.Model, declared: Declared) -> None:
    """TensorRT gives each output the type that the model states for it."""
    graph, names = model.graph, names_in(model)
    for position, value in enumerate(list(graph.outputs)):
        dtype = declared.get(value.name, (None,))[0]
        if dtype and value.dtype != dtype and value.producer() and not isinstance(value.type, ir.SequenceType):
            graph.outputs[position] = output = ir.val(value.name, dtype)
            value.name = names.fresh(f"{value.name}_computed")
            graph.append(
                ir.node("Cast", [value], {"to": dtype}, outputs=[output], name=names.fresh(f"{value.name}/Cast"))
            )


def promote_operands(model: ir.Model) -> Iterator[str]:
    names = names_in(model)
    for node in list(model.graph.all_nodes()):
        if (schema := schema_of(node, opset_of(model))) and _promote(node, schema, names):
            yield f"the operands of {node.op_type} are cast to the types that ONNX asks for"


def _by_parameter(
    values: Sequence[ir.Value | None], formal: Sequence[onnx.defs.OpSchema.FormalParameter]
) -> Iterator[tuple[str, int, ir.Value]]:
    for position, value in enumerate(values if formal else ()):
        parameter = formal[min(position, len(formal) - 1)]
        if value is not None and parameter.is_homogeneous and isinstance(value.type, ir.TensorType):
            yield parameter.type_str, position, value


def _promote(node: ir.Node, schema: onnx.defs.OpSchema, names: Names) -> bool:
    """Give the operands that share a type parameter the widest of their types, and pass that on to the outputs."""
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    operands = [entry for entry in _by_parameter(node.inputs, schema.inputs) if entry[2].dtype in _NARROWEST_FIRST]
    chosen: dict[str, ir.DataType] = {}
    for parameter, _, value in operands:
        assert value.dtype
        only_int64 = list(allowed.get(parameter, [parameter])) == ["tensor(int64)"] and value.dtype.is_integer()
        dtypes = {_T.INT64 if only_int64 else value.dtype, chosen.get(parameter, value.dtype)}
        chosen[parameter] = _T.FLOAT if dtypes == {_T.FLOAT16, _T.BFLOAT16} else max(dtypes, key=_NARROWEST_FIRST.index)
    loose = [(chosen[name], position, value) for name, position, value in operands if value.dtype != chosen[name]]
    for dtype, position, value in loose:
        cast = Builder(node, names)("Cast", value, to=dtype)
        cast.dtype = dtype
        node.replace_input_with(position, cast)
    for parameter, _, value in _by_parameter(node.outputs, schema.outputs):
        if parameter in chosen and parameter in allowed:
            value.type = ir.TensorType(chosen[parameter])
    return bool(loose)
