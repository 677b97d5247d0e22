"""Where jobs can run, and which slot a cell gets."""

from collections.abc import Sequence

from pydantic import Field

from core.errors import Refused
from core.home import Home
from core.jobs.remotes import chosen_gpus, known_gpus, site_of
from core.store import tables
from runners.gpus import Gpu, local_gpus
from runners.installations import Installation, find_installation, installed
from runners.records import Record
from runners.site import Site

LOCAL_HOST = "local"
BACKGROUND_SLOT, BACKGROUND_JOBS = "chores", 16


class Slot(Record):
    """One GPU of one host, or a share of its processors. It travels with each job, and names the job's queue."""

    id: str
    host: str = LOCAL_HOST
    """The host whose job process runs its jobs."""
    site: Site
    gpu: Gpu | None = None
    concurrency: int = 1
    board: str | None = None
    """The ssh destination, for a slot on a board. It takes that board's runners and no others."""
    runners: tuple[Installation, ...] | None = Field(None, exclude=True)
    """What its team host last announced. None where this process can look for itself."""
    silent_s: float | None = Field(None, exclude=True)
    """Since its team host's last heartbeat."""
    alive: bool = Field(True, exclude=True)

    @property
    def device(self) -> tuple[str | None, str | None]:
        """Tells GPUs apart. A UUID alone would not do, since boards of one model may report the same one."""
        return self.board, self.gpu.uuid if self.gpu else None

    def takes(self, installation: Installation) -> bool:
        return installation.ssh == self.board and bool(installation.image or not self.site.containers_only)

    @property
    def is_background(self) -> bool:
        return self.id.rpartition(":")[2] == BACKGROUND_SLOT


class Announcement(Record):
    """A row of the slots table."""

    slot: Slot
    runners: tuple[Installation, ...]
    worker_id: str
    """Tells a team host that has restarted from another one that has taken its name."""


def own_slots(home: Home, host: str = LOCAL_HOST) -> list[Slot]:
    """Return the slots that this machine's settings file gives it, including the one for background jobs."""
    settings, slots = home.settings, list[Slot]()

    def add(name: str, site: Site, gpu: Gpu | None = None, concurrency: int = 1, board: str | None = None) -> None:
        slot_id = name if host == LOCAL_HOST else f"{host}:{name}"
        new = Slot(id=slot_id, host=host, site=site, gpu=gpu, concurrency=concurrency, board=board)
        # A Docker host may be this machine's own, and a board may have several runners. Each GPU has only one queue.
        if not ((gpu or board) and any(slot.device == new.device for slot in slots)):
            slots.append(new)

    # Most of a GPU's job is work for a core, so the GPUs of a host divide its cores between them.
    for gpu in (gpus := chosen_gpus(local_gpus(), settings.gpus)):
        add(f"gpu-{gpu.index}", home.site, gpu, max(settings.cpu_jobs // len(gpus), 1))
    for name, remote in settings.engines.items():
        for gpu in (far := known_gpus(home, name) or ()):
            add(f"{name}/gpu-{gpu.index}", site_of(home, name), gpu, max(remote.cpu_jobs // len(far), 1))
        if remote.gpus == ():
            add(f"{name}/cpu", site_of(home, name), concurrency=remote.cpu_jobs)
    for runner_id in (runner_id for runner_id, own in settings.runners.items() if own.ssh):
        if found := find_installation(home.catalog, home.site, runner_id):
            for gpu in found.gpus:
                add(f"{runner_id}/gpu-{gpu.index}", home.site, gpu, board=found.ssh)
            if not (found.gpus and found.runner.uses_gpu):
                add(f"{runner_id}/cpu", home.site, board=found.ssh)
    add("cpu", home.site, concurrency=settings.cpu_jobs)
    add(BACKGROUND_SLOT, home.site, concurrency=BACKGROUND_JOBS)
    return slots


def all_slots(home: Home) -> list[Slot]:
    """Return this machine's slots or, on PostgreSQL, those of every team host that has joined, dead or alive."""
    if not home.settings.is_team:
        return own_slots(home)
    now, slots = home.database.now(), []
    for row in sorted(home.database.rows(tables.slots.select()), key=lambda row: row.id):
        said, silent_s = Announcement.model_validate_json(row.record), now - row.heartbeat_at
        alive = silent_s < home.settings.dead_after_s
        slots.append(said.slot.replace(runners=said.runners, silent_s=silent_s, alive=alive))
    return slots


def _some_slots(home: Home) -> list[Slot]:
    if slots := all_slots(home):
        return slots
    raise Refused(
        "No team host has joined this database yet, so nothing can run. On each GPU host, run: trtdiff worker"
    )


def available_slots(home: Home) -> list[Slot]:
    """Return the slots that take cells."""
    return [slot for slot in _some_slots(home) if not slot.is_background]


def cpu_slot(home: Home) -> Slot:
    """For work in trtdiff's own interpreter."""
    own = [slot for slot in available_slots(home) if not (slot.gpu or slot.board or slot.site.containers_only)]
    return max(own, key=lambda slot: (slot.alive, slot.concurrency))


def background_slot(home: Home) -> Slot:
    """For jobs that mostly wait, such as installs and investigations, so that they never hold up a build."""
    slots = _some_slots(home)
    with_gpus = {slot.host for slot in slots if slot.gpu}
    return max((slot for slot in slots if slot.is_background), key=lambda slot: (slot.alive, slot.host in with_gpus))


def installation_on(home: Home, slot: Slot, runner_id: str) -> Installation | None:
    if slot.runners is not None:
        wanted = home.catalog.get(runner_id).runner.id
        return next((found for found in slot.runners if found.runner.id == wanted), None)
    found = find_installation(home.catalog, slot.site, runner_id)
    return found if found and slot.takes(found) else None


def installations_on(home: Home, slot: Slot) -> list[Installation]:
    if slot.runners is not None:
        known = home.catalog.ids()
        return [found for found in slot.runners if found.runner.id in known]
    return [found for found in installed(home.catalog, slot.site) if slot.takes(found)]


def fitting_slots(
    home: Home, slots: Sequence[Slot], runner_id: str, gpu_model: str | None
) -> list[tuple[Slot, Installation]]:
    """Return the slots that have this runner and can take its cell: a dead team host's only if no other can.

    TensorRT gets a GPU where there is one. Results depend on the GPU, so without a `gpu_model` every cell gets the
    first slot's model, and never whichever happens to be free.
    """
    living_first = sorted(slots, key=lambda slot: not slot.alive)
    found = [(slot, installation) for slot in living_first if (installation := installation_on(home, slot, runner_id))]
    gpus = [slot.gpu.name for slot, installation in found if slot.gpu and installation.runner.uses_gpu]
    wanted = gpu_model or next(iter(gpus), None)
    fitting = [(slot, installation) for slot, installation in found if (slot.gpu and slot.gpu.name) == wanted]
    return [pair for pair in fitting if pair[0].alive] or fitting
