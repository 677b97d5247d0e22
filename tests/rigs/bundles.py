"""Bundles: made, unpacked, run and altered."""

import hashlib
import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from core.comparisons.imported import ResultFile
from core.examples.recorded import open_recorded
from core.exports.export import export, file_name
from core.exports.importing import import_bundle
from core.home import Home
from core.jobs.slots import available_slots, installation_on
from tests.paths import CASES

DETECTIONS = CASES / "detections"
GRID_INPUTS = [("x", CASES / "runs/x.npy"), ("grid", CASES / "runs/grid.npy")]


def exported(bench, comparison, format, folder, *, whole=True):
    path = folder / file_name(comparison, format)
    export(bench.home, comparison, format, path, with_model=whole, with_pictures=whole)
    return path


def imported_without_files(home):
    """The recorded run, as it comes from a bundle that has neither its model nor its pictures."""
    with home.scratch() as folder:
        sender = Home(folder / "sender")
        export(sender, open_recorded(sender), "bundle", folder / "sent.zip", with_model=False, with_pictures=False)
        return import_bundle(home, folder / "sent.zip")


def unpacked(bundle, folder):
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(folder)
    return folder


def python_of(bench, runner_id):
    """Return the command that starts a runner's interpreter."""
    found = installation_on(bench.home, available_slots(bench.home)[0], runner_id)
    if not found.python:
        pytest.skip(f"{runner_id} as a Python environment")
    return [
        "env",
        *(f"{name}={value}" for name, value in found.environment.items()),
        Path(bench.home.site.folder, found.python),
    ]


def reproduce(python, folder, *arguments, gpu=False):
    """Run a bundle's reproducer where it cannot import trtdiff."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {} if gpu else {"CUDA_VISIBLE_DEVICES": ""}
    command = [*python, "reproduce.py", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def altered(bundle, out, change, *, reseal=True):
    """Copy a bundle after `change(members, manifest)`. With `reseal` its checksums are made to fit."""
    with zipfile.ZipFile(bundle) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["bundle.json"])
    change(members, manifest)
    if manifest != json.loads(members["bundle.json"]):
        members["bundle.json"] = json.dumps(manifest).encode()
    if reseal:
        del members["SHA256SUMS"]
        members["SHA256SUMS"] = "".join(f"{hashlib.sha256(v).hexdigest()}  {k}\n" for k, v in members.items()).encode()
    with zipfile.ZipFile(out, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out


@pytest.fixture(scope="session")
def detector(shared_bench):
    """Every made-up result of the detections case, judged."""
    results = [ResultFile(path.stem, path) for path in sorted(DETECTIONS.glob("*.json"))]
    return shared_bench.compare(DETECTIONS / "fused.onnx", pictures=[DETECTIONS / "frame.png"], results=results)


@pytest.fixture(scope="session")
def detector_bundle(shared_bench, detector, tmp_path_factory):
    return exported(shared_bench, detector.comparison, "bundle", tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="session")
def bare_bundle(shared_bench, detector, tmp_path_factory):
    return exported(shared_bench, detector.comparison, "bundle", tmp_path_factory.mktemp("bundle"), whole=False)


@pytest.fixture(scope="session")
def crash(shared_bench):
    return shared_bench.compare(CASES / "builds/attention-head64.onnx", runners=["rtx-1.6", "rtx-1.7"])


@pytest.fixture(scope="session")
def crash_bundle(shared_bench, crash, tmp_path_factory):
    return exported(shared_bench, crash.comparison, "bundle", tmp_path_factory.mktemp("bundle"))
