"""Open a user's file, or say why that cannot be done."""

from pathlib import Path
from typing import BinaryIO

from core.errors import Refused


def open_file(path: Path, name: str | None = None) -> BinaryIO:
    """Open a regular file that has something in it."""
    name = name or path.name or str(path)
    try:
        if not path.exists():
            raise Refused(f"{name} does not exist. Check the path.")
        if not path.is_file():
            raise Refused(f"{name} is a folder or a device, but a file was expected.")
        if path.stat().st_size == 0:
            raise Refused(f"{name} is empty. Save or copy it again.")
        return path.open("rb")
    except OSError as error:
        raise Refused(f"{name} cannot be read: {error.strerror}.") from error


def first_bytes(path: Path) -> bytes:
    """Return enough of a file to tell its format by."""
    with open_file(path) as file:
        return file.read(64)
