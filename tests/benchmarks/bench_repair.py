"""The search for FP32 nodes, beside two peers. Each result then runs on the CPU with FP16's rounding.

TRTDIFF_BENCH_MAGIKA may name the model.onnx of the magika package's standard_v3_3, which is fed files of this project.
TRTDIFF_BENCH_MODELOPT may name a Python that has nvidia-modelopt[onnx].
"""

import contextlib
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnxconverter_common.auto_mixed_precision import auto_convert_mixed_precision

from core.detections.tolerances import TOLERANCES as DETECTIONS
from core.investigations.fp32_search import find_fp32_nodes
from core.investigations.records import RepairProblem
from core.judge.task import Task, Tolerances
from core.models.conversion import Conversion
from core.models.graph import files
from core.models.graph.evaluation import Evaluator
from core.models.graph.rounding import apply_rounding
from core.tensors.tolerances import TOLERANCES as TENSORS
from tests.paths import CASES, ROOT

MAGIKA_FILES = ("README.md", "pyproject.toml", "core/records.py", "core/exports/templates/report.html")


def error_of(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)


def ours(path, feeds, output, out):
    samples = [{name: out.with_name(f"{index}.npy") for index, name in enumerate(feeds)}]
    for name, array in feeds.items():
        np.save(samples[0][name], array)
    task, limits = Task((output,), False, None, 1, None, 0.45), Tolerances(TENSORS["fp16"], DETECTIONS["fp16"])
    find_fp32_nodes(RepairProblem(path, Conversion(to="fp16"), samples, samples, 1, task, limits), out, 300)


def onnxconverter(path, feeds, output, out):
    def is_close(expected, actual):
        return error_of(actual[0], expected[0]) <= TENSORS["fp16"].match

    with contextlib.redirect_stdout(io.StringIO()):
        onnx.save(auto_convert_mixed_precision(onnx.load(path), feeds, is_close, keep_io_types=True), out)


AUTOCAST = """
import sys, time, onnx
from modelopt.onnx.autocast import convert_to_mixed_precision
start_s = time.perf_counter()
onnx.save(convert_to_mixed_precision(sys.argv[1], keep_io_types=True, calibration_data=sys.argv[2]), sys.argv[3])
print(time.perf_counter() - start_s)
"""


def autocast(path, feeds, output, out):
    """Return its time without the imports, as the others are timed."""
    np.savez(data := out.with_name("inputs.npz"), **feeds)
    command = [os.environ["TRTDIFF_BENCH_MODELOPT"], "-c", AUTOCAST, path, data, out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.splitlines()[-1])
    return float(done.stdout.split()[-1])


def measure(title, path, feeds):
    original = files.load(path)
    output = original.graph.outputs[0].name
    expected = Evaluator(original, [output])(feeds)[output]
    tools = {"trtdiff": ours, "onnxconverter-common": onnxconverter}
    for tool, search in (tools | ({"AutoCast": autocast} if "TRTDIFF_BENCH_MODELOPT" in os.environ else {})).items():
        with tempfile.TemporaryDirectory() as folder:
            out, start_s = Path(folder) / "repaired.onnx", time.perf_counter()
            try:
                own_s = search(path, feeds, output, out)
            except Exception as error:  # ONNX Runtime's errors share no base class.
                print(f"{title:15}{tool:22} fails: {str(error)[:200]}")
                continue
            spent_s, model = own_s or time.perf_counter() - start_s, files.load(out)
            wide = [
                n
                for n in model.graph
                if n.op_type not in ("Cast", "Constant") and n.outputs[0].dtype == ir.DataType.FLOAT
            ]
            apply_rounding(model)
            error = error_of(Evaluator(model, [output])(feeds)[output], expected)
            print(f"{title:15}{tool:22}{len(wide):5} of {len(original.graph):<5}{error:10.2g}{spent_s:8.2f}")


def main():
    print(f"{'model':15}{'tool':22}{'FP32 nodes':14}{'error':>10}{'s':>8}")
    x = np.random.default_rng(0).normal(size=(8, 256)).astype(np.float32)
    measure("fp16-overflow", CASES / "runs" / "fp16-overflow.onnx", {"x": x})
    if magika := os.environ.get("TRTDIFF_BENCH_MAGIKA"):
        contents = [(ROOT / name).read_bytes() for name in MAGIKA_FILES]
        rows = [np.frombuffer(data[:1024] + data[-1024:], np.uint8) for data in contents]
        measure("Magika", Path(magika), {"bytes": np.int32(rows)})


if __name__ == "__main__":
    main()
