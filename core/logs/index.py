"""Where each line of a log starts and how severe it is, so that a page of it costs one small read."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from core.errors import Refused
from core.logs.lines import COLOUR, PREFIX, SEVERITIES, Severity
from core.user_files import UNICODE, encoding_of

MAX_LOG_BYTES = 256 << 20
MAX_LINE_BYTES = 4000
HEAD_BYTES = 100
NO_BREAK_SPACE = "\u00a0".encode()
LONE_CR = re.compile(rb"\r(?!\r?\n)")

Rows = NDArray[np.intp]
"""Line numbers, counted from 0."""

LEVELS = {letter: SEVERITIES.index(letter) for letter in SEVERITIES} | {"X": 0, "!": SEVERITIES.index("F")}
CONTINUED = 255
# Lines with no prefix that start a message. The compiler prints "Internal Error" for tactics that are only skipped too.
UNPREFIXED = re.compile(
    r"""
      (?P<F> Fatal\ Python\ error | terminate\ called | Aborted\ \(core | .{0,60}[Ss]egmentation\ fault )
    | (?P<E> Traceback\ \(most | Could\ not\ load\ library | \s*ERROR:[ ] | .{0,40}\[E:onnxruntime )
    | (?P<W> Internal\ Error: | .{0,40}\[W:onnxruntime )
    | (?P<I> &&&&[ ] )
    | (?P<V> @trtdiff[ ] )
    """,
    re.VERBOSE,
)


def log_encoding(path: Path) -> str:
    """PowerShell saves logs as UTF-16. Only the start counts, because a crash can leave any bytes further on."""
    with path.open("rb") as file:
        return encoding_of(file.read(HEAD_BYTES), UNICODE)


def _is_plain(path: Path, data: bytes) -> bool:
    """Whether the file can be read where it lies: UTF-8, with ordinary spaces and line ends."""
    return log_encoding(path).startswith("utf-8") and NO_BREAK_SPACE not in data and not LONE_CR.search(data)


@lru_cache(maxsize=2)
def _made_plain(path: Path, modified_ns: int) -> bytes:
    """A log that was copied from a web page has non-breaking spaces, and one from a terminal may end lines with CR."""
    data = path.read_bytes().decode(log_encoding(path), errors="replace").encode()
    return LONE_CR.sub(b"\n", data.replace(NO_BREAK_SPACE, b" "))


def _open(path: Path, is_plain: bool) -> BinaryIO:
    """Open a log as plain UTF-8. A cell that has not started has no log yet."""
    try:
        return path.open("rb") if is_plain else io.BytesIO(_made_plain(path, path.stat().st_mtime_ns))
    except FileNotFoundError:
        return io.BytesIO()


def _decode(raw: bytes) -> str:
    text = raw.decode(errors="replace").rstrip("\r\n").removeprefix("\ufeff")
    return COLOUR.sub("", text) if "\x1b" in text else text


@dataclass(frozen=True, eq=False)
class LogIndex:
    path: Path
    offsets: NDArray[np.uint32]
    """Each line's start, then the end of the file."""
    levels: NDArray[np.uint8]
    """Positions in SEVERITIES. A continuation line has its message's."""
    starts_message: NDArray[np.bool_]
    is_plain: bool

    def __len__(self) -> int:
        return len(self.levels)

    def at_least(self, severity: Severity) -> NDArray[np.bool_]:
        return self.levels >= SEVERITIES.index(severity)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        """Return the bytes of a range of lines."""
        begin, end = (int(self.offsets[min(row, len(self))]) for row in (start, len(self) if stop is None else stop))
        with _open(self.path, self.is_plain) as file:
            file.seek(begin)
            return file.read(end - begin)

    def texts(self, rows: Iterable[int]) -> list[str]:
        """Return these lines, with very long ones cut."""
        texts = []
        with _open(self.path, self.is_plain) as file:
            for row in rows:
                begin, end = self.offsets[row : row + 2].tolist()
                file.seek(begin)
                text = _decode(file.read(min(end - begin, MAX_LINE_BYTES)))
                texts.append(f"{text}…" if end - begin > MAX_LINE_BYTES else text)
        return texts


def _level(head: bytes) -> int:
    text = _decode(head)
    if prefix := PREFIX.match(text):
        return LEVELS[prefix[1]]
    unprefixed = UNPREFIXED.match(text)
    return LEVELS[unprefixed.lastgroup] if unprefixed and unprefixed.lastgroup else CONTINUED


def _levels(data: bytes, starts: Rows, ends: Rows) -> NDArray[np.uint8]:
    """Nearly every line has trtexec's prefix, whose columns are fixed. Only the others are read one by one."""
    raw = np.frombuffer(data, np.uint8)

    def column(offset: int) -> NDArray[np.uint8]:
        return raw[np.minimum(starts + offset, len(raw) - 1)]

    by_letter = np.full(256, CONTINUED, np.uint8)
    by_letter[[ord(letter) for letter in LEVELS]] = list(LEVELS.values())
    levels = by_letter[column(23)]
    regular = (ends - starts > 24) & (column(0) == ord("[")) & (column(22) == ord("[")) & (column(24) == ord("]"))
    rest = np.flatnonzero(~regular | (levels == CONTINUED))
    heads = zip(starts[rest].tolist(), np.minimum(ends, starts + HEAD_BYTES)[rest].tolist(), strict=True)
    levels[rest] = [_level(data[start:end]) for start, end in heads]
    return levels


@lru_cache(maxsize=64)
def _build(path: Path, size: int, modified_ns: int) -> LogIndex:
    with _open(path, is_plain=True) as file:
        data = file.read()
    if not (is_plain := not data or _is_plain(path, data)):
        data = _made_plain(path, modified_ns)
    offsets = np.concatenate([[0], np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1])
    if offsets[-1] < len(data):
        offsets = np.append(offsets, len(data))
    levels = _levels(data, offsets[:-1], offsets[1:])
    if len(levels) and levels[0] == CONTINUED:
        levels[0] = LEVELS["I"]
    starts_message = levels != CONTINUED
    owner = np.maximum.accumulate(np.where(starts_message, np.arange(len(levels)), 0))
    return LogIndex(path, offsets.astype(np.uint32), levels[owner], starts_message, is_plain)


def index_of(path: Path) -> LogIndex:
    """Return a log's index, which is kept until the file changes. It takes six bytes a line."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return _build(path, 0, 0)
    if status.st_size > MAX_LOG_BYTES:
        raise Refused(f"The log is {status.st_size >> 20} MB; the limit is {MAX_LOG_BYTES >> 20} MB. Shorten it.")
    return _build(path, status.st_size, status.st_mtime_ns)
