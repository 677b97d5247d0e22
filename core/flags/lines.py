"""Several flag sets in one text."""

import re


def split_flag_sets(text: str) -> list[str]:
    """Split at line ends, except those that a backslash continues, as in a pasted command."""
    sets = [""]
    for line in text.splitlines():
        sets[-1] += line + "\n"
        if not re.search(r"\\\s*$", line):
            sets.append("")
    return [flags.strip() for flags in sets if flags.strip()]
