"""Installs and uninstalls runners.

A runner counts as installed once its record exists, and that is written last. Whatever an interrupted installation
leaves has no record, is never used, and is removed the next time that the runner is installed or uninstalled.
"""

import contextlib
import platform
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from runners import images
from runners.catalog import BUILTIN, Catalog, Entry
from runners.environments import make_environment
from runners.gpus import OLDEST_DRIVERS, driver_runs, gpus_behind, local_gpus
from runners.installations import (
    IN_CONTAINERS,
    Installation,
    SelfTest,
    Via,
    find_installation,
    read_record,
    record_path,
    ways_to_install,
)
from runners.launch import RunnerUnavailable
from runners.launchers import launcher_for, sweep
from runners.locks import file_lock
from runners.records import digest
from runners.runner import release_of
from runners.selftest import self_test
from runners.site import Site, docker_answers
from runners.transcript import InstallFailed, Stopped, Transcript

ENVIRONMENT_PREFIX = "env-"


def install(
    catalog: Catalog,
    site: Site,
    runner_id: str,
    via: str | None = None,
    gpu: str | None = None,
    on_progress: Callable[[str], None] = lambda line: None,
    should_stop: Callable[[], bool] = lambda: False,
    driver: str | None = None,
) -> Installation:
    """Install a runner and test it. A release that is installed and works is only tested again.

    `driver` is that of a GPU on another machine. Raises RunnerUnavailable with the cause, also when stopped.
    """
    entry, transcript = catalog.get(runner_id), Transcript(on_progress, should_stop)
    if entry.runner.id == BUILTIN and (builtin := find_installation(catalog, site, BUILTIN)):
        return builtin
    if gpu and not entry.own:
        _check_driver(catalog, entry, driver or next((one.driver for one in local_gpus() if one.uuid == gpu), None))
    way = _choose_way(site, entry, via, gpu)
    try:
        with _exclusive(site, entry, transcript):
            _tidy(site, entry, way)
            try:
                installation = _retest(site, entry, way, gpu, transcript) or _make(site, entry, way, gpu, transcript)
                transcript.raise_if_stopped()
                _commit(site, entry, installation)
            finally:
                _tidy(site, entry, way)
    except Stopped:
        raise
    except RunnerUnavailable as error:
        raise InstallFailed(str(error), transcript.log) from error
    except OSError as error:
        cause = f"{entry.runner.id} cannot be installed in {site.folder}: {error}"
        raise InstallFailed(cause, transcript.log) from error
    return installation


def uninstall(catalog: Catalog, site: Site, runner_id: str, via: str | None = None) -> bool:
    """Remove a runner, in one way or in all, and say if it was there. The user's own interpreter or image stays."""
    entry, removed = catalog.get(runner_id), False
    if entry.runner.id == BUILTIN:
        raise RunnerUnavailable(f"{BUILTIN} is part of trtdiff, and cannot be uninstalled.")
    with _exclusive(site, entry, Transcript(lambda line: None, lambda: False)):
        for way in (way for way in ways_to_install(entry) if via in (None, way)):
            record = record_path(site, entry, way)
            if record.exists():
                if way in IN_CONTAINERS:
                    images.remove_image(site, entry)
                record.unlink()
                removed = True
            _tidy(site, entry, way)
    return removed


def _check_driver(catalog: Catalog, entry: Entry, driver: str | None) -> None:
    """Refuse to download gigabytes that this driver cannot run."""
    runner = entry.runner
    if runner.cuda == 13 and not driver_runs(driver, runner.cuda):
        other = catalog.other_cuda_build(runner.id)
        instead = f"Install {other.runner.id}, the same release for CUDA 12, or update" if other else "Update"
        raise RunnerUnavailable(
            f"{runner.id} is built for CUDA 13, which needs driver {OLDEST_DRIVERS[13]} or newer. "
            f"This GPU has {driver}. {instead} the driver."
        )


def _choose_way(site: Site, entry: Entry, via: str | None, gpu: str | None) -> Via:
    ways = ways_to_install(entry)
    if entry.own:
        return ways[0]
    if via is None:
        needs_gpu = gpu is not None and entry.runner.uses_gpu
        with contextlib.suppress(RunnerUnavailable):
            if site.containers_only or (docker_answers(site) and (images.gives_gpus(site) or not needs_gpu)):
                return "docker"
        return "venv"
    if via not in ways:
        raise RunnerUnavailable(f"A runner is installed via docker or venv, not {via!r}.")
    return via


