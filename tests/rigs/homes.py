"""Homes for tests, with real runners and a real job process, and the trtdiff command run against them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from core.comparisons import storage
from core.comparisons.create import create
from core.comparisons.request import Request
from core.home import Home
from core.jobs.client import job_lock, job_process_runs
from core.verdicts.judge import judge
from tests.paths import ROOT

COMMAND = [sys.executable, "-P", "-m", "app.cli.main"]
PATIENCE_S = 90


def eventually(check, what="the condition"):
    """Return the first true value of `check`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := check()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return value


class Bench:
    """One home. `environment` is what a command needs to use it; `home` reaches it from this process."""

    def __init__(self, path, runners=None, *, gpu=False, settings="", **environment):
        path.mkdir(parents=True, exist_ok=True)
        if settings:
            (path / "settings.toml").write_text(settings)
        self.path = path
        self.environment = {
            "TRTDIFF_HOME": str(path),
            "TRTDIFF_RUNNERS": str(runners or path / "runners"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}),
            **environment,
        }
        with self.active():
            self.home = Home()

    @contextlib.contextmanager
    def active(self):
        """Make this the home of this process, as pages and routes find it."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.environment.items():
                patch.setenv(name, value)
            yield

    def start(self, *arguments, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, env=os.environ | self.environment, text=True, **options)

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=10 * PATIENCE_S)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments, exit=None, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.stdout, done.stderr
        assert exit is None or done.returncode == exit, done.stdout
        return json.loads(done.stdout, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    def create(self, model, flag_sets=(), view=(), options=(), **request):
        """Controls cost a run on the CPU each, so a test gets them only if it asks."""
        given = {name: value for name, value in (*view, *options) if value is not None}
        request = request | given | {"control": request.get("control", False)}
        with self.active():
            return create(self.home, Request(model=model, flags=flag_sets, **request))

    def finish(self, comparison):
        """Wait for a comparison, and judge it."""
        deadline = time.monotonic() + 10 * PATIENCE_S

        def patient(now):
            assert time.monotonic() < deadline, now

        with self.active():
            return judge(self.home, storage.wait(self.home, comparison.id, patient))

    def compare(self, model, **request):
        """As the compare command, but in this process, which is quicker."""
        return self.finish(self.create(model, **request))

    def job_process_id(self):
        return int(job_lock(self.home).read_text() or 0) if job_process_runs(self.home) else None

    def kill_job_process(self):
        if process_id := self.job_process_id():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
            eventually(lambda: self.job_process_id() != process_id, "the job process to die")

    def close(self):
        self.kill_job_process()
        # One that is still starting sees this, and exits.
        job_lock(self.home).unlink(missing_ok=True)


def verdicts(judged):
    return [judged.of(cell).verdict for cell in judged.comparison.matrix]


@pytest.fixture
def new_bench(tmp_path):
    """Makes homes of a test's own. Each costs a job process's start, so prefer `bench`."""
    made = []

    def make(*arguments, **options):
        made.append(Bench(tmp_path / f"home-{len(made)}", *arguments, **options))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture(scope="session")
def shared_bench(tmp_path_factory, venv_runners):
    shared = Bench(tmp_path_factory.mktemp("home"), venv_runners, settings="idle_exit_s = 900")
    yield shared
    shared.close()


@pytest.fixture
def bench(shared_bench):
    """A home with the four RTX runners and no GPU, which tests share: another may have built the same model."""
    with shared_bench.active():
        yield shared_bench
