"""Runs a command in a process group that outlives neither the call nor this process."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from runners.launch import Exit, Limits

POLL_S = 0.1
CHUNK_BYTES = 1 << 16
SHORT_BYTES, GATHER_S = 1 << 12, 0.005
"""A verbose log comes line by line. Waking for each line would slow its writer down."""
MAX_DRAIN_CHUNKS = 32
WITHOUT_CORE_DUMPS = ("/bin/sh", "-c", 'ulimit -c 0; exec "$@"', "sh")
GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")
"""Leads a process group, and kills it when its pipe from this process closes, as it does when this process dies.

PR_SET_PDEATHSIG would miss grandchildren, and can only be set between fork and exec, which threads make unsafe.
"""


def signal_exit(number: int) -> Exit:
    try:
        return Exit(cause="signal", signal=signal.Signals(number).name)
    except ValueError:
        return Exit(cause="signal", signal=f"signal {number}")


def run_process(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    limits: Limits,
    on_output: Callable[[bytes], None],
    should_stop: Callable[[], bool],
) -> Exit:
    """Run under the limits on time and memory, with standard output and error merged."""
    with (
        subprocess.Popen(GUARD, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0) as guard,
        subprocess.Popen(
            [*WITHOUT_CORE_DUMPS, *command],
            cwd=folder,
            env=environment,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            process_group=guard.pid,
        ) as process,
    ):
        assert process.stdout is not None
        output = process.stdout.fileno()
        os.set_blocking(output, False)
        try:
            exit = _follow(process, output, guard.pid, limits, on_output, should_stop)
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
            process.kill()
        with contextlib.suppress(BlockingIOError):
            for _ in range(MAX_DRAIN_CHUNKS):
                if chunk := os.read(output, CHUNK_BYTES):
                    on_output(chunk)
        return exit


def _follow(
    process: subprocess.Popen[bytes],
    output: int,
    group: int,
    limits: Limits,
    on_output: Callable[[bytes], None],
    should_stop: Callable[[], bool],
) -> Exit:
    started = checked = time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(output, selectors.EVENT_READ)
        while process.poll() is None:
            if not selector.get_map():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
            elif selector.select(POLL_S):
                if chunk := os.read(output, CHUNK_BYTES):
                    on_output(chunk)
                    if len(chunk) < SHORT_BYTES:
                        time.sleep(GATHER_S)
                else:
                    selector.unregister(output)
            if time.monotonic() - checked < POLL_S:
                continue
            checked = time.monotonic()
            if should_stop():
                return Exit(cause="stopped")
            if checked - started > limits.timeout_s:
                return Exit(cause="timeout")
            if _resident_mb(group) > limits.memory_mb:
                return Exit(cause="out_of_memory")
    code = process.returncode
    return signal_exit(-code) if code < 0 else Exit(cause="exited", code=code)


def _resident_mb(group: int) -> float:
    """Add up a group's memory, without mapped files. RLIMIT_AS is no use: CUDA reserves terabytes of addresses."""
    pages = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            if os.getpgid(int(folder.name)) == group:
                _size, resident, shared, *_rest = map(int, (folder / "statm").read_text().split())
                pages += resident - shared
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
