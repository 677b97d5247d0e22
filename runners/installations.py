"""What is installed, and where. Each installation is one small JSON file, written last and atomically."""

import platform
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from runners.catalog import BUILTIN, Catalog, Entry
from runners.gpus import Gpu
from runners.outcome import Observed, Stage
from runners.records import Record, digest
from runners.runner import Runner
from runners.site import Site, docker_answers

Via = Literal["docker", "venv", "image", "python", "ssh", "builtin"]
IN_CONTAINERS: tuple[Via, ...] = ("docker", "image")


class SelfTest(Record):
    """Whether a runner could build a tiny model."""

    ok: bool
    stage: Stage | None = None
    problem: str | None = None
    version: str | None = None
    """What the runtime reported; None if it could not even be imported."""
    observed: Observed | None = None
    """The runner's environment. Records from earlier versions do not have it."""
    ran: bool = False
    """Whether the model was also to be run, and its numbers checked."""


class Installation(Record):
    runner: Runner
    via: Via
    build_id: str
    """Stands for the exact build and its launcher in cache keys."""
    python: str | None = None
    """For `venv`, relative to the runners folder."""
    image: str | None = None
    """By id, since a tag can move."""
    environment: dict[str, str] = {}
    self_test: SelfTest | None = None
    """As it went when the runner was installed."""
    ssh: str | None = None
    """The board that has `python`."""
    gpus: tuple[Gpu, ...] = ()
    """The board's GPUs, as found when the runner was installed."""

    @property
    def place(self) -> str:
        if not self.ssh:
            return f"via {self.via}"
        return f"on {self.ssh} ({', '.join(gpu.name for gpu in self.gpus) or 'no GPU'})"


def ways_to_install(entry: Entry) -> tuple[Via, ...]:
    """Return the ways that suit an entry, the preferred one first."""
    if entry.own:
        return ("image",) if entry.own.image else ("ssh",) if entry.own.ssh else ("python",)
    return ("builtin",) if entry.runner.id == BUILTIN else ("docker", "venv")


def record_path(site: Site, entry: Entry, via: Via) -> Path:
    """One folder serves several Docker hosts, and several homes whose own entries may share an id."""
    source = digest(entry.own and entry.own.replace(label=None), site.docker_url if via in IN_CONTAINERS else None)
    return Path(site.folder, entry.runner.id, f"{via}-{source[:12]}.json")


def read_record(site: Site, entry: Entry, via: Via) -> Installation | None:
    try:
        installation = Installation.model_validate_json(record_path(site, entry, via).read_bytes())
    except (OSError, ValidationError):
        return None
    return installation.replace(runner=installation.runner.replace(label=entry.runner.label))


def find_installation(catalog: Catalog, site: Site, runner_id: str) -> Installation | None:
    """Return the installation that jobs should use: one that can start, then one that works, then a container."""
    entry = catalog.get(runner_id)
    if entry.runner.id == BUILTIN:
        build_id = "builtin-" + digest(entry.runner.version, platform.machine())[:16]
        return Installation(runner=entry.runner, via="builtin", build_id=build_id)
    ways = [via for via in ways_to_install(entry) if via in IN_CONTAINERS or not site.containers_only]
    found = [installation for via in ways if (installation := read_record(site, entry, via))]
    if len(found) > 1 and not docker_answers(site):
        found = [installation for installation in found if installation.via not in IN_CONTAINERS]
    return min(found, key=lambda one: one.self_test is not None and not one.self_test.ok, default=None)


def installed(catalog: Catalog, site: Site) -> list[Installation]:
    """Return one installation for each runner that has any, in the catalog's order."""
    present = {BUILTIN, *(folder.name for folder in Path(site.folder).glob("*"))}
    found = (find_installation(catalog, site, runner_id) for runner_id in catalog.ids() if runner_id in present)
    return [installation for installation in found if installation]
