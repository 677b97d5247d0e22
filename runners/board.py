"""The launcher for a board: the Python of another machine, reached over ssh.

A connection stays open for a moment after each launch, and the board keeps the files that it has seen for as long.
So a matrix logs in once and sends its model once, and an engine is not sent to the board that has just built it.
"""

import atexit
import contextlib
import hashlib
import json
import math
import os
import shutil
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from runners import board_agent as agent
from runners.launch import RESULT_FOLDER, Exit, Launch, RunnerUnavailable
from runners.process import POLL_S, signal_exit
from runners.ssh import Connection
from runners.venv import INHERITED

LINGER_S = 15
ANSWER_S = 120
"""For logging in, through jump hosts and a slow login shell."""
STOPPING_S = 10

Address = tuple[str, str, str]
_idle: dict[Connection, tuple[Address, threading.Timer]] = {}
_idle_lock = threading.Lock()


def _take_connection(address: Address) -> Connection:
    with _idle_lock:
        for connection, (its_address, timer) in _idle.items():
            if its_address == address and connection.is_open:
                timer.cancel()
                del _idle[connection]
                return connection
    return Connection(*address)


def _keep_connection(address: Address, connection: Connection) -> None:
    timer = threading.Timer(LINGER_S, _close_if_idle, [connection])
    timer.daemon = True
    with _idle_lock:
        _idle[connection] = address, timer
        timer.start()


def _close_if_idle(connection: Connection) -> None:
    with _idle_lock:
        is_idle = _idle.pop(connection, None)
    if is_idle:
        connection.close()


@atexit.register
def close_idle_connections() -> None:
    for connection in _idle.copy():
        _close_if_idle(connection)


