"""Each engine's error beside its control's, on trained models, and the time that controls add. It needs a GPU.

TRTDIFF_TEST_RUNNER names the runner. TRTDIFF_BENCH_MODELS is a folder with a folder for each model, which holds
model.onnx and either inputs.npz or pictures; pictures get ImageNet's preprocessing. The model in the folder detr is
also timed. If TRTDIFF_BENCH_BUNDLES names a folder, each result is kept there as a bundle.
"""

import itertools
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runners.gpus import local_gpus
from tests.rigs.gpu import open_gpu_bench

FLAG_SETS = {"TF32": "", "FP16": "--fp16", "BF16": "--bf16"}


def compare(bench, folder, runner, flag_sets, *options):
    """Run the command in an empty home, and return its JSON and its time."""
    tensors = folder / "inputs.npz"
    pictures = [*sorted(folder.glob("*.png")), *sorted(folder.glob("*.jpg")), "--preset", "imagenet"]
    inputs = ["--input", tensors] if tensors.exists() else pictures
    flags = [f"--flags={text}" for text in flag_sets]
    started = time.perf_counter()
    try:
        found = bench.json("compare", folder / "model.onnx", *inputs, "--runner", runner, *flags, *options)
    finally:
        bench.close()
    return found, time.perf_counter() - started


def entry(cell):
    own, control = (f"{cell[name]:.1e}" if cell[name] is not None else "–" for name in ("relative_l2", "control_l2"))
    return f"{own} / {control} {cell['verdict']}" + (f" ({cell['cause']})" if cell["cause"] else "")


def print_errors(scratch, folders, runner):
    def measure(bench, folder, precision):
        found, _ = compare(bench, folder, runner, [FLAG_SETS[precision]])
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


def print_cost(scratch, folder, runner):
    with_s, without_s = (
        compare(open_gpu_bench(scratch / name), folder, runner, ["", "--fp16"], *options)[1]
        for name, options in (("with", ()), ("without", ("--no-control",)))
    )
    print(f"A cold matrix: {with_s:.1f} s with controls, {without_s:.1f} s without: {with_s / without_s:.2f} times")


def main():
    runner, models = os.environ.get("TRTDIFF_TEST_RUNNER"), os.environ.get("TRTDIFF_BENCH_MODELS")
    if not (runner and models):
        print("Skipped: it needs a GPU, TRTDIFF_TEST_RUNNER and TRTDIFF_BENCH_MODELS.")
        return
    print(runner, "on", ", ".join(gpu.name for gpu in local_gpus()) or "no GPU")
    folders = sorted(model.parent for model in Path(models).glob("*/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch:
        print_errors(Path(scratch), folders, runner)
        for folder in folders:
            if folder.name == "detr":
                print_cost(Path(scratch), folder, runner)


if __name__ == "__main__":
    main()
