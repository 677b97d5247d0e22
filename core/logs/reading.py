"""Reads log files a page at a time. Line numbers count from 1, and a missing file is an empty log."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from core.logs.explain import Explanation, Message, describe, first_cause, node_in
from core.logs.index import LogIndex, Rows, index_of
from core.logs.lines import SEVERITIES, Severity, strip_prefix
from runners.job import Product
from runners.records import Record

MAX_PAGE_LINES = 5000
MAX_MESSAGES = 500
MAX_MESSAGE_LINES = 60
MAX_EXPLANATIONS = 20
CRASHES = ("segfault", "aborted")
EDGE_LINES = 500
BUDGET_LINES = 5
MAX_NATIVE_CALLS = 3
NATIVE_CALL = re.compile(r" *#\d+ (\S+\+0x[0-9a-f]+.*)")

FRAME = re.compile(r"&&&& \w+ ([^#\n]*?) v(\d{4,6})\](?: \[b(\d+)\])?(?: # (.*))?")
STATED_VERSION = re.compile(
    r"\b(tensorrt[_-]rtx|tensorrt|onnxruntime)(?: version: |=| +\| Version: )(\d+(?:\.\d+){1,3})", re.IGNORECASE
)


class Line(Record):
    number: int
    severity: Severity
    text: str


class Page(Record):
    lines: tuple[Line, ...]
    total: int
    """How many lines pass the filter."""
    start: int
    """The first line's position among those."""


def _lines(index: LogIndex, rows: Sequence[int]) -> list[Line]:
    return [
        Line(number=row + 1, severity=SEVERITIES[index.levels[row]], text=text)
        for row, text in zip(rows, index.texts(rows), strict=True)
    ]


@lru_cache(maxsize=8)
def _rows_with(index: LogIndex, search: str) -> Rows:
    once_a_line = re.compile(re.escape(search.encode(errors="replace").lower()) + b"[^\n]*")
    hits = np.fromiter((found.start() for found in once_a_line.finditer(index.read().lower())), np.intp)
    return np.searchsorted(index.offsets, hits, side="right") - 1


def page(
    path: Path,
    *,
    min_severity: Severity = "V",
    search: str = "",
    start: int = 0,
    count: int = 200,
    around: int | None = None,
) -> Page:
    """Return some of the lines that pass the filter, from position `start` among them or around a line number.

    `search` is plain text, in either case.
    """
    index, count = index_of(path), min(max(count, 0), MAX_PAGE_LINES)
    passing = index.at_least(min_severity)
    rows = np.flatnonzero(passing)
    if search:
        found = _rows_with(index, search)
        rows = found[passing[found]]
    if around is not None:
        start = int(np.searchsorted(rows, around - 1)) - count // 4
    start = max(start, 0)
    return Page(lines=tuple(_lines(index, rows[start : start + count].tolist())), total=len(rows), start=start)


def first_error(path: Path) -> Line | None:
    return next(iter(page(path, min_severity="E", count=1).lines), None)


def tail(path: Path, n: int) -> list[Line]:
    index = index_of(path)
    return _lines(index, range(max(len(index) - min(n, MAX_PAGE_LINES), 0), len(index)))


def counts(path: Path) -> dict[Severity, int]:
    """Return the number of messages of each severity. A message may span lines."""
    index = index_of(path)
    totals = np.bincount(index.levels[index.starts_message], minlength=len(SEVERITIES))
    return dict(zip(SEVERITIES, totals.tolist(), strict=True))


