"""How counts, shares, shapes and sizes are spelled in messages and on pages."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal


def counted(count: int, noun: str) -> str:
    """Spell a count with its noun: 1 value, 1,500 values."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Spell a share with two digits: 88 %, 0.052 %, 1,300 %."""
    value = float(f"{100 * share:.2g}")
    if not value < 1e6:
        return "over 1,000,000 %"
    return f"{value:,.0f} %" if value >= 10 else f"{Decimal(str(value)).normalize():f} %"


def shape_text(shape: Sequence[int | str | None]) -> str:
    """Spell a shape as trtexec does, with ? for a free dimension."""
    return "x".join(str(size) if isinstance(size, int) else "?" for size in shape) or "scalar"


def size_text(size_bytes: int) -> str:
    """Spell a size in binary units: 512 bytes, 4.7 MiB."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes >> shift:
            return f"{min(size_bytes, 1 << 100) / (1 << shift):,.1f} {unit}".replace(".0 ", " ")
    return f"{size_bytes} bytes"


def megabytes_text(megabytes: float) -> str:
    """Spell a download's size in decimal units, as package indexes do: 0.25 MB, 4.3 GB."""
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes:.{0 if megabytes >= 10 else 2}f} MB"


def shortened(text: str, limit: int) -> str:
    """Leave out the last words of a text that is too long. A word is cut only if it takes most of the room."""
    if len(text) <= limit:
        return text
    words = text[: limit - 1].rpartition(" ")[0]
    return f"{words} …" if len(words) > limit // 4 else f"{text[: limit - 1]}…"