@dataclass(frozen=True)
class BoardLauncher:
    destination: str
    python: str
    environment: Mapping[str, str] = field(default_factory=dict)
    has_several_gpus: bool = False

    def run(self, launch: Launch, on_output: Callable[[bytes], None], should_stop: Callable[[], bool]) -> Exit:
        _clear_results(launch)
        address = self.destination, self.python, self.environment.get("TMPDIR", "")
        connection = _take_connection(address)
        visit = _Visit(connection, launch, on_output, should_stop)
        try:
            return visit.run(self.python, self._variables(launch))
        finally:
            if visit.is_complete:
                _keep_connection(address, connection)
            else:
                connection.close()
                # Half an engine must not pass for a whole one.
                _clear_results(launch)

    def _variables(self, launch: Launch) -> dict[str, str]:
        variables = {"PYTHONUNBUFFERED": "1", **self.environment, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        # A Jetson's only GPU is not picked by its UUID, and needs no picking.
        if launch.gpu is None or self.has_several_gpus:
            variables["CUDA_VISIBLE_DEVICES"] = launch.gpu or ""
        return variables


class _Interrupted(Exception):
    """The board cannot be waited for any longer. Hanging up ends its work."""


class _Visit:
    """One launch on a connection: send what the board lacks, follow the process, and fetch its results."""

    def __init__(
        self,
        connection: Connection,
        launch: Launch,
        on_output: Callable[[bytes], None],
        should_stop: Callable[[], bool],
    ) -> None:
        self.connection, self.launch, self.on_output, self.should_stop = connection, launch, on_output, should_stop
        self.is_complete = False
        self._ended_by_us: Exit | None = None
        self._moved_bytes = 0
        self._polled_at = time.monotonic()
        self._deadline = math.inf

    def run(self, python: str, variables: dict[str, str]) -> Exit:
        try:
            self._send_job(python, variables)
            ended = self._follow()
            self._fetch_results(ended["bytes"])
        except _Interrupted:
            return self._ended_by_us or Exit(cause="stopped")
        self.is_complete, code = True, ended["code"]
        return self._ended_by_us or (signal_exit(-code) if code < 0 else Exit(cause="exited", code=code))

    def _frames(self, poll: Callable[[], None]) -> Iterator[tuple[int, bytes]]:
        while True:
            if time.monotonic() - self._polled_at >= POLL_S:
                self._polled_at = time.monotonic()
                poll()
            if (received := self.connection.receive(POLL_S))[0] != agent.PING:
                yield received

    def _poll_transfer(self, phase: str, total_bytes: int) -> None:
        self.launch.on_transfer(phase, self._moved_bytes / total_bytes if total_bytes else None)
        if self.should_stop():
            raise _Interrupted

    def _poll_login(self) -> None:
        if time.monotonic() > self._deadline:
            raise RunnerUnavailable(f"The board {self.connection.destination} did not answer in {ANSWER_S} s.")
        self._poll_transfer("Connecting to the board", 0)

    def _poll_process(self) -> None:
        is_late = time.monotonic() > self._deadline
        if self._ended_by_us:
            if is_late:
                raise _Interrupted
        elif (stopped := self.should_stop()) or is_late:
            self._ended_by_us = Exit(cause="stopped" if stopped else "timeout")
            self._deadline = time.monotonic() + STOPPING_S
            self.connection.send([agent.frame(agent.STOP)])

    def _send_job(self, python: str, variables: dict[str, str]) -> None:
        folder = self.launch.folder
        hashes = {path: _hash(path) for path in folder.rglob("*") if path.is_file()}
        request = {
            "files": {str(path.relative_to(folder)): sha for path, sha in hashes.items()},
            "result": RESULT_FOLDER,
            "python": python,
            "arguments": list(self.launch.arguments),
            "inherited": [*INHERITED, "PYTHONPATH", "CUDA_VISIBLE_DEVICES"],
            "environment": variables,
        }
        self.connection.send([agent.frame(agent.JOB, json.dumps(request).encode())])
        self._deadline = time.monotonic() + ANSWER_S
        missing = set(json.loads(next(self._frames(self._poll_login))[1]))
        files = {sha: path for path, sha in hashes.items() if sha in missing}
        total_bytes = sum(path.stat().st_size for path in files.values())
        self.connection.send(self._file_frames(files))
        next(self._frames(lambda: self._poll_transfer("Sending files to the board", total_bytes)))

    def _file_frames(self, files: Mapping[str, Path]) -> Iterator[bytes]:
        for sha, path in files.items():
            yield agent.frame(agent.FILE, sha.encode())
            for chunk in agent.read_chunks(path):
                self._moved_bytes += len(chunk)
                yield agent.frame(agent.DATA, chunk)
        yield agent.frame(agent.START)

    def _follow(self) -> dict[str, int]:
        self._deadline = time.monotonic() + self.launch.limits.timeout_s
        frames = self._frames(self._poll_process)
        while (received := next(frames))[0] == agent.LOG:
            self.on_output(zlib.decompress(received[1]))
        return dict(json.loads(received[1]))

    def _fetch_results(self, total_bytes: int) -> None:
        def poll() -> None:
            if self._ended_by_us:
                self._poll_process()
            else:
                self._poll_transfer("Fetching results from the board", total_bytes)

        self._moved_bytes = 0
        with contextlib.ExitStack() as open_file:
            for kind, payload in self._frames(poll):
                if kind == agent.DONE:
                    return
                if kind == agent.FILE:
                    open_file.close()
                    file = open_file.enter_context(self._result_path(os.fsdecode(payload)).open("wb"))
                else:
                    self._moved_bytes += file.write(payload)

    def _result_path(self, name: str) -> Path:
        parts = PurePosixPath(name).parts
        if parts[:1] != (RESULT_FOLDER,) or ".." in parts:
            raise RunnerUnavailable(f"The board {self.connection.destination} sent a file that is not a result.")
        path = self.launch.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _clear_results(launch: Launch) -> None:
    shutil.rmtree(launch.folder / RESULT_FOLDER, ignore_errors=True)
    (launch.folder / RESULT_FOLDER).mkdir()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
