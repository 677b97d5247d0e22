"""A cell whose subject is the user's Python script. It has one step, and its result is never reused."""

import shlex

from core.cells.steps import Workspace
from core.records import Result
from runners.execute import LOG_FILE, Progress, run_logged
from runners.launch import RunnerUnavailable
from runners.outcome import Observed, Outcome
from runners.selftest import self_test


def run_script(work: Workspace) -> Result:
    assert work.job.script
    folder, gpu = work.new_folder("run"), work.slot.gpu
    work.home.files.place(work.job.script.file, folder / "script.py")
    if not work.wait_for_gpu():
        return Result()
    work.attempt.report(Progress(stage="run"))
    launch = work.launch(folder, "-X", "faulthandler", "script.py", *shlex.split(work.job.arguments))
    try:
        exit = run_logged(work.launcher, launch, should_stop=work.attempt.should_stop)
    except RunnerUnavailable as error:
        return Result(trouble=str(error), log=work.store(folder / LOG_FILE))
    observed = _describe_runner(work).replace(gpu=gpu and gpu.name, driver=gpu and gpu.driver)
    outcome = Outcome(exit=exit, stage=None if exit.code == 0 else "run", observed=observed)
    return Result(outcome=outcome, trouble=work.setup_fault(outcome), log=work.store(folder / LOG_FILE))


def _describe_runner(work: Workspace) -> Observed:
    """A script reports nothing about its environment, and NVIDIA's issue templates ask for it."""
    installation, runner = work.job.installation, work.job.installation.runner
    observed = installation.self_test and installation.self_test.observed
    # The user's own interpreter may have changed since it was installed.
    if runner.uses_gpu and (installation.via in ("python", "ssh") or not observed) and not work.attempt.should_stop():
        observed = self_test(installation, work.slot.site, None, work.name).observed
    return observed if observed and observed.version else Observed(version=runner.version)
