"""Open and decode users' files, or say why that cannot be done."""

import re
from pathlib import Path
from typing import BinaryIO

from core.errors import Refused
from core.wording import size_text

UNICODE = ("utf-32", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig", "utf-8")


def open_file(path: Path, name: str | None = None) -> BinaryIO:
    """Open a regular file that is not empty."""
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
    """Return enough of a file to recognise its format."""
    with open_file(path) as file:
        return file.read(64)


def encoding_of(data: bytes, candidates: tuple[str, ...] = ("ascii", *UNICODE, "cp1252")) -> str:
    """Return the name of a Python codec. The last candidate is used where none fits better.

    Windows-1252 is the only code page by default. A few class names are too little to tell code pages apart by:
    with Windows-1251 as a candidate too, "café" reads as "cafй".
    """
    import chardet  # It takes a tenth of a second to load, and most commands read no text.

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=candidates,
        no_match_encoding=candidates[-1],
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


def read_text(path: Path, limit_bytes: int) -> str:
    """Read text in any of the usual encodings, and end every line with a bare newline."""
    with open_file(path) as file:
        if (size := path.stat().st_size) > limit_bytes:
            raise Refused(f"{path.name} is {size_text(size)}, past the limit of {size_text(limit_bytes)}.")
        data = file.read()
    text = data.decode(encoding_of(data), errors="replace")
    if "\0" in text[:4096]:
        raise Refused(f"{path.name} holds binary data, but text was expected. Check the file, or save it as UTF-8.")
    return re.sub(r"\r\r\n|\r\n?", "\n", text) if "\r" in text else text
