"""Opens stored data for a command. The imports wait until then, so that --help stays quick."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.home import Home
    from core.records import Comparison


def open_home() -> "Home":
    from core.home import Home

    return Home()


def open_comparison(comparison_id: str) -> tuple["Home", "Comparison"]:
    from core.comparisons import storage

    home = open_home()
    return home, storage.load(home, comparison_id)
