"""The verdicts, from worst to best."""

from __future__ import annotations

from typing import Literal, get_args

OutputVerdict = Literal["nonfinite", "wrong", "inconclusive", "drift", "match"]
"""The verdicts of a cell that has outputs."""
StopVerdict = Literal["cancelled", "unavailable", "not_applicable", "crashed", "timeout", "failed", "built"]
"""The verdicts of a cell that has none."""
Verdict = Literal[StopVerdict, OutputVerdict]

WORST_FIRST: tuple[Verdict, ...] = (*get_args(StopVerdict), *get_args(OutputVerdict))
BROKEN: tuple[Verdict, ...] = ("crashed", "timeout", "failed")
BAD: tuple[Verdict, ...] = (*BROKEN, "nonfinite", "wrong")
GOOD: tuple[Verdict, ...] = ("drift", "match")
UNDECIDED: tuple[Verdict | None, ...] = ("cancelled", "unavailable", "inconclusive", None)


def rank(verdict: Verdict) -> int:
    """Return a sort key that puts the worst verdict first. Where several verdicts apply, the worst one wins."""
    return WORST_FIRST.index(verdict)
