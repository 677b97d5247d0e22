"""Time of the work on models, for a wide graph and for heavy weights. Needs 9 GB of disk."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from core.child import LazyModule, in_child
from core.models.conversion import Conversion
from core.models.inspect import inspect_model
from core.models.operations import convert, cut, fp16_overflows, outline


def write_chain(path, blocks, width, is_external):
    """Residual blocks of three nodes, each with a square weight."""
    nodes, weights, data = [], [], np.full((width, width), 1 / width, np.float32)
    for i in range(blocks):
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"m{i}"]),
            helper.make_node("Tanh", [f"m{i}"], [f"t{i}"]),
            helper.make_node("Add", [f"t{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
        weights.append(onnx.numpy_helper.from_array(data, f"w{i}"))
        if is_external:
            with path.with_suffix(".bin").open("ab") as file:
                onnx.external_data_helper.set_external_data(weights[-1], Path(file.name).name, file.tell(), data.nbytes)
                file.write(data)
            weights[-1] = onnx.TensorProto.FromString(without_data(weights[-1]))
    edges = [[helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["n", width])] for i in (0, blocks)]
    graph = helper.make_graph(nodes, "chain", *edges, weights)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)


def without_data(tensor):
    tensor.ClearField("raw_data")
    return tensor.SerializeToString()


def measure(title, blocks, width, is_external):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path, sample = folder / "model.onnx", {"x0": folder / "x.npy"}
        in_child(LazyModule("tests.benchmarks.bench_models").write_chain, doing="Writing")(
            path, blocks, width, is_external
        )
        np.save(sample["x0"], np.ones((2, width), np.float32))
        steps = {
            "inspect": lambda: inspect_model(path),
            "outline": lambda: outline(path),
            "cut": lambda: cut(path, range(blocks, blocks + 6), sample, folder / "part"),
            "ranges": lambda: fp16_overflows(path, [sample]),
            "convert": lambda: convert(path, Conversion(to="fp16"), folder / "fp16.onnx"),
        }
        for step, work in steps.items():
            start_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            work()
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"{title:20}{step:9}{time.perf_counter() - start_s:8.2f}{cpu_s:8.2f}", flush=True)


def main():
    print(f"{'model':20}{'step':9}{'wall s':>8}{'CPU s':>8}")
    measure("9 nodes", 3, 8, is_external=False)
    measure("6,000 nodes", 2000, 8, is_external=False)
    measure("2.0 GB in one file", 30, 4096, is_external=False)
    measure("4.3 GB external", 64, 4096, is_external=True)


if __name__ == "__main__":
    main()
