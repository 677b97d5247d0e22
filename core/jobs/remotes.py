"""The Docker hosts that the settings file names. Asking one for its GPUs takes a container, so the answer is kept."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from core.errors import Refused
from core.home import Home
from runners.gpus import Gpu, gpus_behind
from runners.installations import IN_CONTAINERS, Installation, installed, ways_to_install
from runners.launchers import launcher_for
from runners.records import digest
from runners.site import Site


def chosen_gpus(gpus: Sequence[Gpu], indexes: Sequence[int] | None) -> list[Gpu]:
    return [gpu for gpu in gpus if indexes is None or gpu.index in indexes]


def site_of(home: Home, name: str) -> Site:
    remote = home.settings.engines.get(name)
    if remote is None:
        known = ", ".join(home.settings.engines) or "none"
        raise Refused(f"{home.settings_file} has no table [engines.{name}]. Its Docker hosts are: {known}.")
    return Site(folder=home.site.folder, docker_host=remote.url, tls_folder=remote.tls_folder, containers_only=True)


def _gpus_file(home: Home, name: str) -> Path:
    return home.path / "engines" / f"{digest(site_of(home, name).docker_url)[:16]}.json"


def known_gpus(home: Home, name: str) -> list[Gpu] | None:
    """Return the GPUs to use behind a Docker host, without contacting it. None if it has yet to be probed."""
    file, indexes = _gpus_file(home, name), home.settings.engines[name].gpus
    if indexes == ():
        return []
    try:
        return chosen_gpus(TypeAdapter(list[Gpu]).validate_json(file.read_bytes()), indexes)
    except (OSError, ValidationError):
        return None


def remember_gpus(home: Home, name: str, gpus: list[Gpu]) -> None:
    with home.scratch() as scratch:
        (scratch / "gpus").write_bytes(TypeAdapter(list[Gpu]).dump_json(gpus))
        (scratch / "gpus").replace(home.folder("engines") / _gpus_file(home, name).name)


def probe_docker_host(home: Home, name: str) -> list[Gpu]:
    """Ask a Docker host for its GPUs, and remember them. Raises RunnerUnavailable."""
    site = site_of(home, name)
    image = next((found for found in installed(home.catalog, site) if found.image), None)
    if image is None:
        raise Refused(f"Probing {name} needs a runner on it. Run: trtdiff engines install {name} RUNNER")
    remember_gpus(home, name, gpus_behind(launcher_for(image, site)))
    return known_gpus(home, name) or []


def _image_way(home: Home, name: str, runner_id: str) -> str:
    way = ways_to_install(home.catalog.get(runner_id))[0]
    if way not in IN_CONTAINERS:
        raise Refused(f"{runner_id} is an interpreter of this machine, and the Docker host {name} only runs images.")
    return way


def install_on_docker_host(
    home: Home,
    name: str,
    runner_id: str,
    on_progress: Callable[[str], None],
    should_stop: Callable[[], bool] = lambda: False,
) -> Installation:
    """Install a runner on a Docker host. The first one also serves to find its GPUs. Raises RunnerUnavailable."""
    from runners.install import install

    site, gpus = site_of(home, name), known_gpus(home, name)
    _image_way(home, name, runner_id)
    uuid, driver = (gpus[0].uuid, gpus[0].driver) if gpus else (None, None)
    done = install(home.catalog, site, runner_id, None, uuid, on_progress, should_stop, driver)
    if gpus is None and (found := probe_docker_host(home, name)):
        return install(home.catalog, site, runner_id, None, found[0].uuid, on_progress, should_stop)
    return done


def remove_from_docker_host(home: Home, name: str, runner_id: str) -> bool:
    """Say if the runner was there. This host's own copy stays. Raises RunnerUnavailable."""
    from runners.install import uninstall

    return uninstall(home.catalog, site_of(home, name), runner_id, _image_way(home, name, runner_id))
