"""Spare room on the home's disk. SQLite needs some even to read and to delete, which a full disk must not prevent."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

SPARE_BYTES = 8 << 20
TO_OPEN_BYTES = 128 << 10


@contextlib.contextmanager
def room_to_open(folder: Path) -> Iterator[None]:
    """Lend a little room while the database opens. Take back what is left, so that new work cannot use it up."""
    was_full = shutil.disk_usage(folder).free < TO_OPEN_BYTES
    make_room(folder, TO_OPEN_BYTES)
    yield
    free = shutil.disk_usage(folder).free
    if was_full or free > 2 * SPARE_BYTES:
        with contextlib.suppress(OSError), (folder / "spare").open("ab") as file:
            if (wanted := min(free, SPARE_BYTES - file.tell())) > 0:
                os.posix_fallocate(file.fileno(), file.tell(), wanted)


def make_room(folder: Path, wanted_bytes: int) -> None:
    """Give up some of the spare room if the disk has less than this free. The job process's reserve goes next."""
    for held in folder / "spare", folder / "reserve":
        with contextlib.suppress(OSError):
            if shutil.disk_usage(folder).free < wanted_bytes:
                os.truncate(held, max(0, held.stat().st_size - wanted_bytes))
