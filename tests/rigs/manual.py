"""The manual's pages, and the trtdiff commands in their code blocks."""

import re
import shlex

from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n(?:\n> (.*?)\n)?", re.DOTALL | re.MULTILINE)


def commands_in(block):
    lines = (line.strip().removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    commands = [
        shlex.split(re.sub(r"\$\(.*?\)|\[-.*\]", "", line), comments=True)
        for line in lines
        if line.startswith("trtdiff ")
    ]
    return [words[1:] for words in commands]


def all_commands(*pages):
    return [words for page in pages for _, block, _ in BLOCK.findall(page.read_text()) for words in commands_in(block)]
