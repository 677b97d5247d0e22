"""Opens stored data for a command. The imports wait until then, so that --help stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.home import Home
    from core.records import Comparison


def open_home() -> "Home":
    from core.home import Home

    return Home()


@contextmanager
def head_start() -> Iterator[None]:
    """Start the job process and the child that reads models, so that their imports run beside the command's own."""
    from core.child import kept_child

    with kept_child("core.models.graph.describe"):
        from core.jobs.client import ensure_job_process

        ensure_job_process(open_home())
        yield


def open_comparison(comparison_id: str) -> tuple["Home", "Comparison"]:
    from core.comparisons import storage

    home = open_home()
    return home, storage.load(home, comparison_id)
