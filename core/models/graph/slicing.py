"""List a graph's nodes, expose its tensors, and cut parts out of it."""

import contextlib
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from core.errors import Refused
from core.models.graph import files
from core.models.graph.describe import describe
from core.models.graph.editing import (
    ancestors,
    keep_only,
    name_of,
    reads,
    shape_tensors_in,
    tensors_by_name,
    turn_into_input,
)
from core.models.graph.evaluation import Array, CannotRun, Evaluator, load_sample, storage_type
from core.models.graph.operands import MAX_SHAPE_TENSOR_ELEMENTS
from core.models.ranges import Sample
from core.models.surgery import Cut, NodeInfo


def outline(path: Path) -> list[NodeInfo]:
    """List the nodes in an order in which they can run."""
    graph = files.load(path).graph
    from_shapes = _derived_from_shapes(graph)

    def holds_data(value: ir.Value) -> bool:
        is_float = isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()
        return is_float and value.name not in from_shapes

    return [
        NodeInfo(
            index=index,
            name=name_of(node),
            op_type=node.op_type,
            inputs=tuple(name_of(value) for value in reads(node)),
            outputs=tuple(value.name for value in node.outputs if value.name),
            floats=tuple(value.name for value in node.outputs if value.name and depth and holds_data(value)),
            constant=depth == 0,
            depth=depth,
        )
        for index, (node, depth) in enumerate(_depths(graph).items())
    ]


def expose(path: Path, tensors: Sequence[str], out: Path) -> None:
    """Write the model with these tensors as further outputs."""
    model = files.load(path)
    add_outputs(model, tensors)
    files.save(model, out)


def evaluate_tensors(path: Path, tensors: Sequence[str], sample: Sample, folder: Path) -> dict[str, Path]:
    """Compute some of a model's tensors, and write each to a file in the folder."""
    model = files.load(path)
    paths = {name: folder / f"tensor-{number}.npy" for number, name in enumerate(tensors)}
    for name, array in Evaluator(model, tensors)(load_sample(model, sample)).items():
        np.save(paths[name], array)
    return paths


def add_outputs(model: ir.Model, tensors: Sequence[str]) -> None:
    """Make outputs of these tensors of the main graph."""
    computed = {value.name: value for node in model.graph for value in node.outputs if value.name}
    for name in tensors:
        if name not in computed:
            raise Refused(f"No node of the model's main graph computes a tensor named {name}.")
        if not isinstance(computed[name].type, ir.TensorType):
            raise Refused(f"{name} cannot be an output: it is not a tensor, or ONNX cannot work out its type.")
        if not computed[name].is_graph_output():
            model.graph.outputs.append(computed[name])


def cut(path: Path, indices: Collection[int], sample: Sample, folder: Path, keep_dynamic: bool = False) -> Cut:
    """Keep only these nodes of the outline, and the constants that they need.

    Tensors that enter the part become its inputs, with the values that they have on `sample`; those that hold shapes
    become constants. Tensors that leave it become its outputs. Shapes are fixed at the sample's, unless
    `keep_dynamic` asks to leave free the dimensions that are named in the model's inputs.
    """
    model = files.load(path)
    if not indices or min(indices) < 0 or max(indices) >= len(model.graph):
        raise Refused(f"A cut needs at least one node, and only indices from 0 to {len(model.graph) - 1}.")
    entering, leaving = _boundary(model.graph, indices)
    arrays, real_values = _values_of(model, entering, leaving, sample)
    declared = [dim for value in model.graph.inputs for dim in value.shape or ()] if keep_dynamic else []
    free = {dim.value for dim in declared if isinstance(dim, ir.SymbolicDim) and dim.value}
    shapes, original_inputs = shape_tensors_in(model) | _derived_from_shapes(model.graph), set(model.graph.inputs)

    for value in entering:
        array = arrays[name_of(value)]
        edge = value if value in original_inputs else turn_into_input(value)
        dtype = edge.dtype = value.dtype or ir.DataType.from_numpy(array.dtype)
        if edge.name in shapes and array.size <= MAX_SHAPE_TENSOR_ELEMENTS:
            model.graph.inputs.remove(edge)
            edge.const_value, edge.shape = ir.tensor(array.astype(dtype.numpy())), ir.Shape(array.shape)
            model.graph.register_initializer(edge)
        else:
            known = list(value.shape) if value.shape is not None and len(value.shape) == array.ndim else array.shape
            edge.shape = ir.Shape([d if str(d) in free else size for d, size in zip(known, array.shape, strict=True)])
    keep_only(model, leaving)
    _type_again(model, arrays, free)

    out = folder / "model.onnx"
    files.save(model, out)
    inputs = {name_of(value): folder / f"input-{i}.npy" for i, value in enumerate(model.graph.inputs)}
    for value in model.graph.inputs:
        np.save(inputs[name_of(value)], arrays[name_of(value)].astype(storage_type(value.dtype or ir.DataType.FLOAT)))
    return Cut(model=out, info=describe(out, "The cut model"), inputs=inputs, real_values=real_values)


def _depths(graph: ir.Graph) -> dict[ir.Node, int]:
    depths: dict[ir.Node, int] = {}
    for node in graph:
        above = [depths[producer] for value in reads(node) if (producer := value.producer()) is not None]
        varies = any(above) or any(value.is_graph_input() for value in reads(node)) or node.op_type.startswith("Random")
        depths[node] = 1 + max(above, default=0) if varies else 0
    return depths


