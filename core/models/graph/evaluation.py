"""Compute a model's tensors with ONNX Runtime on the CPU."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir
import onnxruntime

from core.child import is_out_of_memory
from core.errors import Refused
from core.models.graph import files
from core.models.graph.editing import Builder, keep_only, name_of, names_in, tensors_by_name, turn_into_input
from core.models.graph.precision import widen
from core.models.graph.repairs.node_by_node import NodeByNode
from core.models.graph.repairs.repairing import repair
from core.models.ranges import Sample
from runners.worker import load_input

Array = npt.NDArray[Any]


class CannotRun(Refused):
    """ONNX Runtime refused the model or its inputs."""


def load_sample(model: ir.Model, sample: Sample) -> dict[str, Array]:
    """The arrays for the model's inputs. One picture is repeated to fill a batch of fixed size."""
    names = [name_of(value) for value in model.graph.inputs]
    if missing := [name for name in names if name not in sample]:
        raise Refused(
            f"The model needs a value for its input {missing[0]}, but got only: {', '.join(sample) or 'none'}."
        )
    return {name_of(v): _filling(load_input(sample[name_of(v)]), v) for v in model.graph.inputs}


def _filling(array: Array, value: ir.Value) -> Array:
    batch = value.shape[0] if value.shape else None
    return (
        np.repeat(array, batch, axis=0) if isinstance(batch, int) and batch > 1 and array.shape[:1] == (1,) else array
    )


def storage_type(dtype: ir.DataType) -> np.dtype[Any]:
    """The type in which values are stored: their own, or float32 if NumPy lacks it."""
    return dtype.numpy() if dtype.numpy().isbuiltin == 1 else np.dtype(np.float32)


class Evaluator:
    """Computes the named tensors of a model, running only the nodes that they need.

    Tensors named in `given` are fed instead of computed. A model that ONNX Runtime refuses is repaired as it is for
    the reference. One in a half-precision type that the CPU has no kernels for runs in FP32.
    """

    def __init__(self, model: ir.Model, tensors: Sequence[str], given: Sequence[str] = ()) -> None:
        part = model.clone()
        values = tensors_by_name(part)
        fed = {name: turn_into_input(values[name]) for name in given}
        keep_only(part, [fed.get(name) or values[name] for name in tensors])
        _use_storage_types(part)
        self._tensors = tensors
        self._types = {name_of(value): storage_type(value.dtype or ir.DataType.FLOAT) for value in part.graph.inputs}
        self._run = _runner(part)

    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        typed = {name: np.asarray(feeds[name], dtype, order="C") for name, dtype in self._types.items()}
        return dict(zip(self._tensors, attempt(lambda: self._run(typed)), strict=True))


def _runner(model: ir.Model) -> Callable[[dict[str, Array]], Sequence[Any]]:
    with contextlib.suppress(CannotRun):
        return partial(_open(model).run, None)
    model, _ = repair(model)
    with contextlib.suppress(CannotRun):
        return partial(_open(model).run, None)
    widen(model)
    try:
        return partial(_open(model).run, None)
    except CannotRun as refusal:
        try:
            return NodeByNode(model).run
        except Refused:
            raise refusal from None


def _use_storage_types(model: ir.Model) -> None:
    graph, names = model.graph, names_in(model)

    def is_unknown_to_numpy(value: ir.Value) -> bool:
        return value.dtype is not None and storage_type(value.dtype) != value.dtype.numpy()

    for position, value in enumerate(list(graph.outputs)):
        if is_unknown_to_numpy(value):
            graph.outputs[position] = result = ir.val(names.fresh(f"{value.name}_stored"), ir.DataType.FLOAT)
            graph.append(ir.node("Cast", [value], {"to": ir.DataType.FLOAT}, outputs=[result], name=result.name))
    for value in filter(is_unknown_to_numpy, graph.inputs):
        uses = value.uses()
        narrowed = Builder(graph[0], names)("Cast", value, to=value.dtype)
        narrowed.type, value.type = value.type, ir.TensorType(ir.DataType.FLOAT)
        for node, position in uses:
            node.replace_input_with(position, narrowed)


def _open(model: ir.Model) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Each node is computed as written, in the order written, and its result is freed after its last reader.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        files.save(model, path, max_embedded_bytes=0)
        return attempt(lambda: onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]))


def attempt(call: Callable[[], Any]) -> Any:
    """Turn ONNX Runtime's errors into CannotRun."""
    try:
        return call()
    # ONNX Runtime's errors share no base class.
    except Exception as error:
        if is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split()).rpartition("model.onnx failed:")[2]
        raise CannotRun(f"ONNX Runtime cannot run this model: {reason}") from None
