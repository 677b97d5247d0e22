"""An installer's output: lines of progress for the user, and the whole log when it fails."""

import re
from collections import deque
from collections.abc import Callable

from runners.install_faults import cause_in
from runners.launch import RunnerUnavailable

KEPT_LINES, MAX_LINE_CHARS, MAX_PROGRESS_CHARS = 10_000, 2_000, 400
COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


class Stopped(RunnerUnavailable):
    def __init__(self) -> None:
        super().__init__("The installation was cancelled.")


class InstallFailed(RunnerUnavailable):
    """The message names the cause in a sentence, and `log` is all that the installer printed."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class Transcript:
    def __init__(self, on_progress: Callable[[str], None], should_stop: Callable[[], bool]) -> None:
        self._on_progress, self.should_stop = on_progress, should_stop
        self._lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._pending = b""

    @property
    def log(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def say(self, line: str) -> None:
        if line := CREDENTIALS.sub("", COLOURS.sub("", line)).rstrip()[:MAX_LINE_CHARS]:
            self._lines.append(line)
            self._on_progress(line.strip()[:MAX_PROGRESS_CHARS])

    def write(self, chunk: bytes) -> None:
        *lines, self._pending = re.split(rb"[\r\n]", self._pending + chunk)
        for line in lines:
            self.say(line.decode(errors="replace"))

    def raise_if_stopped(self) -> None:
        if self.should_stop():
            raise Stopped

    def failure(self, what: str) -> RunnerUnavailable:
        """Return an error that says what failed, and the cause that the output shows."""
        self.write(b"\n")
        return RunnerUnavailable(f"{what}, because {cause_in(self.log)}")
