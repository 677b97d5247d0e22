"""A connection to a board, through the system's ssh program, so that the user's keys and configuration apply."""

import contextlib
import os
import queue
import re
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

from runners import board_agent as agent
from runners.launch import RunnerUnavailable

OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=4",
    # What people set up for their own logins would break the stream, or outlive it.
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ControlMaster=no",
)
BOOTSTRAP = (
    "import sys; sys.version_info < (3, 8) and "
    'sys.exit("Its Python is %d.%d, and 3.8 or newer is needed" % sys.version_info[:2]); '
    "exec(sys.stdin.buffer.read({size}))"
)
PING_S, CLOSING_S = 5, 2
BACKLOG_FRAMES = 64
SSH_FAILED, NOT_RUNNABLE = 255, (126, 127)
LOST = -1, b""


def ssh_arguments(destination: str) -> list[str]:
    """ssh takes a port only in an option or a URL, and people write user@host:2222."""
    if with_port := re.fullmatch(r"([^:]+):(\d+)", destination):
        return ["-p", with_port[2], with_port[1]]
    return [destination]


def _remote_command(python: str, agent_bytes: int, temporary: str) -> str:
    program = f"~/{shlex.quote(python[2:])}" if python.startswith("~/") else shlex.quote(python)
    return f"exec {program} {shlex.join(['-I', '-c', BOOTSTRAP.format(size=agent_bytes), temporary])}"


def explain_failure(destination: str, python: str, code: int | None, errors: str, greeted: bool) -> str:
    """Say why ssh ended, and what would fix it."""
    lines = errors.strip().splitlines()
    # An export should not carry the address that the user's name for the board stands for.
    said = re.sub(r"^ssh: (connect to host \S+ port \d+: )?", "", lines[-1].strip()).rstrip(".")[:300] if lines else ""
    board, login = f"the board {destination}", shlex.join(["ssh", *ssh_arguments(destination)])
    if greeted and code == 1:
        return f"The job could not go on on {board}: {said}."
    if greeted:
        return f"The connection to {board} was lost. Check that it is on and that `{login}` works, then build again."
    if "HOST IDENTIFICATION HAS CHANGED" in errors and code == SSH_FAILED:
        return (
            f"The host key of {board} has changed, so ssh refuses it. That is expected only if the board was flashed "
            f"again. Run `{login}`, which says how to remove the old key."
        )
    if "Host key verification failed" in errors:
        return f"The host key of {board} is unknown. Run `{login}` once, check the fingerprint, and accept it."
    if "Permission denied (" in errors or "Too many authentication failures" in errors:
        return (
            f"ssh could not log in to {board} without a prompt. Copy your key there with ssh-copy-id. "
            "If the key has a passphrase, load it with ssh-add."
        )
    if code in NOT_RUNNABLE:
        return f"{python} is missing or cannot be run on {board}. Correct `python` in the settings file."
    if code == SSH_FAILED:
        return f"ssh cannot reach {board}: {said or 'it gave no reason'}. Check that `{login}` works."
    return f"trtdiff cannot start on {board}. {said or f'{python} ended with no message'}."


class Connection:
    """Frames to and from the agent on a board. Two threads move them, so that a caller never waits on the network."""

    def __init__(self, destination: str, python: str, temporary: str) -> None:
        self.destination, self.python = destination, python
        self.greeted = self.closed = False
        self._inbox: queue.Queue[tuple[int, bytes]] = queue.Queue(BACKLOG_FRAMES)
        self._outbox: queue.Queue[Iterable[bytes]] = queue.Queue()
        self._send_error: OSError | None = None
        source = Path(agent.__file__).read_bytes()
        options = (word for option in OPTIONS for word in ("-o", option))
        command = ["ssh", *options, *ssh_arguments(destination), _remote_command(python, len(source), temporary)]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, start_new_session=True
            )
        except OSError as error:
            self._errors.close()
            raise RunnerUnavailable(f"The program ssh cannot be run: {error.strerror}. Install OpenSSH.") from error
        self.send([source])
        for task in self._read, self._write:
            threading.Thread(target=task, name="ssh", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self.closed and self._process.poll() is None

    def send(self, frames: Iterable[bytes]) -> None:
        """Send these after all earlier ones. They are taken one at a time, as the network has room."""
        self._outbox.put(frames)

    def receive(self, wait_s: float) -> tuple[int, bytes]:
        """Return the next frame, or a PING if none came in time. Raises RunnerUnavailable once ssh has ended."""
        try:
            received = self._inbox.get(timeout=wait_s)
        except queue.Empty:
            return agent.PING, b""
        if received != LOST:
            return received
        if self._send_error:
            raise self._send_error
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_S)
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace")
        raise RunnerUnavailable(
            explain_failure(self.destination, self.python, self._process.returncode, errors, self.greeted)
        )

    def close(self) -> None:
        """Hang up. The board then ends the job and removes its files, and ssh exits when that is done."""
        self.closed = True
        self.send([])
        try:
            self._process.wait(CLOSING_S if self.greeted else 0)
        except subprocess.TimeoutExpired:
            # The group also holds the ssh that goes through a jump host.
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._errors.close()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            self.greeted = any(line.endswith(agent.GREETING) for line in stream)
            for received in agent.read_frames(stream):
                self._deliver(received)
        self._deliver(LOST)

    def _deliver(self, received: tuple[int, bytes]) -> None:
        while not self.closed:
            with contextlib.suppress(queue.Full):
                return self._inbox.put(received, timeout=CLOSING_S / 10)
        return None

    def _write(self) -> None:
        assert self._process.stdin
        try:
            with contextlib.suppress(BrokenPipeError), self._process.stdin as stream:
                while not self.closed:
                    try:
                        frames = self._outbox.get(timeout=PING_S)
                    except queue.Empty:
                        frames = [agent.frame(agent.PING)]
                    for one in frames:
                        if self.closed:
                            return
                        stream.write(one)
                        stream.flush()
        except OSError as error:  # A file of this machine could not be read.
            self._send_error = error
