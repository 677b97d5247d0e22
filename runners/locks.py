"""Locks between the processes of one host. The kernel releases them when their holder dies."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path, give_up: Callable[[], bool] = lambda: False) -> Iterator[bool]:
    """Wait for the lock, and yield whether it is held: False once `give_up` says so."""
    with path.open("a") as file:
        held = False
        while not held:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held = True
            except BlockingIOError:
                if give_up():
                    break
                time.sleep(0.05)
        yield held
