"""Real TensorRT-RTX runners, installed once and kept between runs."""

import fcntl
import os
from pathlib import Path

import pytest

from runners.catalog import Catalog
from runners.container import connect, image_id
from runners.install import install
from runners.installations import read_record
from runners.site import Site
from tests.paths import CACHE

RTX_RUNNERS = ("rtx-1.4", "rtx-1.5", "rtx-1.6", "rtx-1.7")


def is_intact(site, installation):
    if installation.image:
        with connect(site) as client:
            return image_id(client, installation.image) is not None
    return Path(site.folder, installation.python).exists()


def provide(via, docker_host=None):
    folder = CACHE / f"runners-{via}"
    folder.mkdir(parents=True, exist_ok=True)
    site, catalog = Site(folder=str(folder), docker_host=docker_host), Catalog()
    with (CACHE / f"runners-{via}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for runner_id in RTX_RUNNERS:
            present = read_record(site, catalog.get(runner_id), via)
            if not (present and is_intact(site, present)):
                install(catalog, site, runner_id, via)
    return folder


@pytest.fixture(scope="session")
def venv_runners():
    """A runners folder that has RTX_RUNNERS as Python environments. Tests must not change it."""
    return provide("venv")


@pytest.fixture(scope="session")
def docker_runners(docker_host):
    """A runners folder that has RTX_RUNNERS as images on `docker_host`. Tests must not change it."""
    return provide("docker", docker_host)


if __name__ == "__main__":
    provide("venv")
    provide("docker", os.environ["DOCKER_HOST"])
