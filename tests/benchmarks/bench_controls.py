"""Each engine's error beside its control's, on trained models. It needs a GPU.

TRTDIFF_TEST_RUNNER names the runner. TRTDIFF_BENCH_MODELS is a folder with a folder for each model, which holds
model.onnx and either inputs.npz or pictures; pictures get ImageNet's preprocessing.
If TRTDIFF_BENCH_BUNDLES names a folder, each result is kept there as a bundle.
"""

import itertools
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runners.gpus import local_gpus
from tests.rigs.gpu import open_gpu_bench

FLAG_SETS = {"TF32": "", "FP16": "--fp16", "BF16": "--bf16"}


def compare(bench, folder, runner, flags):
    tensors = folder / "inputs.npz"
    pictures = [*sorted(folder.glob("*.png")), *sorted(folder.glob("*.jpg")), "--preset", "imagenet"]
    inputs = ["--input", tensors] if tensors.exists() else pictures
    try:
        return bench.json("compare", folder / "model.onnx", *inputs, "--runner", runner, f"--flags={flags}")
    finally:
        bench.close()


def entry(cell):
    own, control = (f"{cell[name]:.1e}" if cell[name] is not None else "–" for name in ("relative_l2", "control_l2"))
    return f"{own} / {control} {cell['verdict']}" + (f" ({cell['cause']})" if cell["cause"] else "")


def print_errors(scratch, folders, runner):
    def measure(bench, folder, precision):
        found = compare(bench, folder, runner, FLAG_SETS[precision])
        if bundles := os.environ.get("TRTDIFF_BENCH_BUNDLES"):
            out = Path(bundles, f"{folder.name}-{precision}.zip")
            bench.run("export", found["id"], "--format", "bundle", "--without-model", "-o", out)
        (cell,) = found["cells"]
        print(folder.name, precision, entry(cell), cell["reason"], *cell["notes"][-1:], sep=" | ", flush=True)

    cases = [
        (open_gpu_bench(scratch / f"{folder.name}-{precision}"), folder, precision)
        for folder, precision in itertools.product(folders, FLAG_SETS)
    ]
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        for running in [pool.submit(measure, *case) for case in cases]:
            running.result()


def main():
    runner, models = os.environ.get("TRTDIFF_TEST_RUNNER"), os.environ.get("TRTDIFF_BENCH_MODELS")
    if not (runner and models):
        print("Skipped: it needs a GPU, TRTDIFF_TEST_RUNNER and TRTDIFF_BENCH_MODELS.")
        return
    print(runner, "on", ", ".join(gpu.name for gpu in local_gpus()) or "no GPU")
    folders = sorted(model.parent for model in Path(models).glob("*/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        print_errors(Path(scratch), folders, runner)


if __name__ == "__main__":
    main()
