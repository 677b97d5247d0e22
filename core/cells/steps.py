"""What the steps of a cell's job share: a folder and a log for each, and the way to start the runner."""

from pathlib import Path

from core.cells.setup_faults import may_be_crowded_out, setup_fault
from core.cells.spec import CellJob
from core.home import Home
from core.jobs.queue import Attempt, JobRow
from core.records import STEPS, Cell, Hash, Result, Step
from runners.execute import LOG_FILE, Progress, run_job
from runners.gpu_turns import GpuTurn
from runners.job import Job
from runners.launch import Exit, Launch, Limits
from runners.launchers import launcher_for
from runners.outcome import Outcome
from runners.records import digest


def launch_prefix(home: Home) -> str:
    """What the names of this home's containers start with."""
    return f"trtdiff-{digest(str(home.path))[:8]}-"


def work_folder(home: Home, job_id: str) -> Path:
    return home.path / "work" / job_id


def live_log(home: Home, cell: Cell) -> Path | None:
    """Return the log that a cell's job is writing now, if that job runs on this host."""
    paths = [work_folder(home, cell.job_id) / step / LOG_FILE for step in reversed(STEPS)] if cell.job_id else []
    return next(filter(Path.is_file, paths), None)


class Workspace:
    """One attempt at one cell's job."""

    def __init__(self, home: Home, row: JobRow, attempt: Attempt, *, after: "Workspace | None" = None) -> None:
        """`after` is a first try that failed beside other jobs. This one then has the GPU alone, and its engine."""
        self.built: tuple[Result, Hash] | None = after.built if after else None
        self.home, self.slot, self.attempt = home, row.slot, attempt
        self.job = CellJob.model_validate_json(row.spec)
        self.root = work_folder(home, row.id)
        self.launcher = launcher_for(self.job.installation, row.slot.site)
        self.name = launch_prefix(home) + row.id
        runner, self.turn = self.job.installation.runner, None
        if self.slot.gpu and (runner.uses_gpu or self.job.script):
            # Full TensorRT's builder times kernels, a script may do anything, and a board has little memory.
            alone = runner.product != "rtx" or bool(after or self.job.script or self.slot.board)
            key, rank = digest(self.slot.device)[:16], (row.priority, row.created_at)
            self.turn = GpuTurn(key, alone=alone, give_up=attempt.should_stop, rank=rank)

    def wait_for_gpu(self) -> bool:
        """Return False if the job was stopped first. The GPU is given back when the job ends."""
        if self.turn is None:
            return True
        self.attempt.report(Progress(phase="Waiting for the GPU"))
        return self.turn.start()

    def needs_try_alone(self, result: Result) -> bool:
        return bool(self.turn and self.turn.had_neighbour and may_be_crowded_out(self.home.files, result))

    def new_folder(self, step: Step) -> Path:
        (self.root / step).mkdir(parents=True)
        return self.root / step

    def store(self, path: Path, *, sync: bool = True) -> Hash | None:
        return self.home.files.put(path, move=True, sync=sync) if path.is_file() else None

    def launch(self, folder: Path, *arguments: str, limits: Limits | None = None) -> Launch:
        gpu = self.slot.gpu.uuid if self.slot.gpu else None
        return Launch(self.name, folder, arguments, gpu=gpu, limits=limits or self.job.limits)

    def worker_job(self, folder: Path) -> Job:
        """Put the plugins in a folder, and return what building and running both tell the worker."""
        assert self.job.effective
        plugins = {f"plugins/{index}.so": sha for index, sha in enumerate(self.job.plugins.values())}
        for name, sha in plugins.items():
            self.home.files.place(sha, folder / name)
        product = self.job.installation.runner.product
        return Job(product=product, settings=self.job.effective.settings, plugin_files=tuple(plugins))

    def run_worker(self, folder: Path, job: Job, limits: Limits | None = None) -> Outcome:
        if self.slot.board and not self.wait_for_gpu():
            return Outcome(exit=Exit(cause="stopped"))
        launch, turn = self.launch(folder, limits=limits), None if self.slot.board else self.turn
        outcome = run_job(self.launcher, job, launch, self.attempt.report, self.attempt.should_stop, turn)
        if turn and job.batches:
            turn.pause()
        return outcome

    def setup_fault(self, outcome: Outcome) -> str | None:
        if self.turn and not outcome.ok and not self.turn.start():  # A self-test may follow.
            return None
        return setup_fault(outcome, self.job.installation, self.slot, f"{self.name}-self-test")
