"""Runs probe.py through a launcher."""

import json
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import Any

from runners.launch import Launch, Launcher, Limits, RunnerUnavailable

PROBE = Path(__file__).with_name("probe.py")
PROBE_LIMITS = Limits(timeout_s=60)


def probe(launcher: Launcher, *arguments: str, gpu: str | None = None) -> Any:
    """Return the probe's answer, parsed."""
    output = bytearray()
    with tempfile.TemporaryDirectory(prefix="trtdiff-") as folder:
        shutil.copyfile(PROBE, Path(folder, PROBE.name))
        name = f"trtdiff-probe-{secrets.token_hex(6)}"
        launch = Launch(name, Path(folder), [PROBE.name, *arguments], gpu=gpu, limits=PROBE_LIMITS)
        launcher.run(launch, output.extend, lambda: False)
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        return json.loads(last_line)
    except ValueError as error:
        raise RunnerUnavailable(f"A runner needs a working python3, 3.8 or newer: {last_line[:300]}") from error
