"""Compares two logs, and ignores what differs between any two runs."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from core.logs.index import MAX_LINE_BYTES, index_of
from core.logs.lines import COLOUR, Severity
from runners.records import Record

CONTEXT_LINES = 2
ANCHOR_LINES = 3
"""How many equal lines in a row end a difference."""
LOOK_AHEAD_LINES = 50_000
MAX_REFINED_LINES = 200

TIMESTAMP = re.compile(r"^\[[\d/:. -]{8,30}\] ?", re.MULTILINE)
# Each mask runs only on lines that hold one of its keywords. A tactic's hash has 16 digits and stays.
MASKS = [
    (("0x",), re.compile(r"0x(?:0000[5-7][0-9a-f]{11}|[0-9a-f]{7,14})\b"), "<address>"),
    (("tmp", "emp", "/var/"), re.compile(r"(?:/tmp|/var/tmp|/var/folders|\\Temp)[/\\][^\s\"']*"), "<temporary>"),
    (("ime",), re.compile(r"ime:? \d[\d.]*(?:e[-+]?\d+)?"), "ime: <time>"),
    ((" sec", "ms", " s", " us"), re.compile(r"\b\d[\d.]*(?:e[-+]?\d+)?(?= ?(?:sec|ms\b|us\b|s\b))"), "<time>"),
    (("[MemUsage",), re.compile(r"[-+]?\d+"), "<n>"),
]


class DiffLine(Record):
    kind: Literal["same", "a", "b"]
    """Context, or only in that log."""
    number_a: int | None = None
    number_b: int | None = None
    text: str
    """Masked."""


class LogDiff(Record):
    hunks: tuple[tuple[DiffLine, ...], ...] = ()
    """Each difference with its context; none where the logs agree."""
    truncated: bool = False
    """There are more differences than were asked for."""


def mask(line: str) -> str:
    """Hide a line's timestamp, addresses, temporary paths, timings and memory figures."""
    line = line[:MAX_LINE_BYTES].rstrip()
    if timestamp := TIMESTAMP.match(line):
        line = line[timestamp.end() :]
    for keywords, pattern, replacement in MASKS:
        for keyword in keywords:
            if keyword in line:
                line = pattern.sub(replacement, line)
                break
    return line


class _Side:
    """One log's lines, masked only where they are looked at."""

    def __init__(self, path: Path, min_severity: Severity) -> None:
        index = index_of(path)
        rows = np.flatnonzero(index.at_least(min_severity)).tolist()
        lines = index.read().decode("utf-8-sig", errors="replace").split("\n")
        kept = "\n".join(map(lines.__getitem__, rows))
        self.numbers: list[int] = [row + 1 for row in rows]
        self.lines = TIMESTAMP.sub("", COLOUR.sub("", kept)).split("\n") if rows else []

    def __len__(self) -> int:
        return len(self.lines)

    def masked(self, start: int, stop: int) -> list[str]:
        return [mask(line) for line in self.lines[start:stop]]

    def anchors(self, start: int) -> Iterator[tuple[str, ...]]:
        """Yield the few lines at each position from here on. Near the end there are fewer."""
        window = tuple(self.masked(start, start + ANCHOR_LINES))
        for position in range(start + ANCHOR_LINES, len(self) + ANCHOR_LINES + 1):
            yield window
            window = (*window[1:], *self.masked(position, position + 1))


def _rejoin(a: _Side, b: _Side, start_a: int, start_b: int) -> tuple[int, int]:
    """Return the nearest positions from which the logs agree again; or their ends if none are near."""
    seen_a: dict[tuple[str, ...], int] = {}
    seen_b: dict[tuple[str, ...], int] = {}
    anchors_a, anchors_b = a.anchors(start_a), b.anchors(start_b)
    for step in range(LOOK_AHEAD_LINES):
        anchor_a, anchor_b = next(anchors_a, ()), next(anchors_b, ())
        at_a = seen_a.setdefault(anchor_a, min(start_a + step, len(a)))
        at_b = seen_b.setdefault(anchor_b, min(start_b + step, len(b)))
        if anchor_a in seen_b:
            return at_a, seen_b[anchor_a]
        if anchor_b in seen_a:
            return seen_a[anchor_b], at_b
    return len(a), len(b)


def _differences(a: _Side, b: _Side) -> Iterator[tuple[range, range]]:
    """Yield the stretches that differ. The work is linear, where a shortest diff of long logs can take minutes."""
    at_a = at_b = 0
    while True:
        for _ in range(min(len(a) - at_a, len(b) - at_b)):
            line_a, line_b = a.lines[at_a], b.lines[at_b]
            if line_a != line_b and mask(line_a) != mask(line_b):
                break
            at_a, at_b = at_a + 1, at_b + 1
        if at_a == len(a) and at_b == len(b):
            return
        end_a, end_b = _rejoin(a, b, at_a, at_b)
        if max(end_a - at_a, end_b - at_b) > MAX_REFINED_LINES:
            yield range(at_a, end_a), range(at_b, end_b)
        else:
            matcher = difflib.SequenceMatcher(None, a.masked(at_a, end_a), b.masked(at_b, end_b), autojunk=False)
            for tag, a1, a2, b1, b2 in matcher.get_opcodes():
                if tag != "equal":
                    yield range(at_a + a1, at_a + a2), range(at_b + b1, at_b + b2)
        at_a, at_b = end_a, end_b


def diff_logs(a: Path, b: Path, min_severity: Severity = "V", max_lines: int = 400) -> LogDiff:
    """Return the first differences, in at most `max_lines` differing lines."""
    left, right = _Side(a, min_severity), _Side(b, min_severity)

    def same(rows: range, shift: int) -> list[DiffLine]:
        return [
            DiffLine(kind="same", number_a=left.numbers[i], number_b=right.numbers[i + shift], text=mask(left.lines[i]))
            for i in rows
        ]

    hunks: list[list[DiffLine]] = []
    room, end, shift, truncated = max_lines, 0, 0, False
    for only_a, only_b in _differences(left, right):
        if truncated := room <= 0:
            break
        between = range(end, only_a.start)
        if hunks and len(between) <= 2 * CONTEXT_LINES:
            hunks[-1] += same(between, shift)
        else:
            if hunks:
                hunks[-1] += same(between[:CONTEXT_LINES], shift)
            hunks.append(same(between[-CONTEXT_LINES:], shift))
        # Where a difference does not fit, both sides get their share.
        shown_a = only_a[: max(room // 2, room - len(only_b))]
        shown_b = only_b[: room - len(shown_a)]
        hunks[-1] += [DiffLine(kind="a", number_a=left.numbers[i], text=mask(left.lines[i])) for i in shown_a]
        hunks[-1] += [DiffLine(kind="b", number_b=right.numbers[i], text=mask(right.lines[i])) for i in shown_b]
        room -= len(only_a) + len(only_b)
        end, shift = only_a.stop, only_b.stop - only_a.stop
        if truncated := room < 0:
            break
    if hunks and not truncated:
        hunks[-1] += same(range(end, len(left))[:CONTEXT_LINES], shift)
    return LogDiff(hunks=tuple(map(tuple, hunks)), truncated=truncated)
