"""Tells trtdiff's own exports, which a new export may replace, from a user's other files."""

import re
import zipfile
from pathlib import Path

from core.exports.manifest import MANIFEST

START_BYTES = 1 << 16
STARTS = re.compile(
    rb"\s*<!doctype html>.*? \xc2\xb7 trtdiff report</title>"
    rb"|\xef\xbb\xbfrole,runner,flags,verdict,"
    rb"|# [^\n]*\n\n## (Description|Describe the bug)\n.*?`reproduce\.py` needs only",
    re.DOTALL,
)


def would_destroy(out: Path) -> bool:
    """Whether there is a file that has contents, and is no export."""
    if not out.is_file():
        return False
    with out.open("rb") as file:
        start = file.read(START_BYTES)
    if not start or STARTS.match(start):
        return False
    try:
        with zipfile.ZipFile(out) as archive:
            return MANIFEST not in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return True
