"""Where jobs can run, and which slot a cell gets."""

from collections.abc import Mapping, Sequence

from core.home import Home
from runners.gpus import Gpu, local_gpus
from runners.installations import Installation, Site, find_installation, installed
from runners.records import Record

LOCAL_HOST = "local"
CHORES_AT_ONCE = 16


class Slot(Record):
    """One GPU of one host, or a share of its processors. It travels with each job, and names the job's queue."""

    id: str
    host: str = LOCAL_HOST
    site: Site
    gpu: Gpu | None = None
    concurrency: int = 1


def cpu_slot(home: Home) -> Slot:
    return Slot(id="cpu", site=home.site, concurrency=home.settings.cpu_jobs)


def chore_slot(home: Home) -> Slot:
    """For jobs that mostly wait, such as installs and investigations, so that they never hold up a build."""
    return Slot(id="chores", site=home.site, concurrency=CHORES_AT_ONCE)


def available_slots(home: Home) -> list[Slot]:
    return [*(Slot(id=f"gpu-{gpu.index}", site=home.site, gpu=gpu) for gpu in local_gpus()), cpu_slot(home)]


def installation_on(home: Home, slot: Slot, runner_id: str) -> Installation | None:
    return find_installation(home.catalog, slot.site, runner_id)


def installations_on(home: Home, slot: Slot) -> list[Installation]:
    return installed(home.catalog, slot.site)


def fitting_slots(
    home: Home, slots: Sequence[Slot], runner_id: str, gpu_model: str | None
) -> list[tuple[Slot, Installation]]:
    """Return the slots that have this runner and can take its cell.

    TensorRT gets a GPU where there is one. Results depend on the GPU, so without a `gpu_model` every cell gets the
    first slot's model, and never whichever happens to be free.
    """
    found = [(slot, installation) for slot in slots if (installation := installation_on(home, slot, runner_id))]
    gpus = [slot.gpu.name for slot, installation in found if slot.gpu and installation.runner.product != "ort"]
    wanted = gpu_model or next(iter(gpus), None)
    return [(slot, installation) for slot, installation in found if (slot.gpu and slot.gpu.name) == wanted]


def least_busy(candidates: Sequence[tuple[Slot, Installation]], load: Mapping[str, int]) -> tuple[Slot, Installation]:
    return min(candidates, key=lambda pair: load.get(pair[0].id, 0) / pair[0].concurrency)
