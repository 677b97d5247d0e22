"""Builds and time to reduce a crash on TensorRT-RTX 1.4, beside Polygraphy's `debug reduce`.

Polygraphy needs onnx-graphsurgeon for this. With --large, a graph of 2,251 nodes is reduced as well.
"""

import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

from runners.installations import find_installation
from tests.paths import CASES
from tests.rigs.homes import Bench
from tests.rigs.investigations import investigate, sprawling
from tests.rigs.runners import provide

RUNNER = "rtx-1.4"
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
    finding = investigate(bench, judged, "reduce")
    # The first step is the cell itself, which is not built again.
    return len(finding.nodes), finding.builds, len(finding.steps) - 1 - finding.builds, time.perf_counter() - started


def with_polygraphy(bench, model, folder):
    site = bench.home.site
    python = Path(site.folder, find_installation(bench.home.catalog, site, RUNNER).python)
    (folder / "check.py").write_text(CHECK)
    command = [Path(sys.executable).with_name("polygraphy"), "debug", "reduce", model, "-o", "reduced.onnx"]
    started = time.perf_counter()
    subprocess.run([*command, "--check", python, "check.py"], cwd=folder, check=True, capture_output=True)
    nodes = len(onnx.load(folder / "reduced.onnx").graph.node)
    return nodes, len((folder / "builds").read_text()), 0, time.perf_counter() - started


def main():
    if not importlib.util.find_spec("onnx_graphsurgeon"):
        sys.exit("Polygraphy needs onnx-graphsurgeon to reduce a model. Install it first.")
    print(f"{'model':18} {'tool':11} {'nodes left':>10} {'builds':>7} {'to confirm':>11} {'time':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        bench, models = Bench(Path(scratch, "home"), provide("venv")), [CASES / "builds" / "buried-attention.onnx"]
        if "--large" in sys.argv:
            models.append(sprawling(Path(scratch, "sprawling.onnx")))
        try:
            for model in models:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                rows = {"trtdiff": with_trtdiff(bench, model), "Polygraphy": with_polygraphy(bench, model, folder)}
                for tool, (nodes, builds, more, seconds) in rows.items():
                    print(f"{model.stem:18} {tool:11} {nodes:10} {builds:7} {more:11} {seconds:6.1f} s")
        finally:
            bench.close()


if __name__ == "__main__":
    main()
