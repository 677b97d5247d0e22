"""The server's home, opened again whenever its settings file changes."""

import functools
import os

from core.home import Home


@functools.lru_cache(maxsize=1)
def _opened(*_changes: object) -> Home:
    return Home()


def current_home() -> Home:
    where = os.environ.get("TRTDIFF_HOME"), os.environ.get("TRTDIFF_RUNNERS")
    file = Home.default_path() / "settings.toml"
    return _opened(*where, file.stat().st_mtime_ns if file.exists() else None)
