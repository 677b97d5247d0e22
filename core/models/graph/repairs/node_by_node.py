"""The last resort: run each node alone, in ONNX Runtime if it can, and else in ONNX's reference evaluator.

That evaluator is slow and has faults of its own, so it gets as few nodes as possible.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx.reference import ReferenceEvaluator

from core.child import is_out_of_memory
from core.errors import Refused
from core.models.graph import files
from core.models.graph.editing import constant_of, name_of, reads
from core.models.graph.repairs.versions import RUNTIME_DOMAINS, newest_ir_version, newest_opset, opset_of, schema_of
from core.models.ranges import Sample
from runners.worker import load_input

Values = dict[str, Any]
Step = Callable[[Values], Sequence[Any]]
_PLAIN_TENSOR = re.compile(r"tensor\((bool|float|float16|double|u?int(8|16|32|64))\)")


def run_file(path: Path, batches: Sequence[Sample], out: Path) -> tuple[list[str], list[str]]:
    """Save outputs as out/<batch>/<index>.npy. Return their names, and the operators that ONNX Runtime did not run."""
    model = files.load(path)
    runner = NodeByNode(model)
    for index, batch in enumerate(batches):
        (out / str(index)).mkdir(parents=True)
        for at, array in enumerate(runner.run({name: load_input(file) for name, file in batch.items()})):
            np.save(out / str(index) / f"{at}.npy", array)
    return [name_of(value) for value in model.graph.outputs], sorted(runner.evaluated)


def _is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.isbuiltin == 1


class NodeByNode:
    """Raises Refused for a node that neither can compute."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._steps: dict[ir.Node, Step] = {}
        self._last_reader = {value: node for node in model.graph for value in reads(node)}
        self.evaluated: set[str] = set()
        for node in model.graph.all_nodes():
            if node.domain not in RUNTIME_DOMAINS and not schema_of(node, opset_of(model)):
                raise Refused(f"{node.op_type} is not an operator of ONNX, and trtdiff has no stand-in for it.")

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """Return the outputs. Types that NumPy lacks are float32, both here and in `feeds`."""
        graph = self._model.graph
        known = {v: np.asarray(feeds[name_of(v)], v.dtype.numpy() if v.dtype else None) for v in graph.inputs}

        def value_of(value: ir.Value) -> Any:
            return known[value] if value in known or (tensor := constant_of(value)) is None else tensor.numpy()

        for node in graph:
            results = self._compute(node, {name_of(value): value_of(value) for value in reads(node)})
            for value, result in zip((value for value in node.outputs if value.name), results, strict=True):
                known[value] = np.asarray(result) if isinstance(result, np.generic) else result
            for value in reads(node):
                if self._last_reader[value] is node and not value.is_graph_output():
                    known.pop(value, None)
        outputs = [np.asarray(value_of(value)) for value in graph.outputs]
        return [array if _is_plain(array) else array.astype(np.float32) for array in outputs]

    def _compute(self, node: ir.Node, operands: Values) -> Sequence[Any]:
        makers = [lambda: self._steps[node]] if node in self._steps else [partial(self._in_runtime, node, operands)]
        for make in *makers, partial(self._in_evaluator, node):
            try:
                self._steps[node] = step = make()
                return step(operands)
            # Neither library's errors share a base class.
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                reason = " ".join(str(error.__cause__ or error).split())
        raise Refused(f"ONNX's reference evaluator cannot compute the {node.op_type} node {node.name}: {reason}")

    def _alone(self, node: ir.Node, inputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        outputs = [onnx.ValueInfoProto(name=value.name) for value in node.outputs if value.name]
        graph = onnx.helper.make_graph([ir.serde.serialize_node(node)], "alone", inputs, outputs)
        versions = {**self._model.opset_imports, "": self._opset_for(node)}
        opsets = [onnx.helper.make_opsetid(*entry) for entry in versions.items()]
        return onnx.helper.make_model(graph, ir_version=newest_ir_version(), opset_imports=opsets)

    def _opset_for(self, node: ir.Node) -> int:
        """An operator set that has the right version of the operator, and if possible one that ONNX Runtime knows."""
        opset = opset_of(self._model)
        schema = schema_of(node, opset)
        return max(min(opset, newest_opset()), schema.since_version if schema else 0)

    def _in_runtime(self, node: ir.Node, operands: Values) -> Step:
        if not all(map(_is_plain, operands.values())):
            raise TypeError("ONNX Runtime takes only NumPy's own types")
        types = {name: onnx.helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in operands.items()}
        inputs = [onnx.helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()]
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads, options.enable_cpu_mem_arena = 4, 1, False
        model = self._alone(node, inputs)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        if not all(_PLAIN_TENSOR.fullmatch(output.type) for output in session.get_outputs()):
            raise TypeError("ONNX Runtime gives only NumPy's own types")
        return partial(session.run, None)

    def _in_evaluator(self, node: ir.Node) -> Step:
        inputs = [onnx.ValueInfoProto(name=value.name) for value in reads(node)]
        evaluator = ReferenceEvaluator(self._alone(node, inputs))
        self.evaluated.add(node.op_type)
        return lambda operands: list(evaluator.run(None, operands))
