"""A small picture model with results made elsewhere, and ways to harm a home."""

import contextlib
import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from core.comparisons.imported import ResultFile
from tests.rigs.models import T, node, save, value
from tests.rigs.needs import missing


def negating_model(path, size=8):
    """The runner `faulty` gets it wrong."""
    shape = ["n", 3, size, size]
    nodes = [node("Abs", ["images"], ["t"], name="abs"), node("Neg", ["t"], ["y"], name="neg")]
    return save(path, nodes, [value("images", T.FLOAT, shape)], [value("y", T.FLOAT, shape)])


def noise_picture(folder, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{seed}.png")
    return folder / f"{seed}.png"


def constant_result(folder, label, fill=0.0):
    np.savez(folder / f"{label}.npz", y=np.full((1, 3, 8, 8), fill, np.float32))
    (folder / f"{label}.log").write_text(f"[I] The log of {label}\n")
    return ResultFile(label, folder / f"{label}.npz", folder / f"{label}.log")


def stored_path(home, sha):
    return home.files.folder / sha[:2] / sha


def overwrite(path, change):
    contents = change(path.read_bytes())
    path.chmod(0o644)
    path.write_bytes(contents)


def flip_a_bit(contents, at=-1):
    changed = bytearray(contents)
    changed[at] ^= 1
    return bytes(changed)


def age_files(home):
    for path in home.files.folder.glob("??/*"):
        os.utime(path, (1, 1))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk], check=False).returncode:
        missing("root, to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(path):
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
