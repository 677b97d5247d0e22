"""Makes a runner's Python environment with uv."""

import os
import shutil
import sys
from pathlib import Path

import uv

from runners.catalog import Entry
from runners.launch import Limits
from runners.process import run_process
from runners.transcript import Transcript

LIMITS = Limits(timeout_s=6 * 3600)
PIP_TO_UV = {"PIP_CERT": "SSL_CERT_FILE", "PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_INDEX"}


def make_environment(folder: Path, entry: Entry, transcript: Transcript) -> Path:
    """Install an entry's packages under a new folder, and return the interpreter."""
    scratch, python = folder / "scratch", folder / "venv" / "bin" / "python"
    scratch.mkdir(parents=True)
    variables = {
        # Gigabytes in the user's own cache would stay after the runner is uninstalled.
        "UV_CACHE_DIR": str(scratch / "cache"),
        **os.environ,
        **{theirs: os.environ[ours] for ours, theirs in PIP_TO_UV.items() if os.environ.get(ours)},
        "TMPDIR": str(scratch),
        "UV_NO_WRAP": "1",
        # Without this, older TensorRT front ends start a pip of their own.
        "NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP": "1",
    }
    variables.pop("PYTHONPATH", None)
    assert entry.python_minors is not None
    wanted, (oldest, newest) = choose_python(entry), entry.python_minors
    failed = f"{entry.runner.label} could not be installed"
    no_python = (
        f"{entry.runner.id} needs Python 3.{oldest} to 3.{newest}. This machine has none. Put a python3.{newest} on "
        "the PATH, set UV_PYTHON_INSTALL_MIRROR, or install with --via docker. Downloading one failed"
    )
    for arguments, failure in (
        (
            ["venv", "--quiet", "--no-project", "--python", wanted, "venv"],
            failed if wanted == sys.executable else no_python,
        ),
        (["pip", "install", "--python", str(python), *entry.packages], failed),
    ):
        command = [uv.find_uv_bin(), *arguments]
        exit = run_process(command, folder, variables, LIMITS, transcript.write, transcript.should_stop)
        transcript.raise_if_stopped()
        if exit.code != 0:
            raise transcript.failure(failure)
    shutil.rmtree(scratch)
    return python


def choose_python(entry: Entry) -> str:
    """Return this Python if the pin has wheels for it, or else a range for uv to find or fetch one in."""
    assert entry.python_minors is not None
    oldest, newest = entry.python_minors
    return sys.executable if oldest <= sys.version_info.minor <= newest else f"cpython>=3.{oldest},<3.{newest + 1}"
