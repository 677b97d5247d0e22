"""Versions of trtdiff's own code, for the keys of results that this code made."""

import functools
from pathlib import Path

from core.store.files import hash_file
from runners.records import digest


@functools.cache
def code_version(*paths: Path) -> str:
    """Hash some source files, and all the Python files in some folders."""
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return digest(sorted(map(hash_file, files)))
