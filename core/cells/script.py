"""A cell whose subject is the user's Python script. It has one step, and its result is never reused."""

import shlex
import shutil

from pydantic import ValidationError

from core.cells.steps import Workspace
from core.records import Result
from runners.execute import LOG_FILE, WORKER, Progress, run_logged
from runners.launch import RunnerUnavailable
from runners.outcome import Observed, Outcome

DESCRIBE = """
import importlib, json, sys, worker
print(json.dumps(worker.describe_runtime(importlib.import_module(worker.MODULES[sys.argv[1]]), sys.argv[1])))
"""
DESCRIBE_S = 60


def run_script(work: Workspace) -> Result:
    assert work.job.script
    folder, gpu = work.new_folder("run"), work.slot.gpu
    work.home.files.place(work.job.script.file, folder / "script.py")
    work.attempt.report(Progress(stage="run"))
    launch = work.launch(folder, "-X", "faulthandler", "script.py", *shlex.split(work.job.arguments))
    exit = run_logged(work.launcher, launch, should_stop=work.attempt.should_stop)
    observed = _describe_runner(work).replace(gpu=gpu and gpu.name, driver=gpu and gpu.driver)
    outcome = Outcome(exit=exit, stage=None if exit.code == 0 else "run", observed=observed)
    return Result(outcome=outcome, trouble=work.setup_fault(outcome), log=work.store(folder / LOG_FILE))


def _describe_runner(work: Workspace) -> Observed:
    """A script reports nothing about its environment, and NVIDIA's issue templates ask for it."""
    runner, output = work.job.installation.runner, bytearray()
    pinned = Observed(version=runner.version)
    if not runner.uses_gpu or work.attempt.should_stop():
        return pinned
    with work.home.scratch() as folder:
        shutil.copyfile(WORKER, folder / WORKER.name)
        limits = work.job.limits.replace(timeout_s=DESCRIBE_S)
        launch = work.launch(folder, "-c", DESCRIBE, runner.product, limits=limits)
        try:
            work.launcher.run(launch, output.extend, work.attempt.should_stop)
            return Observed.model_validate_json(output.strip().rpartition(b"\n")[2])
        except (RunnerUnavailable, ValidationError):
            return pinned
