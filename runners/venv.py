"""The launcher for a Python environment on this machine. It limits accidents, but is not a sandbox."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runners.launch import RESULT_FOLDER, Exit, Launch, RunnerUnavailable
from runners.process import run_process

INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH")
"""Other variables are not passed on: one may be a secret, or silently change a result, as NVIDIA_TF32_OVERRIDE does."""
TENSORRT_LIBRARIES = ("libnvinfer.so*", "libtensorrt_rtx.so*")


@dataclass(frozen=True)
class VenvLauncher:
    python: str
    environment: Mapping[str, str] = field(default_factory=dict)
    pinned: bool = False
    """Whether the environment holds its own TensorRT, which no other copy on this machine may shadow."""

    def run(self, launch: Launch, on_output: Callable[[bytes], None], should_stop: Callable[[], bool]) -> Exit:
        python = shutil.which(Path(self.python).expanduser())
        if python is None:
            raise RunnerUnavailable(
                f"The interpreter {self.python} is missing or cannot be run. Install the runner again, "
                "or correct its path in the settings file."
            )
        shutil.rmtree(launch.folder / RESULT_FOLDER, ignore_errors=True)
        (launch.folder / RESULT_FOLDER).mkdir()
        command = [str(Path(python).absolute()), *launch.arguments]
        return run_process(command, launch.folder, self._variables(launch), launch.limits, on_output, should_stop)

    def _variables(self, launch: Launch) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        if self.pinned and "LD_LIBRARY_PATH" in inherited:
            folders = inherited["LD_LIBRARY_PATH"].split(os.pathsep)
            inherited["LD_LIBRARY_PATH"] = os.pathsep.join(folder for folder in folders if not _has_tensorrt(folder))
        return {
            **inherited,
            "PYTHONUNBUFFERED": "1",
            **self.environment,
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "CUDA_VISIBLE_DEVICES": launch.gpu or "",
        }


def _has_tensorrt(folder: str) -> bool:
    return any(any(Path(folder).glob(pattern)) for pattern in TENSORRT_LIBRARIES)
