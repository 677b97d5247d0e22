"""DBOS: one durable workflow for each attempt of a job, on one queue for each slot."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from core.home import Home
from core.jobs.queue import JobRow
from core.jobs.slots import LOCAL_HOST, Slot

# By default DBOS hashes the source, and jobs left by another version would stay pending forever.
APPLICATION, APPLICATION_VERSION = "trtdiff", "1"
POLL_S = 1.0
"""Only a fallback: queues are woken when a job arrives or ends, which costs an idle process nothing."""
MAX_RECOVERIES = 10
ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
KEEP_WORKFLOWS = timedelta(days=1)
WORKFLOWS_AT_ONCE = 500


def _make_queues(url: str, slots: Sequence[Slot]) -> None:
    """DBOS serves the queues that it finds at its launch at once, and looks for others only each second."""
    DBOS.migrate(url)
    client = DBOSClient(system_database_url=url, application_name=APPLICATION)
    for slot in slots:
        client.register_queue(slot.id, worker_concurrency=slot.concurrency, polling_interval_sec=POLL_S)
    client.destroy()


class DbosQueues:
    """Only the job process makes one: a second launch under the same id would run the first one's jobs again."""

    def __init__(self, home: Home, host: str, execute: Callable[[str, int], None], slots: Sequence[Slot]) -> None:
        database, own_file = home.database, home.path / "dbos.sqlite"
        url = f"sqlite:///{own_file}" if database.is_sqlite else database.url.render_as_string(False)
        DBOS(
            config=DBOSConfig(
                name=APPLICATION,
                system_database_url=url,
                application_version=APPLICATION_VERSION,
                executor_id=host,
                serializer=DBOSPortableJSONSerializer(),
                log_level="WARNING",
            )
        )

        @DBOS.step(name="execute")
        def step(job_id: str, attempt: int) -> None:
            execute(job_id, attempt)

        @DBOS.workflow(name="job", max_recovery_attempts=MAX_RECOVERIES)
        def workflow(job_id: str, attempt: int) -> None:
            step(job_id, attempt)

        self._workflow = workflow
        self._concurrency: dict[str, int] = {}
        if host != LOCAL_HOST:
            DBOS.listen_queues(sorted({slot.id for slot in slots}))
        try:
            if database.is_sqlite and not own_file.exists():
                _make_queues(url, slots)
            DBOS.launch()
        except Exception:
            # DBOS's file may be damaged, or made by a newer SQLite. The next start fills a new one from the job rows.
            for file in home.path.glob("dbos.sqlite*"):
                file.unlink()
            raise

    def open_queue(self, slot: Slot) -> None:
        if self._concurrency.get(slot.id) != slot.concurrency:
            self._concurrency[slot.id] = slot.concurrency
            DBOS.register_queue(
                slot.id, worker_concurrency=slot.concurrency, polling_interval_sec=POLL_S, on_conflict="always_update"
            )

    def enqueue(self, job: JobRow) -> None:
        """Hand over a job's present attempt. Doing so twice does no harm."""
        self.open_queue(job.slot)
        with SetWorkflowID(f"{job.id}-{job.turn}"), SetEnqueueOptions(priority=job.priority):
            DBOS.enqueue_workflow(job.slot.id, self._workflow, job.id, job.turn)
        DBOS.wake_queue(job.slot.id)

    def wake(self) -> None:
        for slot_id in self._concurrency:
            DBOS.wake_queue(slot_id)

    def ended(self, attempts: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
        """Return the attempts whose workflows are over."""
        by_id = {f"{job_id}-{attempt}": (job_id, attempt) for job_id, attempt in attempts[:WORKFLOWS_AT_ONCE]}
        over = DBOS.list_workflows(workflow_ids=list(by_id), status=ENDED) if by_id else []
        return [by_id[workflow.workflow_id] for workflow in over]

    def forget_old_workflows(self) -> None:
        """The results are in our own tables, so DBOS's need not grow forever."""
        before = (datetime.now(UTC) - KEEP_WORKFLOWS).isoformat()
        if old := DBOS.list_workflows(status=ENDED, end_time=before, limit=WORKFLOWS_AT_ONCE):
            DBOS.delete_workflows([workflow.workflow_id for workflow in old])
