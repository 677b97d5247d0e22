"""A cell's job: prepare the graph, build the engine and run it."""

import shutil

from core.cells.build import build
from core.cells.run import run_engine, run_graph, run_rounded
from core.cells.script import run_script
from core.cells.setup_faults import worth_keeping
from core.cells.steps import Workspace
from core.home import Home
from core.jobs.queue import Attempt, JobRow
from core.records import Result


def run_cell(home: Home, row: JobRow, attempt: Attempt) -> None:
    work = Workspace(home, row, attempt)
    result = _try(work) or _try(Workspace(home, row, attempt, after=work))
    assert result
    job = work.job
    result = result.replace(
        via=job.installation.via, timeout_s=job.limits.timeout_s, memory_limit_mb=job.limits.memory_mb
    )
    attempt.finish(result, reusable=not job.script and worth_keeping(home.files, result))


def _try(work: Workspace) -> Result | None:
    """Return None for a failure that a neighbour on the GPU may have caused."""
    shutil.rmtree(work.root, ignore_errors=True)
    try:
        result = _take_steps(work)
        return None if work.needs_try_alone(result) else result
    finally:
        if work.turn:
            work.turn.end()
        shutil.rmtree(work.root, ignore_errors=True)


def _take_steps(work: Workspace) -> Result:
    job = work.job
    if job.model is None:
        return run_script(work)
    if job.rounds:
        return run_rounded(work)
    if not job.installation.runner.uses_gpu:
        return run_graph(work, job.model)
    built, engine = work.built or build(work)
    work.built = (built, engine) if engine and not work.needs_try_alone(built) else None
    return run_engine(work, built, engine) if engine and job.batches else built
