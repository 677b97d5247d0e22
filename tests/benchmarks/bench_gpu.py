"""A cold matrix on a GPU, beside Polygraphy in one shell for each cell, and what neighbours and controls change.

It needs a GPU and the runners rtx-1.5 and rtx-1.6 as environments. TRTDIFF_BENCH_MODEL is the file that
scripts/export_detr.py writes. The pictures beside it are the inputs.
TRTDIFF_BENCH_ROUNDS is how often the two tools alternate.
"""

import contextlib
import itertools
import os
import statistics
import subprocess
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core.comparisons import storage
from core.jobs import queue
from runners.gpus import local_gpus
from runners.installations import find_installation
from runners.launchers import launcher_for
from tests.benchmarks.bench_matrix import POLYGRAPHY
from tests.rigs.gpu import open_gpu_bench

RUNNERS = "rtx-1.5", "rtx-1.6"
FOUR = "", "--noTF32"
EIGHT = *FOUR, "--memPoolSize=workspace:8G", "--memPoolSize=workspace:8G --noTF32"


@contextlib.contextmanager
def cold_bench():
    """An empty home, and an empty cache of kernels for the driver. Earlier runs have no files left to write."""
    os.sync()
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(open_gpu_bench(Path(folder, "home"))) as bench:
        bench.environment["HOME"] = folder
        yield bench


def with_trtdiff(bench, model, pictures, runners, flag_sets, control=False):
    """Return the time, and each cell's result."""
    arguments = [*(f"--runner={runner}" for runner in runners), *(f"--flags={text}" for text in flag_sets)]
    arguments += [] if control else ["--no-control"]
    started = time.time()
    found = bench.json("compare", model, *pictures, "--preset=imagenet", *arguments)
    seconds, cells = time.time() - started, storage.load(bench.home, found["id"]).matrix
    assert all(cell.batches for cell in cells), found
    jobs = [job for job in queue.select_jobs(bench.home) if job.created_at > started]
    spans = " ".join(f"{job.started_at - started:.1f}-{job.finished_at - started:.1f}" for job in jobs)
    print(f"  trtdiff {seconds:5.1f} s, with jobs from {spans}")
    print("   ", *(f"{cell['verdict']} {cell['relative_l2']}" for cell in found["cells"]), sep=" | ")
    for cell in cells:
        for warning in cell.result.outcome.warnings:
            print("   ", cell.runner.id, cell.flags, warning)
    return seconds, {(cell.runner.id, cell.flags): cell.result for cell in cells}


def with_polygraphy(bench, model, iterations):
    """Each shell builds and runs one engine, and compares it with ONNX Runtime."""
    home = bench.home

    def shell(runner, flags):
        launcher = launcher_for(find_installation(home.catalog, home.site, runner), home.site)
        path = [launcher.environment.get("PYTHONPATH"), os.environ.get("PYTHONPATH"), sysconfig.get_path("platlib")]
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, path)), "POLYGRAPHY_USE_TENSORRT_RTX": "1"}
        variables |= {"HOME": bench.environment["HOME"]} | ({"NVIDIA_TF32_OVERRIDE": "0"} if flags else {})
        command = [launcher.python, "-c", POLYGRAPHY, "run", model, "--trt", "--onnxrt", *([] if flags else ["--tf32"])]
        command += ["--iterations", str(iterations)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert "Accuracy Comparison" in done.stdout, done.stdout[-2000:] + done.stderr[-2000:]

    started = time.time()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shell, *zip(*itertools.product(RUNNERS, FOUR), strict=True)))
    print(f"  Polygraphy {time.time() - started:5.1f} s")
    return time.time() - started


def latency_text(result):
    times_ms = result.outcome.latencies_ms
    return f"{statistics.median(times_ms):.3f} ({min(times_ms):.3f} to {max(times_ms):.3f})"


def main():
    if not (local_gpus() and (model := os.environ.get("TRTDIFF_BENCH_MODEL"))):
        print("Skipped: it needs a GPU and TRTDIFF_BENCH_MODEL.")
        return
    print(local_gpus()[0].name, "with", len(os.sched_getaffinity(0)), "cores")
    pictures, ours, theirs = sorted(Path(model).parent.glob("*.png")), [], []
    for _ in range(int(os.environ.get("TRTDIFF_BENCH_ROUNDS", "3"))):
        with cold_bench() as bench:
            seconds, among_four = with_trtdiff(bench, model, pictures, RUNNERS, FOUR)
        ours.append(seconds)
        with cold_bench() as bench:
            theirs.append(with_polygraphy(bench, model, len(pictures)))
    four_s, peer_s = statistics.median(ours), statistics.median(theirs)
    print(f"Four cells: {four_s:.1f} s, Polygraphy in four shells {peer_s:.1f} s: {four_s / peer_s:.2f} times")

    with cold_bench() as bench:
        eight_s, among_eight = with_trtdiff(bench, model, pictures, RUNNERS, EIGHT)
        print(f"Eight cells: {eight_s:.1f} s: {eight_s / four_s:.2f} times four")
        for cell in among_four:
            print(*cell, "ms among four", latency_text(among_four[cell]), "and eight", latency_text(among_eight[cell]))
            print("  the same outputs:", among_four[cell].batches == among_eight[cell].batches)

        # With one picture fewer, the stored engine runs again.
        cell = RUNNERS[-1], ""
        alone = with_trtdiff(bench, model, pictures[:-1], cell[:1], cell[1:])[1][cell]
        print(*cell, "ms alone", latency_text(alone))
        print("  the same outputs:", alone.batches == among_eight[cell].batches[:-1])

    with cold_bench() as bench:
        controlled_s, _ = with_trtdiff(bench, model, pictures, RUNNERS, FOUR, control=True)
    print(f"Four cells with controls: {controlled_s:.1f} s: {controlled_s / four_s:.2f} times")


if __name__ == "__main__":
    main()