def _boundary(graph: ir.Graph, indices: Collection[int]) -> tuple[list[ir.Value], list[ir.Value]]:
    """The tensors that enter the chosen nodes from outside, and those that leave them."""
    depths, nodes = _depths(graph), list(graph)
    kept = {nodes[index] for index in indices}
    # Constants are computed in the part, and so are sequences, which cannot be inputs.
    for node in reversed(nodes):
        for value in reads(node) if node in kept else ():
            producer = value.producer()
            if producer is not None and (depths[producer] == 0 or not _may_be_tensor(value)):
                kept.add(producer)
    inside = [node for node in nodes if node in kept]
    read_inside = dict.fromkeys(value for node in inside for value in reads(node))
    read_outside = {*graph.outputs, *(value for node in nodes if node not in kept for value in reads(node))}
    entering = [value for value in read_inside if value.producer() not in kept and not value.is_initializer()]
    leaving = []
    for node in [node for node in inside if depths[node]] or inside:
        results = [value for value in node.outputs if value.name and _may_be_tensor(value)]
        is_read_inside = any(value in read_inside for value in node.outputs)
        leaving += [value for value in results if value in read_outside] or ([] if is_read_inside else results[:1])
    if not leaving:
        raise Refused("These nodes compute no tensor that could be an output. Keep more of the model.")
    return entering, leaving


def _may_be_tensor(value: ir.Value) -> bool:
    return value.type is None or isinstance(value.type, ir.TensorType)


def _derived_from_shapes(graph: ir.Graph) -> set[str]:
    """The tensors that depend on nothing but shapes and constants."""
    depths, derived = _depths(graph), set[str]()
    for node in graph:
        varying = [v for v in reads(node) if v.is_graph_input() or ((maker := v.producer()) and depths[maker])]
        if node.op_type in ("Shape", "Size") or (varying and all(value.name in derived for value in varying)):
            derived |= {name_of(value) for value in node.outputs}
    return derived


def _values_of(
    model: ir.Model, entering: Sequence[ir.Value], leaving: Sequence[ir.Value], sample: Sample
) -> tuple[dict[str, Array], bool]:
    """Arrays for all that enters and, where that alone tells their rank, for what leaves; and whether they are real."""
    feeds = load_sample(model, sample)
    pinned = model.clone()
    for value in pinned.graph.inputs:
        value.shape = ir.Shape(feeds[name_of(value)].shape)
    needed = [name_of(value) for value in entering if value.name not in feeds]
    unranked = [name_of(value) for value in leaving if value.shape is None or value.type is None]
    if unranked:
        with contextlib.suppress(CannotRun):
            return feeds | Evaluator(pinned, needed + unranked)(feeds), True
    with contextlib.suppress(CannotRun):
        return feeds | (Evaluator(pinned, needed)(feeds) if needed else {}), True

    files.infer_types(pinned)
    values = tensors_by_name(pinned)
    sizes = {
        str(dim): size
        for value in model.graph.inputs
        for dim, size in zip(value.shape or (), feeds[name_of(value)].shape, strict=False)
    }
    # Replacing only the plugin nodes' outputs lets the rest run, which keeps shapes and indices consistent.
    plugins = [n for n in ancestors(values[name] for name in needed) if not onnx.defs.has(n.op_type, n.domain)]
    results = [value for node in plugins for value in node.outputs if value.uses() or value.name in needed]
    with contextlib.suppress(Refused):
        seeded = {name_of(value): _seeded(value, sizes) for value in results}
        return feeds | Evaluator(pinned, needed, given=list(seeded))(feeds | seeded), False
    if unknown := sorted(shape_tensors_in(model).intersection(needed)):
        raise Refused(f"The model cannot be cut at {unknown[0]}: it holds a shape that ONNX Runtime cannot compute.")
    return feeds | {name: _seeded(values[name], sizes) for name in needed}, False


def _seeded(value: ir.Value, sizes: Mapping[str, int]) -> Array:
    if value.dtype is None or value.shape is None:
        raise Refused(f"The model cannot be cut at {value.name}: neither ONNX nor ONNX Runtime can tell its shape.")
    shape = [dim if isinstance(dim, int) else sizes.get(str(dim), 1) for dim in value.shape]
    rng = np.random.default_rng(zlib.crc32(name_of(value).encode()))
    # Zero is the one index that is always in range.
    data = rng.standard_normal(shape) if value.dtype.is_floating_point() else np.zeros(shape)
    return np.asarray(data, storage_type(value.dtype))


def _type_again(model: ir.Model, arrays: Mapping[str, Array], free: set[str]) -> None:
    """Work out the part's shapes from its new inputs."""
    for value in (value for node in model.graph for value in node.outputs):
        if (array := arrays.get(name_of(value))) is not None and value.shape is None:
            value.dtype = value.dtype or ir.DataType.from_numpy(array.dtype)
            value.shape = ir.Shape([None] * array.ndim)
        elif value.shape is not None:
            value.shape = ir.Shape([dim if isinstance(dim, int) or str(dim) in free else None for dim in value.shape])
    files.infer_types(model, outputs_too=True)
    for value in model.graph.outputs:
        # TensorRT's parser wants a type, and float32 is its own default behind a plugin.
        value.dtype = value.dtype or ir.DataType.FLOAT
