"""DBOS: one durable workflow for each turn of a job, on one queue for each slot."""

from collections.abc import Callable, Sequence

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from core.home import Home
from core.jobs.queue import JobRow
from core.jobs.slots import Slot

# By default DBOS hashes the source, and jobs left by another version would stay pending for ever.
APPLICATION_VERSION = "1"
POLL_S = 0.1
MAX_RECOVERIES = 10


class Engine:
    """Only the job process makes one: a second launch under the same id would run the first one's jobs again."""

    def __init__(
        self, home: Home, host: str, execute: Callable[[str, int], None], only_slots: Sequence[Slot] | None = None
    ) -> None:
        database = home.database
        url = f"sqlite:///{home.path / 'dbos.sqlite'}" if database.is_sqlite else database.url.render_as_string(False)
        DBOS(
            config=DBOSConfig(
                name="trtdiff",
                system_database_url=url,
                application_version=APPLICATION_VERSION,
                executor_id=host,
                serializer=DBOSPortableJSONSerializer(),
                log_level="WARNING",
            )
        )

        @DBOS.step(name="execute")
        def step(job_id: str, turn: int) -> None:
            execute(job_id, turn)

        @DBOS.workflow(name="job", max_recovery_attempts=MAX_RECOVERIES)
        def workflow(job_id: str, turn: int) -> None:
            step(job_id, turn)

        self._workflow = workflow
        self._concurrency: dict[str, int] = {}
        if only_slots is not None:
            DBOS.listen_queues([slot.id for slot in only_slots])
        DBOS.launch()

    def open_queue(self, slot: Slot) -> None:
        if self._concurrency.get(slot.id) != slot.concurrency:
            self._concurrency[slot.id] = slot.concurrency
            DBOS.register_queue(
                slot.id, worker_concurrency=slot.concurrency, polling_interval_sec=POLL_S, on_conflict="always_update"
            )

    def enqueue(self, job: JobRow) -> None:
        """Hand over a job's present turn. Doing so twice does no harm."""
        self.open_queue(job.slot)
        with SetWorkflowID(f"{job.id}-{job.turn}"), SetEnqueueOptions(priority=job.priority):
            DBOS.enqueue_workflow(job.slot.id, self._workflow, job.id, job.turn)
        self.wake(job.slot)

    def wake(self, slot: Slot) -> None:
        DBOS.wake_queue(slot.id)

    def has_ended(self, job_id: str, turn: int) -> bool:
        status = DBOS.get_workflow_status(f"{job_id}-{turn}")
        return status is not None and status.status not in ("ENQUEUED", "PENDING")
