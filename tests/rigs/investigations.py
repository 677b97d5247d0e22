"""Models with a fault in a known place, and a runner that gets their numbers wrong."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto as T

from core.investigations import lifecycle
from core.investigations.graph import Graph
from core.models.surgery import NodeInfo
from runners.install import install
from tests.rigs.homes import Bench
from tests.rigs.models import constant, node, save, value

FAULTY = "faulty"


def open_faulty_bench(folder):
    """A home whose runner `faulty` is ONNX Runtime with the faults in faulty_runtime.py."""
    shutil.copy(Path(__file__).with_name("faulty_runtime.py"), folder / "sitecustomize.py")
    settings = f"""
        [runners.{FAULTY}]
        python = "{sys.executable}"
        product = "ort"
        version = "{onnxruntime.__version__}"
        environment = {{ PYTHONPATH = "{folder}" }}
    """
    bench = Bench(folder / "home", settings=settings)
    install(bench.home.catalog, bench.home.site, FAULTY, None)
    return bench


def begin(bench, judged, kind, *, releases=(), budget=None):
    """Start an investigation of the first bad cell, and return its id."""
    with bench.active():
        plan = lifecycle.plan_for(bench.home, judged, kind, judged.bad_cells[0], releases=releases, budget=budget)
        return lifecycle.start(bench.home, plan)


def investigate(bench, judged, kind, **options):
    with bench.active():
        finding = lifecycle.wait(bench.home, begin(bench, judged, kind, **options)).finding
    assert finding.trouble is None
    return finding


def chain(path, *operators):
    """One node after another, each named after its operator and place: Tanh0, Abs1."""
    nodes = [node(kind, [f"t{i}"], [f"t{i + 1}"], name=f"{kind}{i}") for i, kind in enumerate(operators)]
    return save(path, nodes, [value("t0", T.FLOAT, [4, 32])], [value(f"t{len(nodes)}", T.FLOAT, [4, 32])])


def sprawling(path, blocks=250, at=37, identities=0):
    """Nine nodes a block: two branches, and a reshape by a computed shape. One block ends in a self-attention.

    Identity nodes make the graph longer to search, and hardly slower to build.
    """
    shape, nodes, last = ["batch", 4, 64, 64], [], "x"
    weights = [constant("w", np.random.default_rng(0).normal(0, 0.02, (64, 64)), np.float16)]
    for i in range(blocks):
        steps = {
            "matmul": ("MatMul", last, "w"),
            "tanh": ("Tanh", f"{i}/matmul"),
            "gate": ("Sigmoid", last),
            "gated": ("Mul", f"{i}/tanh", f"{i}/gate"),
            "shape": ("Shape", last),
            "reshape": ("Reshape", f"{i}/gated", f"{i}/shape"),
            "relu": ("Relu", f"{i}/reshape"),
            "mixed": ("Sub", f"{i}/relu", f"{i}/gated"),
            "add": ("Add", f"{i}/mixed", last),
        }
        if i == at:
            steps["attention"] = ("Attention", *[f"{i}/add"] * 3)
        nodes += [node(op, reads, [f"{i}/{name}"], name=f"block{i}/{name}") for name, (op, *reads) in steps.items()]
        for extra in range(identities):
            nodes.append(node("Identity", nodes[-1].output, [f"{i}/same{extra}"], name=f"block{i}/same{extra}"))
        last = nodes[-1].output[0]
    return save(path, nodes, [value("x", T.FLOAT16, shape)], [value(last, T.FLOAT16, shape)], weights, opset=23)


def graph_of(parents, operators=None):
    """A graph in which node i reads the nodes parents[i], and writes the tensor t<i>."""
    return Graph(
        [
            NodeInfo(
                index=i,
                name=f"n{i}",
                op_type=operators[i] if operators else "Add",
                inputs=tuple(f"t{parent}" for parent in reads) or ("x",),
                outputs=(f"t{i}",),
                floats=(f"t{i}",),
                constant=False,
                depth=i + 1,
            )
            for i, reads in enumerate(parents)
        ]
    )


def residual(count):
    """The parents in a chain where every third node also reads the third before it."""
    return [[p for p in ([i - 1, i - 3] if i % 3 == 0 else [i - 1]) if p >= 0] for i in range(count)]


def mean(path):
    """TensorRT-RTX 1.5 and 1.6 get Mean wrong by 100 %. Returns the model and its inputs."""
    shapes = {"a": [1, 3, 32, 32], "b": [1, 3, 32, 32], "c": [32]}
    nodes = [node("Mean", ["a"], ["one"]), node("Mean", list(shapes), ["three"])]
    inputs = [value(name, T.FLOAT16, shape) for name, shape in shapes.items()]
    save(path, nodes, inputs, [value(name, T.FLOAT16, shapes["a"]) for name in ("one", "three")])
    rng = np.random.default_rng(0)
    return path, {name: rng.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}


def logsumexp(path):
    """TensorRT-RTX 1.5 and 1.6 give infinity for values near 250."""
    nodes = [node("ReduceLogSumExp", ["x"], ["y"], axes=[1], keepdims=0)]
    save(path, nodes, [value("x", T.FLOAT, [1, 4])], [value("y", T.FLOAT, [1])], opset=13)
    return path, {"x": np.float32([[240, 251, 249, 253]])}
