"""Measure the largest magnitude of every tensor. Each is reduced inside the graph, so none is held for long."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from core.models.graph import files
from core.models.graph.editing import Builder, constant_of, name_of, names_in, subgraphs_of
from core.models.graph.evaluation import Array, Evaluator, load_sample
from core.models.graph.precision import widen
from core.models.ranges import FP16_MAX, Overflow, Sample

_CHUNK_ELEMENTS = 2**22


def fp16_overflows(path: Path, samples: Sequence[Sample]) -> list[Overflow]:
    """Run the model in FP32 on the CPU, and list the tensors that exceed FP16's range, in graph order.

    In a loop or a branch, only the weights and results are checked.
    """
    model = files.load(path)
    owners = _owners(model.graph)
    peaks = {value: _peak(tensor.numpy()) for value in owners if (tensor := constant_of(value)) is not None}
    inputs = [value for value in model.graph.inputs if value in owners]
    computed = [value for value in owners if value not in peaks and value.producer() and value.graph is model.graph]
    model.graph.outputs.clear()
    widen(model)
    probes = _add_probes(model, computed)
    evaluate = Evaluator(model, list(probes.values())) if probes and samples else None
    for sample in samples:
        feeds = load_sample(model, sample)
        results = evaluate(feeds) if evaluate else {}
        arrays = {value: feeds[name_of(value)] for value in inputs} | {v: results[name] for v, name in probes.items()}
        peaks |= {value: max(peaks.get(value, 0.0), _peak(array)) for value, array in arrays.items()}
    return [
        Overflow(node=name_of(node), op_type=node.op_type, tensor=name_of(value), peak=peaks[value])
        for value, node in owners.items()
        if peaks.get(value, 0.0) > FP16_MAX
    ]


def _owners(graph: ir.Graph) -> dict[ir.Value, ir.Node]:
    """The tensors that are or may be floating-point, in graph order, each with the first node that touches it."""
    owners: dict[ir.Value, ir.Node] = {}
    for node in graph:
        for subgraph in subgraphs_of(node):
            owners |= {value: inner for value, inner in _owners(subgraph).items() if value not in owners}
        for value in (*node.inputs, *node.outputs):
            if value is None or not value.name:
                continue
            if value.type is None or (isinstance(value.type, ir.TensorType) and value.type.dtype.is_floating_point()):
                owners.setdefault(value, node)
    return owners


def _peak(array: Array) -> float:
    flat = array.reshape(-1)
    chunks = (np.abs(flat[i : i + _CHUNK_ELEMENTS].astype(np.float64)) for i in range(0, flat.size, _CHUNK_ELEMENTS))
    return max((float(chunk.max(initial=0, where=np.isfinite(chunk))) for chunk in chunks), default=0.0)


def _add_probes(model: ir.Model, values: Sequence[ir.Value]) -> dict[ir.Value, str]:
    """Follow each tensor's node with nodes that find its peak, and return the names of their results."""
    names, wanted, probes = names_in(model), set(values), {}
    for node in list(model.graph):
        for value in (value for value in node.outputs if value in wanted):
            result = ir.val(names.fresh(f"{value.name}_peak"), ir.DataType.FLOAT)
            last = ir.node("Identity", [None], outputs=[result], name=result.name)
            node.append(last)
            add = Builder(last, names)
            size = add("Abs", value if value.dtype == ir.DataType.FLOAT else add("Cast", value, to=ir.DataType.FLOAT))
            # FP16 has infinity too, and attention masks use it on purpose.
            is_finite = add("Less", size, add.constant(np.inf, ir.DataType.FLOAT))
            finite = add("Where", is_finite, size, add.constant(0, ir.DataType.FLOAT))
            last.replace_input_with(0, add("ReduceMax", finite, keepdims=0))
            probes[value] = name_of(result)
    return probes
