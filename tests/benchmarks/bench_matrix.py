"""Builds started and time taken, beside the same Polygraphy commands in a loop.

Set TRTDIFF_BENCH_MODEL to the file that scripts/export_detr.py writes. Without it, the example detector is used.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polygraphy

from core.comparisons import changes
from core.jobs import queue
from core.store.tables import jobs
from runners.installations import find_installation
from tests.paths import CASES
from tests.rigs.homes import Bench
from tests.rigs.runners import RTX_RUNNERS, provide
from tests.rigs.scenes import DETECTOR, write_scenes

ROUNDS = 3
POLYGRAPHY = "import sys; from polygraphy.tools import main; sys.exit(main())"


def timed(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def polygraphy_loop(bench, model, folder):
    """ONNX Runtime's outputs, then an engine from each release. Polygraphy turns TF32 off unless told."""
    run = [sys.executable, "-c", POLYGRAPHY, "run", model, "--onnxrt", "--save-outputs", folder / "reference.json"]
    subprocess.run(run, check=True, capture_output=True)
    for runner in RTX_RUNNERS:
        python = Path(bench.home.site.folder, find_installation(bench.home.catalog, bench.home.site, runner).python)
        environment = os.environ | {"PYTHONPATH": str(folder / "peer"), "POLYGRAPHY_USE_TENSORRT_RTX": "1"}
        convert = [python, "-c", POLYGRAPHY, "convert", model, "--tf32", "-o", folder / f"{runner}.engine"]
        subprocess.run(convert, check=True, capture_output=True, env=environment)


def cold_matrix(runners, model, folder):
    (folder / "peer").mkdir()
    (folder / "peer/polygraphy").symlink_to(Path(polygraphy.__file__).parent)
    picture, ours, theirs = write_scenes(folder, 1)[0], [], []
    for round_ in range(ROUNDS):
        bench = Bench(folder / f"cold-{round_}", runners)
        theirs.append(timed(lambda bench=bench: polygraphy_loop(bench, model, folder)))
        started = time.time()
        cells = bench.json("compare", model, picture, exit=0)["cells"]
        ended, rows = time.time(), queue.select_jobs(bench.home)
        ours.append(ended - started)
        bench.close()
    ours_s, theirs_s = statistics.median(ours), statistics.median(theirs)
    print(f"cold matrix of {model.name}, median of {ROUNDS}")
    print(
        f"  Polygraphy in a loop {theirs_s:6.1f} s\n  trtdiff compare      {ours_s:6.1f} s   {ours_s / theirs_s:.2f}x"
    )
    before, after = min(row.started_at for row in rows) - started, ended - max(row.finished_at for row in rows)
    print(f"  last round: {ours[-1]:.1f} s, with {before:.1f} s before the first job, {after:.1f} s after the last")
    print(f"  its jobs took {sum(r.finished_at - r.started_at for r in rows):.1f} s on two slots, ", end="")
    print(f"{sum(cell['build_s'] for cell in cells):.1f} s of that in the builder")


def builds_started(bench, action):
    before = {row.id for row in queue.select_jobs(bench.home)}
    judged = bench.finish(action())
    return len({cell.job_id for cell in judged.comparison.matrix if not cell.result.engine_reused} - before)


def reuse_and_overhead(bench):
    first = bench.compare(DETECTOR).comparison
    print("builds started on 4 runners")
    print("  repeating a comparison ", builds_started(bench, lambda: bench.create(DETECTOR)))
    more = builds_started(bench, lambda: changes.extend(bench.home, first.id, flag_sets=["--noTF32"]))
    print("  one more flag set      ", more)

    small = bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.6"]).comparison
    waits, builds = [], []
    for _ in range(10):
        started = time.time()
        cell = bench.finish(changes.plan_again(bench.home, small.id, [1], rebuild=True)).comparison.matrix[0]
        waits.append(time.time() - started)
        builds.append(cell.result.outcome.build_s)
    (row,) = queue.select_jobs(bench.home, jobs.c.id == cell.job_id)
    print(f"an idle slot adds {statistics.median(waits) - statistics.median(builds):.2f} s to a build, ", end="")
    print(f"with the worker's start and TensorRT's import; pick-up took {row.started_at - row.created_at:.2f} s")


def main():
    runners = provide("venv")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch, "home"), runners)
        with bench.active():
            reuse_and_overhead(bench)
            bench.close()
            cold_matrix(runners, Path(os.environ.get("TRTDIFF_BENCH_MODEL") or DETECTOR), Path(scratch))


if __name__ == "__main__":
    main()
