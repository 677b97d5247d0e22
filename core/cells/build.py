"""The second step of a cell: build the engine. A build is kept by key, also when TensorRT crashed or refused it."""

import shutil
import time
from pathlib import Path

import sqlalchemy as sa

from core.cells.model_files import place_model
from core.cells.prepare import Prepared, prepare
from core.cells.setup_faults import worth_keeping
from core.cells.steps import Workspace
from core.errors import Refused
from core.home import Home
from core.records import Hash, Result
from core.store.tables import builds
from runners.execute import LOG_FILE
from runners.launch import RESULT_FOLDER
from runners.locks import file_lock
from runners.records import digest

Build = tuple[Result, Hash | None]
"""The cell's result so far, and the engine if one was built."""


def build(work: Workspace) -> Build:
    """Prepare the graph, and return the stored build for it, or else build it."""
    try:
        prepared = prepare(work)
    except Refused as reason:
        return Result(not_applicable=f"The graph cannot be converted. {reason}"), None
    key = work.job.build_key(work.slot.gpu, prepared.graph if prepared.log else None)
    # A job that needs the same engine for other inputs waits here, and then finds it built.
    with file_lock(work.home.folder("work") / f"{key}.lock", work.attempt.should_stop):
        if work.attempt.should_stop():
            return Result(), None
        if not work.job.fresh and (stored := find_build(work.home, key)):
            return stored[0].replace(build_key=key, engine_reused=True, prepare_log=prepared.log), stored[1]
        result, engine = _build(work, prepared)
        if worth_keeping(work.home.files, result) and not work.needs_try_alone(result):
            size, record = result.outcome.engine_bytes or 0, result.model_dump_json()
            work.home.database.put(
                builds, key=key, engine=engine, engine_bytes=size, used_at=time.time(), record=record
            )
        return result.replace(build_key=key), engine


def find_build(home: Home, key: str) -> Build | None:
    for row in home.database.rows(sa.select(builds).where(builds.c.key == key)):
        if row.engine is None or home.files.has(row.engine):
            home.database.write(builds.update().where(builds.c.key == key).values(used_at=time.time()))
            return Result.model_validate_json(row.record), row.engine
    return None


def _build(work: Workspace, prepared: Prepared) -> Build:
    folder, cache = work.new_folder("build"), _timing_cache(work)
    if cache:  # It must hold what the builds before this one have added.
        work.wait_for_gpu()
    model = place_model(work.home, prepared.graph, folder / "model").relative_to(folder)
    cached = shutil.copyfile(cache, folder / "timing.cache").name if cache and cache.exists() else None
    outcome = work.run_worker(folder, work.worker_job(folder).replace(model=str(model), timing_cache_file=cached))
    left = folder / RESULT_FOLDER
    if cache and outcome.ok and (left / "timing.cache").is_file():
        (left / "timing.cache").replace(cache)
    result = Result(
        outcome=outcome,
        trouble=work.setup_fault(outcome),
        prepare_log=prepared.log,
        log=work.store(folder / LOG_FILE),
        converted=prepared.graph if prepared.log else None,
    )
    return result, work.store(left / "engine.plan", sync=False) if outcome.ok and not result.trouble else None


def _timing_cache(work: Workspace) -> Path | None:
    assert work.job.effective
    name, gpu = work.job.effective.settings.timing_cache, work.slot.gpu
    key = digest(name, work.job.installation.build_id, gpu and (gpu.name, gpu.driver))
    return work.home.folder("timing-caches") / key if name else None
