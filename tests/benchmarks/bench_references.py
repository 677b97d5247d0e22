"""How many of ONNX's operator tests that TensorRT-RTX 1.7 builds get a reference with the expected values.

It takes the first and the last test of each operator. Give a folder to keep the builds for the next run.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

from core.errors import Refused
from core.home import Home
from core.models.graph.repairs.node_by_node import run_file
from core.models.graph.repairs.repairing import repair_file
from runners import worker
from runners.installations import find_installation

RUNNER = "rtx-1.7"
RANDOM = ("Bernoulli", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
"""Their expected values are one draw of NumPy's generator, which no other program repeats."""


def stored(value):
    """An array as trtdiff stores it: types that NumPy lacks are float32."""
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def has_plain_tensors(graph):
    kinds = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    return all(kind not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING) for kind in kinds)


def write_cases(root):
    by_operator = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        cases = sorted(collect_testcases(None), key=lambda case: case.name)
    for case in cases:
        graph = case.model.graph
        if len(graph.node) == 1 and "expanded" not in case.name and has_plain_tensors(graph):
            by_operator[graph.node[0].op_type].append(case)
    for operator in by_operator.keys() - RANDOM:
        for case in by_operator[operator][0], by_operator[operator][-1]:
            folder = root / case.name
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, folder / "model.onnx")
            for side, values in zip(("input", "expected"), case.data_sets[0], strict=True):
                for index, value in enumerate(values):
                    np.save(folder / f"{side}-{index}.npy", stored(value))


def build_all(root, python):
    while not all((folder / "tried").exists() for folder in root.iterdir()):
        before = len(list(root.glob("*/tried")))
        command = [python, Path(__file__).with_name("build_each.py"), root]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        assert len(list(root.glob("*/tried"))) > before, process.stderr


def reference(folder, out):
    """Take the steps of a reference cell in this process, and return the one that gave outputs."""
    names = [value.name for value in onnx.load(folder / "model.onnx").graph.input]
    batch = {name: folder / f"input-{index}.npy" for index, name in enumerate(names)}

    def runs(model):
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            worker.run_onnxruntime(onnxruntime, {"model": str(model), "batches": [batch]}, worker.Journal(out))
            return True
        return False

    if runs(folder / "model.onnx"):
        return "as they are"
    repair_file(folder / "model.onnx", out / "model.onnx")
    if runs(out / "model.onnx"):
        return "repaired"
    run_file(out / "model.onnx", [batch], out / "outputs")
    return "node by node"


def agrees(found, expected):
    """ONNX's own tolerance, with room for one step of a half-precision type."""
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    is_half = expected.dtype == np.float16 or not (expected.astype(np.float32).view(np.uint32) & 0xFFFF).any()
    return np.allclose(found, expected, rtol=2**-7 if is_half else 1e-3, atol=1e-6, equal_nan=True)


def check(folder):
    with tempfile.TemporaryDirectory() as name:
        try:
            way = reference(folder, Path(name))
        except Refused as reason:
            return f"{folder.name} has no reference: {reason}"
        for file in folder.glob("expected-*.npy"):
            if not agrees(np.load(Path(name, "outputs/0", file.name.removeprefix("expected-"))), np.load(file)):
                return f"{folder.name} has other values ({way})"
    return f"agree {way}"


def main(root):
    home = Home()
    installation = find_installation(home.catalog, home.site, RUNNER)
    if not installation or installation.via != "venv":
        sys.exit(f"This needs a runner: trtdiff runners install {RUNNER} --via venv")
    if not root.exists():
        write_cases(root)
    build_all(root, Path(home.site.folder, installation.python))
    onnxruntime.set_default_logger_severity(4)
    built = [file.parent for file in sorted(root.glob("*/built"))]
    counts = Counter(map(check, built))
    for answer, count in counts.most_common():
        print(f"{count:4} {answer}")
    good = sum(count for answer, count in counts.items() if answer.startswith("agree"))
    print(f"{RUNNER} builds {len(built)} of {len(list(root.iterdir()))} tests; {good} agree: {good / len(built):.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(scratch, "tests"))
