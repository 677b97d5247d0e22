"""Writes GitHub's Markdown, in which names and logs stay text."""

import re
from collections.abc import Iterable, Sequence

from core.exports.commands import one_line

# An index such as [0, 285] is one word.
_WORDS = re.compile(r"\[[\d:]+(?:, [\d:]+)+\]\S*|\S+")
_WORD = re.compile(r"([(“]*)(.*?)([)”.,;:]*)")
_PLAIN = re.compile(r"(?!www\.|gh-\d|-\D)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[.,%'’×±≈→·…/–=?✓✗◆○⊘+-])*|!", re.IGNORECASE)
_BLOCK_START = re.compile(r"^(\d*)([.)+=-])(?= |$)")


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    text = one_line(text)
    fence, pad = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}" if text else ""


def block(text: str, language: str = "text") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str) -> str:
    """Set every word that is not plain as code. A backslash would not stop GitHub from linking @name or #1."""

    def word(found: str) -> str:
        parts = _WORD.fullmatch(found)
        assert parts
        before, core, after = parts.groups()
        return found if _PLAIN.fullmatch(core) and "//" not in core else before + code(core) + after

    return _BLOCK_START.sub(r"\1\\\2", " ".join(map(word, _WORDS.findall(one_line(text)))))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The fields are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(field.replace("|", "\\|") for field in line) + " |" for line in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