def excerpt(path: Path, max_lines: int = 40) -> str:
    """Return the lines around the first error, or else the log's end."""
    index, error = index_of(path), first_error(path)
    start = len(index) - max_lines
    if error:
        start = min(start, error.number - 1 - max_lines // 2)
    return "\n".join(index.texts(range(len(index))[max(start, 0) :][:max_lines]))


def _messages(index: LogIndex, rows: Rows) -> list[Message]:
    """Read the messages that start at these rows: the first and the last, where there are very many."""
    if len(rows) > MAX_MESSAGES:
        rows = np.concatenate([rows[: MAX_MESSAGES // 2], rows[-MAX_MESSAGES // 2 :]])
    messages = []
    for row in rows.tolist():
        following = [*index.starts_message[row + 1 : row + MAX_MESSAGE_LINES].tolist(), True]
        text = "\n".join(index.texts(range(row, row + 1 + following.index(True))))
        messages.append(Message.read(text, line=row + 1))
    return messages


def _with_last_message(index: LogIndex, crash: Explanation) -> Explanation:
    """A crash names no cause, so give what the builder was doing, and the top of the native backtrace."""
    row = (crash.line or 1) - 1
    before = [text for text in index.texts(range(max(row - EDGE_LINES, 0), row)) if text.startswith("[")]
    after = index.texts(range(row, min(row + EDGE_LINES, len(index))))
    calls = [found[1] for text in after if (found := NATIVE_CALL.match(text))][:MAX_NATIVE_CALLS]
    if not (before or calls):
        return crash
    lines = crash.message.splitlines()[:1]
    lines += [f"Last logged: {strip_prefix(text)}" for text in before[-1:]]
    lines += [f"Native calls, most recent first: {', '.join(calls)}"] if calls else []
    message = "\n".join(lines)
    return crash.replace(message=message, node=node_in([text for text in before[::-1] if "{ForeignNode[" in text]))


def _over_budget(index: LogIndex, cause: Explanation) -> Explanation:
    """The compiler reports a workspace that is too small as OutOfMemory. Only a verbose line just before says so."""
    row = (cause.line or 1) - 1
    before = range(max(row - BUDGET_LINES, 0), row) if cause.signature == "gpu-memory" else range(0)
    said = (Message.read(text, at + 1) for at, text in zip(before, index.texts(before), strict=True))
    return next((describe(message) for message in said if message.id == "workspace"), cause)


def _with_operator(index: LogIndex, cause: Explanation) -> Explanation:
    """The builder names only the node. A verbose log has the parser's line with its operator."""
    if cause.operator or not cause.node:
        return cause
    line = re.search(rb"Parsing node: %s \[(\w+)\]" % re.escape(cause.node.encode()), index.read())
    return cause.replace(operator=line[1].decode()) if line else cause


@lru_cache(maxsize=64)
def _explanations(index: LogIndex) -> tuple[Explanation, ...]:
    is_error = index.at_least("E")
    errors = _messages(index, np.flatnonzero(index.starts_message & is_error))
    warned = _messages(index, np.flatnonzero(index.starts_message & index.at_least("W") & ~is_error))
    warnings = [
        message for message in warned if message.signature and (message.is_harmless or message.id == "workspace")
    ]

    skips = [message for message in warnings if message.is_harmless]
    cause = first_cause(sorted(errors + skips, key=lambda message: message.line or 0)) if errors else None
    found = [_with_operator(index, _over_budget(index, cause))] if cause else []
    later = [describe(message) for message in errors if not message.after_effect]
    # A complaint about the set-up that follows another error is only a result of that error.
    found += [explanation for explanation in later if explanation.blames != "setup"]
    found += [describe(message).replace(kind="warning") for message in warnings]

    distinct: dict[str, Explanation] = {}
    for explanation in found:
        distinct.setdefault(explanation.signature or explanation.fingerprint, explanation)
    kept = list(distinct.values())[:MAX_EXPLANATIONS]
    return tuple(_with_last_message(index, entry) if entry.signature in CRASHES else entry for entry in kept)


def explain_log(path: Path) -> list[Explanation]:
    """Explain the cause first, then other errors, then known warnings, once each."""
    return list(_explanations(index_of(path)))


def _edges(path: Path) -> str:
    index = index_of(path)
    return (index.read(0, EDGE_LINES) + index.read(max(len(index) - EDGE_LINES, 0))).decode(errors="replace")


def version_in(path: Path) -> tuple[Product, str] | None:
    """Return the product and version that wrote a log."""
    text = _edges(path)
    stated = {found[1].lower().replace("-", "_"): found[2] for found in STATED_VERSION.finditer(text)}
    frame = FRAME.search(text)
    if "tensorrt_rtx" in stated:
        return "rtx", stated["tensorrt_rtx"]
    if frame:
        major, rest = divmod(int(frame[2]), 1000 if len(frame[2]) == 4 else 10000)
        version = ".".join(map(str, (major, *divmod(rest, 100)))) + (f".{frame[3]}" if frame[3] else "")
        return "rtx" if "rtx" in frame[1].lower() else "tensorrt", version
    if "tensorrt" in stated:
        return "tensorrt", stated["tensorrt"]
    return ("ort", stated["onnxruntime"]) if stated else None


def command_in(path: Path) -> str | None:
    """Return the trtexec command in a log's frame line, which parse_flags takes as it is."""
    frame = FRAME.search(_edges(path))
    return frame[4].strip() if frame and frame[4] else None
