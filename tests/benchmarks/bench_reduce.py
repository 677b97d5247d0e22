"""Builds and time to reduce a crash on TensorRT-RTX 1.4, beside Polygraphy's `debug reduce`.

Polygraphy needs onnx-graphsurgeon for this. With --large, a graph of 2,251 nodes is reduced as well.
"""

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

from runners.installations import find_installation
from runners.launchers import launcher_for
from tests.benchmarks.bench_matrix import POLYGRAPHY
from tests.paths import CASES
from tests.rigs.homes import Bench
from tests.rigs.investigations import sprawling
from tests.rigs.runners import provide

RUNNER = "rtx-1.4"
ROUNDS = 3
CHECK = """
import tensorrt_rtx as trt
open("builds", "a").write(".")
logger = trt.Logger(trt.Logger.ERROR)
builder = trt.Builder(logger)
network, config = builder.create_network(0), builder.create_builder_config()
parser = trt.OnnxParser(network, logger)
if parser.parse_from_file("polygraphy_debug.onnx"):
    builder.build_serialized_network(network, config)
"""
"""The script that Polygraphy's user has to write. Only a crash ends it with an error."""


def with_trtdiff(bench, model):
    judged = bench.compare(model, runners=[RUNNER])
    started = time.perf_counter()
    found = bench.json("investigate", "reduce", judged.comparison.id, exit=0)
    # The first trial is the cell itself, which is not built again.
    confirming = len(found["cells"]) - 1 - found["builds"]
    return len(found["nodes"]), found["builds"], confirming, time.perf_counter() - started


def with_polygraphy(bench, model, folder):
    site = bench.home.site
    launcher = launcher_for(find_installation(bench.home.catalog, site, RUNNER), site)
    path = filter(None, [launcher.environment.get("PYTHONPATH"), os.environ.get("PYTHONPATH")])
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(path), "CUDA_VISIBLE_DEVICES": ""}
    (folder / "check.py").write_text(CHECK)
    command = [sys.executable, "-c", POLYGRAPHY, "debug", "reduce", model, "-o", "reduced.onnx"]
    command += ["--check", launcher.python, "check.py"]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    nodes = len(onnx.load(folder / "reduced.onnx").graph.node)
    return nodes, len((folder / "builds").read_text()), 0, time.perf_counter() - started


def measure(new_bench, model, scratch):
    """The tools alternate, and each round of trtdiff has an empty home."""
    rounds = {"trtdiff": [], "Polygraphy": []}
    for _ in range(ROUNDS):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        with contextlib.closing(new_bench(folder / "home")) as bench:
            rounds["trtdiff"].append(with_trtdiff(bench, model))
        rounds["Polygraphy"].append(with_polygraphy(bench, model, folder))
    for tool, rows in rounds.items():
        times = "".join(f"{row[-1]:6.1f} s" for row in rows)
        print(f"{model.stem:18} {tool:11}", "{:10} {:7} {:11}".format(*rows[0]), times, flush=True)


def main():
    if not importlib.util.find_spec("onnx_graphsurgeon"):
        sys.exit("Polygraphy needs onnx-graphsurgeon to reduce a model. Install it first.")
    print(f"{'model':18} {'tool':11} {'nodes left':>10} {'builds':>7} {'to confirm':>11} {'times':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        models = [CASES / "builds" / "buried-attention.onnx"]
        if "--large" in sys.argv:
            models.append(sprawling(Path(scratch, "sprawling.onnx")))
        for model in models:
            measure(lambda path: Bench(path, provide("venv")), model, scratch)


if __name__ == "__main__":
    main()
