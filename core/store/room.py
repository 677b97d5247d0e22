"""Spare room on the home's disk. SQLite needs some even to read and to delete, which a full disk must not prevent."""

import contextlib
import os
import shutil
from pathlib import Path

SPARE_BYTES = 8 << 20
TO_OPEN_BYTES = 128 << 10


def keep_spare_room(folder: Path) -> None:
    spare = folder / "spare"
    with contextlib.suppress(OSError):
        is_short = not spare.exists() or spare.stat().st_size < SPARE_BYTES
        if is_short and shutil.disk_usage(folder).free > 2 * SPARE_BYTES:
            with spare.open("ab") as file:
                file.truncate(SPARE_BYTES)
                os.posix_fallocate(file.fileno(), 0, SPARE_BYTES)


def make_room(folder: Path, wanted_bytes: int) -> None:
    """Give up some of the spare room if the disk has less than this free. The job process's reserve goes next."""
    for held in folder / "spare", folder / "reserve":
        with contextlib.suppress(OSError):
            if shutil.disk_usage(folder).free < wanted_bytes:
                os.truncate(held, max(0, held.stat().st_size - wanted_bytes))
