"""An installer's output: lines of progress for the user, and the cause when it fails."""

import re
from collections import deque
from collections.abc import Callable

from runners.launch import RunnerUnavailable

KEPT_LINES, CAUSE_LINES, MAX_LINE_CHARS = 200, 12, 400
COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
ERROR = re.compile(r"\s*(error\b|×|E: )", re.IGNORECASE)


class Stopped(RunnerUnavailable):
    def __init__(self) -> None:
        super().__init__("The installation was cancelled.")


class Transcript:
    def __init__(self, on_progress: Callable[[str], None], should_stop: Callable[[], bool]) -> None:
        self._on_progress, self.should_stop = on_progress, should_stop
        self._lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._pending = b""

    def say(self, line: str) -> None:
        if line := CREDENTIALS.sub("", COLOURS.sub("", line)).strip()[:MAX_LINE_CHARS]:
            self._lines.append(line)
            self._on_progress(line)

    def write(self, chunk: bytes) -> None:
        *lines, self._pending = re.split(rb"[\r\n]", self._pending + chunk)
        for line in lines:
            self.say(line.decode(errors="replace"))

    def raise_if_stopped(self) -> None:
        if self.should_stop():
            raise Stopped

    def failure(self, what: str) -> RunnerUnavailable:
        """Return an error that quotes the output from its first error on, keeping the start and the end."""
        self.write(b"\n")
        lines = list(self._lines)
        lines = lines[next((index for index, line in enumerate(lines) if ERROR.match(line)), -CAUSE_LINES // 2) :]
        if len(lines) > CAUSE_LINES:
            lines[CAUSE_LINES // 2 : -CAUSE_LINES // 2] = ["…"]
        return RunnerUnavailable("\n".join([f"{what}:", *lines]))
