"""Several flag sets in one text."""

import re

from core.flags.words import COMMAND_START, LOOP_END

LINE_END = re.compile(r"(?<![\\\s])\s*\n")


def split_flag_sets(text: str) -> list[str]:
    """Split at line ends that no backslash continues. A --loadEngine command stays with the build before it."""
    sets: list[str] = []
    for line in map(str.strip, LINE_END.split(text)):
        if line in ("", LOOP_END) or (line.startswith("#") and not COMMAND_START.search(line)):
            continue
        if sets and "loadEngine" in line and "saveEngine" in sets[-1] and "loadEngine" not in sets[-1]:
            sets[-1] += f"\n{line.removeprefix('#')}"
        else:
            sets.append(line)
    return sets
