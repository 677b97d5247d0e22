"""The job process: one for each home. It executes that home's jobs, and exits when there have been none for a while."""

import contextlib
import logging
import os
import shutil
import sys
import time
from pathlib import Path

import sqlalchemy as sa

from core.errors import NotFound
from core.home import Home
from core.jobs import queue
from core.jobs.cell import launch_prefix
from core.jobs.client import job_lock
from core.jobs.kinds import execute
from core.jobs.slots import LOCAL_HOST, available_slots, chore_slot
from core.store.locks import file_lock
from core.store.tables import jobs
from runners.installations import sweep

TICK_S, AUDIT_S = 0.05, 10.0
LOCK_PATIENCE_S = 0.3

log = logging.getLogger(__name__)


class Dispatcher:
    """Hands this host's unfinished jobs to DBOS."""

    def __init__(self, home: Home, host: str) -> None:
        from core.jobs.engine import Engine

        self.home, self.host = home, host
        self._clear_leftovers()
        self.engine = Engine(home, host, lambda job_id, turn: execute(home, job_id, turn))
        for slot in [*available_slots(home), chore_slot(home)]:
            self.engine.open_queue(slot)
        self._handed: set[tuple[str, int]] = set()
        self._audited_at = 0.0

    def _clear_leftovers(self) -> None:
        """Remove the containers and job folders of a job process that was killed."""
        interrupted = queue.select_jobs(self.home, jobs.c.state == "running", jobs.c.host == self.host)
        for site in {job.slot.site for job in interrupted}:
            sweep(site, launch_prefix(self.home))
        shutil.rmtree(self.home.folder("work"), ignore_errors=True)

    def tick(self) -> bool:
        """Hand over what is new, and return whether any job is unfinished."""
        turns = queue.unfinished_turns(self.home, self.host)
        for job_id, turn in turns:
            if (job_id, turn) not in self._handed:
                with contextlib.suppress(NotFound):
                    self.engine.enqueue(queue.read_job(self.home, job_id))
        self._handed = set(turns)
        if time.monotonic() - self._audited_at > AUDIT_S:
            self._audited_at = time.monotonic()
            self._revive(turns)
        return bool(turns)

    def _revive(self, turns: list[tuple[str, int]]) -> None:
        """Give a new turn to each job whose workflow ended without a result, so that none stays running."""
        for job_id, turn in turns:
            if self.engine.has_ended(job_id, turn):
                for job in queue.select_jobs(self.home, jobs.c.id == job_id, jobs.c.turn == turn):
                    with self.home.database.writing() as connection:
                        queue.requeue(connection, job.id, job.slot)


def serve_until_idle(home: Home) -> None:
    dispatcher = Dispatcher(home, LOCAL_HOST)
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < home.settings.idle_exit_s and job_lock_exists(home):
        try:
            if dispatcher.tick():
                busy_at = time.monotonic()
        except sa.exc.OperationalError as error:
            log.warning("The database cannot be used: %s", error.orig)
            busy_at = time.monotonic()
            time.sleep(1)
        time.sleep(TICK_S)


def job_lock_exists(home: Home) -> bool:
    """False once the home has been deleted."""
    return (home.path / "locks" / "jobs").exists()


def main(path: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    home = Home(path)
    os.chdir("/")
    # Clients hold the lock for an instant to see whether it is free.
    deadline = time.monotonic() + LOCK_PATIENCE_S
    with file_lock(job_lock(home), give_up=lambda: time.monotonic() > deadline) as held:
        if not held:
            return
        job_lock(home).write_text(str(os.getpid()))
        serve_until_idle(home)
        if job_lock_exists(home) and queue.unfinished_turns(home, LOCAL_HOST):
            os.execv(sys.executable, sys.orig_argv)
        # Leave at once, with the lock still held: DBOS's threads must not outlive it.
        os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
