"""Counts a run's NaN and infinity, and states them with the same totals as the matrix shows."""

from __future__ import annotations

import itertools
from typing import Iterable, Mapping

from core.judge.frames import Key, Part
from core.judge.task import Task
from core.tensors.nonfinite import NonFinite, nonfinite
from core.wording import counted

MAX_NAMED_OUTPUTS = 3


def count_parts(parts: Iterable[tuple[Key, Part]], task: Task) -> NonFinite:
    counts = [(key, nonfinite(part.read())) for key, part in parts]
    columns = itertools.zip_longest(*(count.columns for _, count in counts), fillvalue=0)
    first = ""
    for key, count in sorted((entry for entry in counts if entry[1].first), key=lambda entry: not entry[1].nan)[:1]:
        first = count.first + (f" in {task.name_of(key[0])}" if len(counts) > 1 else "")
    nan, inf = sum(count.nan for _, count in counts), sum(count.inf for _, count in counts)
    return NonFinite(nan=nan, inf=inf, columns=tuple(map(sum, columns)), first=first)


def spell_counts(counts: Mapping[str, NonFinite], kind: str) -> str:
    """Spell the total of one kind, NaN or infinite: 39 NaN values in y (37) and z (2)."""
    found = {name: count.nan if kind == "NaN" else count.inf for name, count in counts.items()}
    found = {name: count for name, count in found.items() if count}
    places = [f"{name} ({count:,})" if len(found) > 1 else name for name, count in found.items()]
    where = " and ".join(places) if len(places) <= MAX_NAMED_OUTPUTS else counted(len(places), "output")
    return f"{counted(sum(found.values()), f'{kind} value')} in {where}"
