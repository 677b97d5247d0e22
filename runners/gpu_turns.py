"""Who may use a GPU when. It holds between all processes of this machine, whatever their home.

The locks are file locks, so the kernel releases them when their holder dies.
"""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path

LOCK_FOLDER = Path("/tmp")
"""Not TMPDIR, which differs between users and shells."""
POLL_S = 0.02
Rank = tuple[float, ...]
_waiting: set[tuple[Path, Rank, int]] = set()


def _open_for_all_users(path: Path) -> int:
    flags = os.O_RDWR | os.O_NOFOLLOW
    try:
        file = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(file, 0o666)
    return file


def _try_lock(file: int, mode: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, mode | fcntl.LOCK_NB)
        return True
    return False


class _Lock:
    """Shared or exclusive. Whoever waits for it keeps a gate shut, so that newcomers cannot keep it busy for ever."""

    def __init__(self, path: Path, rank: Rank, give_up: Callable[[], bool]) -> None:
        self.path, self.give_up = path, give_up
        self.file: int | None = None
        self._place = path, rank, id(self)
        self._found_others, self._mark = False, b""

    def take(self, mode: int) -> bool:
        self.release()
        with contextlib.ExitStack() as stack:
            gate = _open_for_all_users(self.path.with_suffix(".gate"))
            stack.callback(os.close, gate)
            _waiting.add(self._place)
            stack.callback(_waiting.discard, self._place)
            self.file = file = _open_for_all_users(self.path)
            if self._wait(lambda: self._is_next() and _try_lock(gate, fcntl.LOCK_EX)):
                self._found_others = mode == fcntl.LOCK_SH and not _try_lock(file, fcntl.LOCK_EX)
                if self._wait(lambda: _try_lock(file, mode)):
                    self._mark = secrets.token_bytes(8)
                    with contextlib.suppress(OSError):  # On a full disk, everyone seems to have had company.
                        os.pwrite(file, self._mark, 0)
                    return True
        self.release()
        return False

    @property
    def was_shared(self) -> bool:
        """Whether another holder was there on arrival, or has come since."""
        return self.file is not None and (self._found_others or os.pread(self.file, 8, 0) != self._mark)

    def release(self) -> None:
        if self.file is not None:
            os.close(self.file)
            self.file = None

    def _is_next(self) -> bool:
        return self._place == min(place for place in _waiting.copy() if place[0] == self.path)

    def _wait(self, succeeded: Callable[[], bool]) -> bool:
        while not succeeded():
            if self.give_up():
                return False
            time.sleep(POLL_S)
        return True


class GpuTurn:
    """One job's use of one GPU. Within a process, the job with the lowest rank goes first.

    There are two locks, because a worker that waits to be timed runs no kernels and still holds memory.
    """

    def __init__(self, gpu_key: str, *, alone: bool, give_up: Callable[[], bool], rank: Rank = ()) -> None:
        self.alone = alone
        self._memory = _Lock(LOCK_FOLDER / f"trtdiff-gpu-{gpu_key}-memory.lock", rank, give_up)
        self._kernels = _Lock(LOCK_FOLDER / f"trtdiff-gpu-{gpu_key}-kernels.lock", rank, give_up)

    def start(self) -> bool:
        """Wait until the job may use the GPU. Like `start_timing`, it returns False if it gave up."""
        if self._memory.file is None and not self._memory.take(fcntl.LOCK_EX if self.alone else fcntl.LOCK_SH):
            return False
        return self.alone or self._kernels.file is not None or self._kernels.take(fcntl.LOCK_SH)

    def start_timing(self) -> bool:
        """Wait until no other job runs anything on the GPU. Call it after `start`, and `pause` afterwards."""
        return self.alone or self._kernels.take(fcntl.LOCK_EX)

    def pause(self) -> None:
        """Let others time their kernels until the next `start`."""
        self._kernels.release()

    @property
    def had_neighbour(self) -> bool:
        return not self.alone and self._memory.was_shared

    def end(self) -> None:
        self._kernels.release()
        self._memory.release()
