"""The GPUs of this machine, and those behind a Docker host. CUDA is only ever loaded in a child."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Sequence

from runners.launch import Launcher
from runners.probing import PROBE, probe
from runners.records import Record
from runners.runner import release_of

ALL_GPUS = "all"
QUERY = ("nvidia-smi", "--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader")
QUERY_TIMEOUT_S = 20
OLDEST_DRIVERS = {11: 450, 12: 535, 13: 580}
"""By CUDA major."""


class Gpu(Record):
    index: int
    """As nvidia-smi counts."""
    uuid: str
    name: str
    driver: str


def driver_runs(driver: str | None, cuda: int | None) -> bool:
    """A driver that does not report its version gets the benefit of the doubt."""
    numbers = release_of(driver)
    return not numbers or cuda is None or numbers[0] >= OLDEST_DRIVERS[cuda]


def local_gpus() -> list[Gpu]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES lets this process use."""
    return visible(_all_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES"))


def gpus_behind(launcher: Launcher) -> list[Gpu]:
    """Return the GPUs of a Docker host or a board, given the launcher of any runner there."""
    return [Gpu.model_validate(gpu) for gpu in probe(launcher, "gpus", gpu=ALL_GPUS)]


def visible(gpus: Sequence[Gpu], selection: str | None) -> list[Gpu]:
    """Apply CUDA's rule: indexes or beginnings of UUIDs, up to the first that names no GPU."""
    if selection is None:
        return list(gpus)
    chosen: list[Gpu] = []
    for word in map(str.strip, selection.split(",")):
        if word.startswith("MIG-") and gpus:
            return [gpus[0].replace(uuid=word, name=f"{gpus[0].name} (MIG)")]
        named = [gpu for gpu in gpus if word == str(gpu.index) or (word and gpu.uuid.startswith(word))]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def parse_query(text: str) -> list[Gpu]:
    rows = [line.split(", ", 3) for line in text.splitlines()]
    return [
        Gpu(index=int(row[0]), uuid=row[1], driver=row[2], name=row[3])
        for row in rows
        if len(row) == 4 and row[0].isdigit() and row[1].startswith("GPU-")
    ]


@functools.cache
def _all_gpus() -> list[Gpu]:
    # Jetson has no nvidia-smi, or one that knows no UUID. There the driver's library is asked.
    return parse_query(_output(*QUERY)) or [
        Gpu.model_validate(gpu) for gpu in json.loads(_output(sys.executable, "-I", "-S", str(PROBE), "gpus") or "[]")
    ]


def _output(*command: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    try:
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=QUERY_TIMEOUT_S, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
