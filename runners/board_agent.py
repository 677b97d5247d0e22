"""The board's end of a connection: it takes files, runs the board's Python on them, and sends back the log and results.

The source arrives through ssh and is never installed, so it needs only the standard library of Python 3.8.

This process ends at the first sign of trouble, and does not clean up. Two shells do that when their pipes from it
close, however it died: one kills the job's processes, and the other removes the connection's folder.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path
from typing import IO, Any, Iterator, NoReturn

GREETING = b"trtdiff is on the board\n"
"""What comes before it was printed by the login shell."""
HEADER = struct.Struct("!BI")
PING, JOB, MISSING, FILE, DATA, START, LOG, STOP, ENDED, DONE = range(10)
"""The kinds of frame, in the order of a job:

    host:  JOB (names and hashes)     FILE, DATA ... START          (STOP)
    board:                    MISSING                      START, LOG ... ENDED, FILE, DATA ... DONE
"""
CHUNK_BYTES = 1 << 16
MAX_DRAIN_CHUNKS = 32
SILENCE_S = 60
"""A pulled cable closes no connection. The host counts as gone when it has sent nothing for this long."""
FOLDER_PREFIX = "trtdiff-board-"
MAX_SPARE_BYTES = 2 << 30
"""How much to keep of the files that earlier jobs of this connection used."""
MAX_BYTES_AFTER_STOP = 4 << 20
"""The results of a stopped job are not worth a long wait. They are sent whole or not at all."""

REMOVER = 'trap "" HUP INT TERM PIPE; exec 2>/dev/null; read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }'
GUARDED = """
exec 3<&0 </dev/null
( (trap "" HUP INT TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )
ulimit -c 0
{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
exec "$@" 3<&-
"""
"""Runs a command beside a guard. When memory runs out, the kernel is asked to end this job before any other program."""


def frame(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


def read_frames(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each kind and payload, until the stream ends."""
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        kind, size = HEADER.unpack(header)
        if len(payload := stream.read(size)) < size:
            return
        yield kind, payload


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def send(kind: int, payload: bytes = b"") -> None:
    sys.stdout.buffer.write(frame(kind, payload))
    sys.stdout.buffer.flush()


def give_up(error: BaseException | None) -> NoReturn:
    with contextlib.suppress(OSError):
        print(getattr(error, "strerror", None) or repr(error), file=sys.stderr, flush=True)
    os._exit(1)


class Job:
    def __init__(self, root: Path, request: dict[str, Any]) -> None:
        self.cache, self.folder, self.request = root / "files", root / "job", request
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped = False

    def missing_files(self) -> list[str]:
        """Return the hashes that the host must send, and make room for them."""
        needed = set(self.request["files"].values())
        room = min(MAX_SPARE_BYTES, shutil.disk_usage(self.cache).free // 4)
        for path in sorted(self.cache.iterdir(), key=lambda path: -path.stat().st_mtime):
            if path.name in needed:
                os.utime(path)
            elif (room := room - path.stat().st_size) < 0:
                path.unlink()
        return sorted(sha for sha in needed if not (self.cache / sha).exists())

    def start(self) -> None:
        request = self.request
        (self.folder / request["result"]).mkdir(parents=True)
        for name, sha in request["files"].items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.cache / sha).chmod(0o555)
            os.link(self.cache / sha, self.folder / name)
        inherited = {name: os.environ[name] for name in request["inherited"] if name in os.environ}
        python = Path(shutil.which(str(Path(request["python"]).expanduser())) or sys.executable).absolute()
        # The job's own temporary files go when the connection's folder does.
        temporary = tempfile.mkdtemp(dir=self.folder)
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", GUARDED, "sh", str(python), *request["arguments"]],
            cwd=self.folder,
            env={**inherited, **request["environment"], "TMPDIR": temporary},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        send(START)
        threading.Thread(target=self._follow, args=[self.process], daemon=True).start()

    def stop(self) -> None:
        self.stopped = True
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        output = process.stdout.fileno()

        def pass_on(wait_s: float) -> bool:
            """Return False once the output has ended."""
            if select.select([output], [], [], wait_s)[0]:
                if not (chunk := os.read(output, CHUNK_BYTES)):
                    return False
                send(LOG, zlib.compress(chunk, 1))
            return True

        while process.poll() is None and pass_on(0.1):
            pass
        code = process.wait()
        process.stdin.close()
        for _ in range(MAX_DRAIN_CHUNKS):
            pass_on(0)
        process.stdout.close()
        self._send_results(code)

    def _send_results(self, code: int) -> None:
        found = (self.folder / self.request["result"]).rglob("*")
        sizes = {path: path.stat().st_size for path in found if path.is_file() and not path.is_symlink()}
        if self.stopped and sum(sizes.values()) > MAX_BYTES_AFTER_STOP:
            sizes.clear()
        send(ENDED, json.dumps({"code": code, "bytes": sum(sizes.values())}).encode())
        for path in sizes:
            send(FILE, os.fsencode(path.relative_to(self.folder)))
            sha = hashlib.sha256()
            for chunk in read_chunks(path):
                sha.update(chunk)
                send(DATA, chunk)
            # The next job runs this engine, and need not be sent it.
            if path.suffix == ".plan":
                path.replace(self.cache / sha.hexdigest())
        shutil.rmtree(self.folder)
        send(DONE)


def remove_abandoned_folders(parent: Path) -> None:
    """Only a board that lost its power leaves a folder behind. A folder that is in use is locked."""
    for folder in parent.glob(FOLDER_PREFIX + "*"):
        with contextlib.suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if abs(time.time() - folder.stat().st_mtime) > SILENCE_S:
                shutil.rmtree(folder)


def serve(root: Path) -> None:
    (root / "files").mkdir()
    sys.stdout.buffer.write(GREETING)
    sys.stdout.buffer.flush()
    signal.alarm(SILENCE_S)
    for kind, payload in read_frames(sys.stdin.buffer):
        signal.alarm(SILENCE_S)
        if kind == JOB:
            job = Job(root, json.loads(payload))
            send(MISSING, json.dumps(job.missing_files()).encode())
        elif kind == FILE:
            arriving = root / "files" / payload.decode()
            arriving.touch()
        elif kind == DATA:
            with arriving.open("ab") as file:
                file.write(payload)
        elif kind == START:
            job.start()
        elif kind == STOP:
            job.stop()


def main(temporary: str) -> NoReturn:
    threading.excepthook = lambda failure: give_up(failure.exc_value)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    parent = Path(temporary or tempfile.gettempdir()).expanduser().absolute()
    try:
        remove_abandoned_folders(parent)
        root = Path(tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=parent))
    except OSError as error:
        sys.exit(f"No folder can be made in {parent}: {error.strerror}")
    remover = ["/bin/sh", "-c", REMOVER, "sh", str(root)]
    with subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True), (root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            serve(root)
        except Exception as error:
            give_up(error)
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
