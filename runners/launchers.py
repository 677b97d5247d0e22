"""Picks the launcher for an installed runner. The Docker SDK is slow to import, so only containers load it."""

import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

from runners.board import BoardLauncher
from runners.installations import Installation
from runners.launch import Launcher, RunnerUnavailable
from runners.site import Site, docker_answers
from runners.venv import VenvLauncher


def launcher_for(installation: Installation, site: Site) -> Launcher:
    if installation.image:
        from runners.container import ContainerLauncher

        return ContainerLauncher(site, installation.image, installation.environment)
    if installation.python is None:
        return VenvLauncher(sys.executable, _builtin_environment())
    if installation.ssh:
        several = len(installation.gpus) > 1
        return BoardLauncher(installation.ssh, installation.python, installation.environment, several)
    if installation.via == "venv":
        return VenvLauncher(str(Path(site.folder, installation.python)), pinned=True)
    return VenvLauncher(installation.python, installation.environment)


@functools.cache
def _builtin_environment() -> dict[str, str]:
    """Where this process found ONNX Runtime or NumPy only through PYTHONPATH, the child must look there too."""
    origins = (spec.origin for name in ("onnxruntime", "numpy") if (spec := importlib.util.find_spec(name)))
    folders = {Path(origin).parents[1] for origin in origins if origin} - {Path(sysconfig.get_path("platlib"))}
    return {"PYTHONPATH": os.pathsep.join(map(str, sorted(folders)))} if folders else {}


def sweep(site: Site, name_prefix: str) -> bool:
    """Remove the containers whose names start with the prefix. Return False if the Docker host does not answer."""
    if docker_answers(site):
        from runners.container import remove_containers

        with contextlib.suppress(RunnerUnavailable):
            remove_containers(site, name_prefix)
            return True
    return False