@contextlib.contextmanager
def _exclusive(site: Site, entry: Entry, transcript: Transcript) -> Iterator[None]:
    path = Path(site.folder, ".locks", entry.runner.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(path, give_up=lambda: True) as is_free:
        if not is_free:
            transcript.say(f"Waiting for another installation of {entry.runner.id}")
    with file_lock(path, transcript.should_stop) as held:
        if not held:
            raise Stopped
        yield


def _launch_name(site: Site, entry: Entry) -> str:
    return f"trtdiff-install-{digest(site.folder, entry.runner.id)[:12]}"


def _test(site: Site, entry: Entry, installation: Installation, gpu: str | None, transcript: Transcript) -> SelfTest:
    transcript.raise_if_stopped()
    transcript.say("Building and running a tiny model" if gpu else "Building a tiny model")
    return self_test(installation, site, gpu, _launch_name(site, entry))


def _retest(site: Site, entry: Entry, way: Via, gpu: str | None, transcript: Transcript) -> Installation | None:
    """Return the present installation, if its runtime is still there. The user's own may have been swapped."""
    present = None if entry.own else read_record(site, entry, way)
    if present is None:
        return None
    test = _test(site, entry, present, gpu, transcript)
    worked_before = present.self_test is not None and present.self_test.ok
    damaged = worked_before and not test.ok and test.stage not in ("load", "run")
    return None if damaged or test.version != present.runner.version else present.replace(self_test=test)


def _make(site: Site, entry: Entry, way: Via, gpu: str | None, transcript: Transcript) -> Installation:
    runner, own = entry.runner, entry.own
    python, image = own.python if own else None, None
    transcript.say(f"Checking {own.python or own.image}" if own else f"Downloading {runner.label}")
    try:
        if way in IN_CONTAINERS:
            image = images.make_image(site, entry, transcript)
        elif way == "venv":
            folder = Path(site.folder, runner.id, ENVIRONMENT_PREFIX + secrets.token_hex(4))
            python = str(make_environment(folder, entry, transcript).relative_to(site.folder))
    except RunnerUnavailable as error:
        if entry.download_hint and not isinstance(error, Stopped):
            raise RunnerUnavailable(f"{error} {entry.download_hint}") from error
        raise
    environment = own.environment if own else {}
    draft = Installation(runner=runner, via=way, build_id="", python=python, image=image, environment=environment)
    if own and own.ssh:
        transcript.say(f"Connecting to {own.ssh}")
        draft = draft.replace(ssh=own.ssh)
        draft = draft.replace(gpus=tuple(gpus_behind(launcher_for(draft, site))))
        gpu = next((gpu.uuid for gpu in draft.gpus), None)

    test = _test(site, entry, draft, gpu, transcript)
    if test.version is None:
        raise RunnerUnavailable(f"{runner.id} does not start. {test.problem}")
    if release_of(test.version)[: len(runner.release)] != runner.release:
        raise RunnerUnavailable(
            f"{runner.id} is pinned to {runner.version} but reports {test.version}, so it is refused. "
            "Give that runtime an id of its own in the settings file, or supply the pinned release."
        )
    source = (draft.ssh, python) if draft.ssh else image or (own.python if own else entry.packages)
    build_id = f"{way}-{digest(runner.product, test.version, source, environment, platform.machine())[:16]}"
    return draft.replace(runner=runner.replace(version=test.version), build_id=build_id, self_test=test)


def _commit(site: Site, entry: Entry, installation: Installation) -> None:
    if installation.image:
        images.keep_image(site, entry, installation.image)
    record = record_path(site, entry, installation.via)
    record.parent.mkdir(exist_ok=True)
    draft = record.with_suffix(".draft")
    draft.write_text(installation.model_dump_json(indent=2), encoding="utf-8")
    draft.replace(record)


def _tidy(site: Site, entry: Entry, way: Via) -> None:
    """Remove the environments, containers and images that no record refers to."""
    folder = Path(site.folder, entry.runner.id)
    if way == "venv":
        kept = read_record(site, entry, way)
        for environment in folder.glob(f"{ENVIRONMENT_PREFIX}*"):
            if not (kept and kept.python and environment.name in Path(kept.python).parts):
                shutil.rmtree(environment, ignore_errors=True)
    elif way in IN_CONTAINERS and docker_answers(site):
        sweep(site, _launch_name(site, entry))
        with contextlib.suppress(RunnerUnavailable):  # The Docker host prunes for one client at a time.
            images.prune_images(site, entry)
    with contextlib.suppress(OSError):
        folder.rmdir()
