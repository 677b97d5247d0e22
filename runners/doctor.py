"""What this machine can do, and what would fix the rest."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import uv

from runners.catalog import Catalog
from runners.gpus import OLDEST_DRIVERS, Gpu, driver_runs, local_gpus
from runners.installations import Installation, find_installation, installed
from runners.launch import RunnerUnavailable
from runners.records import Record
from runners.runner import release_of
from runners.site import Site, docker_answers

ENOUGH_DISK_GB, MIN_DISK_GB = 20, 1


class Check(Record):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


def diagnose(catalog: Catalog, site: Site) -> list[Check]:
    """Check the machine, then each installed runner, with a tiny build that leaves the GPU to the jobs."""
    gpus = local_gpus()
    return [
        *check_gpus(gpus),
        *_check_docker(site, bool(gpus)),
        _check_uv(),
        _check_disk(Path(site.folder)),
        *(_check_runner(catalog, site, installation, gpus) for installation in installed(catalog, site)),
        *_check_new_entries(catalog, site),
    ]


def _check_new_entries(catalog: Catalog, site: Site) -> list[Check]:
    detail = "It is new or changed in the settings file, and cannot be used until it has been checked."
    own = [entry.runner.id for entry in catalog.featured() if entry.own]
    return [
        Check(name=name, status="warn", detail=detail, fix=f"Run `trtdiff runners install {name}`.")
        for name in own
        if not find_installation(catalog, site, name)
    ]


def check_gpus(gpus: Sequence[Gpu]) -> list[Check]:
    if not gpus:
        detail = "No NVIDIA GPU is visible. TensorRT-RTX can build but not run, and TensorRT can do neither."
        fix = "If this machine has one, install NVIDIA's driver, and check nvidia-smi and CUDA_VISIBLE_DEVICES."
        return [Check(name="GPU", status="warn", detail=detail, fix=fix)]
    driver = gpus[0].driver
    usable = [cuda for cuda in (12, 13) if driver_runs(driver, cuda)]
    upgrade = f"Install driver {OLDEST_DRIVERS[13]} or newer"
    if not release_of(driver):
        check = Check(name="Driver", status="warn", detail="The driver does not report its version.")
    elif 13 in usable:
        check = Check(name="Driver", status="ok", detail=f"{driver} runs CUDA 12 and CUDA 13 builds.")
    elif usable:
        fix = f"{upgrade}, or use the ids that end in -cu12, such as trt-10.14-cu12."
        check = Check(name="Driver", status="warn", detail=f"{driver} runs CUDA 12 builds only.", fix=fix)
    else:
        check = Check(name="Driver", status="fail", detail=f"{driver} is too old for CUDA 12.", fix=f"{upgrade}.")
    return [Check(name="GPU", status="ok", detail=", ".join(f"{gpu.index}: {gpu.name}" for gpu in gpus)), check]


def _check_docker(site: Site, has_gpu: bool) -> list[Check]:
    fix = "For containers, start Docker and join the group that may use its socket, or set DOCKER_HOST."
    if not docker_answers(site):
        detail = (
            f"No Docker host answers at {site.docker_url}. Runners go into Python environments, which are no sandbox."
        )
        return [Check(name="Docker", status="warn", detail=detail, fix=fix)]
    from runners.container import connect
    from runners.images import gives_gpus

    try:
        with connect(site) as client:
            version = client.version()["Version"]
        has_toolkit = gives_gpus(site)
    except RunnerUnavailable as error:
        return [Check(name="Docker", status="warn", detail=str(error), fix=fix)]
    checks = [Check(name="Docker", status="ok", detail=f"Docker {version} at {site.docker_url}.")]
    name = "NVIDIA Container Toolkit"
    if has_toolkit:
        return [*checks, Check(name=name, status="ok", detail="The Docker host can give containers a GPU.")]
    detail = "Not found, so containers get no GPU." + (" New runners go into Python environments." if has_gpu else "")
    fix = "Install it, run `nvidia-ctk runtime configure --runtime=docker`, and restart Docker."
    return [*checks, Check(name=name, status="warn", detail=detail, fix=fix)]


def _check_uv() -> Check:
    try:
        return Check(name="uv", status="ok", detail=uv.find_uv_bin())
    except FileNotFoundError:
        detail = "uv's program is missing, so no Python environment can be made."
        return Check(name="uv", status="fail", detail=detail, fix="Install trtdiff again.")


def _check_disk(folder: Path) -> Check:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free_gb = shutil.disk_usage(existing).free / 1e9
    detail = f"{free_gb:.1f} GB free for {folder}."
    if free_gb >= ENOUGH_DISK_GB:
        return Check(name="Disk", status="ok", detail=detail)
    fix = "Each TensorRT release takes several GB. Free some space, or point TRTDIFF_RUNNERS at a larger disk."
    return Check(name="Disk", status="warn" if free_gb >= MIN_DISK_GB else "fail", detail=detail, fix=fix)


def _check_runner(catalog: Catalog, site: Site, installation: Installation, gpus: Sequence[Gpu]) -> Check:
    from runners.selftest import self_test

    runner = installation.runner
    name, what = runner.id, f"{runner.version} {installation.place}"
    again = f"Run `trtdiff runners install {runner.id}`"
    test = self_test(installation, site, None, f"trtdiff-doctor-{secrets.token_hex(6)}")
    if installation.ssh:
        gpus = installation.gpus
        if test.version is None:
            return Check(name=name, status="fail", detail=test.problem or f"{what} does not start.")
    if test.version is None:
        return Check(name=name, status="fail", detail=f"{what} does not start. {test.problem}", fix=f"{again}.")
    if release_of(test.version) != runner.release:
        return Check(name=name, status="fail", detail=f"{what} now reports {test.version}.", fix=f"{again}.")
    if gpus and not driver_runs(gpus[0].driver, runner.cuda):
        other = catalog.other_cuda_build(runner.id)
        fix = f"Use {other.runner.id}, or a newer driver." if other and runner.cuda == 13 else "Install a newer driver."
        return Check(name=name, status="fail", detail=f"{what} needs a driver for CUDA {runner.cuda}.", fix=fix)
    if installation.ssh and runner.uses_gpu and not gpus:
        can = "builds a tiny model, but cannot run it" if test.ok else "cannot build a tiny model"
        fix = f"If the board has a GPU, add its user to the groups video and render. {again} to look again."
        return Check(name=name, status="warn", detail=f"{what} {can}.", fix=fix)
    # What needs a GPU is known only from the test at installation.
    if installation.self_test and installation.self_test.ran and runner.uses_gpu:
        test = installation.self_test
    if not test.ok:
        detail = f"{what} failed its self-test at the {test.stage} stage. {test.problem}"
        fix = f"It needs a GPU and driver that this release supports. {again} to test it again."
        return Check(name=name, status="warn", detail=detail, fix=fix)
    return Check(name=name, status="ok", detail=f"{what}: {'builds and runs' if test.ran else 'builds'} a tiny model.")
