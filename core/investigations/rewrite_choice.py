"""Which rewrites are worth a build, going by the error's signature and by the nodes that are suspected."""

from collections.abc import Mapping, Sequence

from core.logs.explain import Explanation
from core.models.rewrites.catalog import REWRITES

OFTEN_WRONG = ("Mean", "ReduceLogSumExp", "Sum", "Resize", "Min", "Max")
"""Operators with public reports of wrong numbers, which can be spelled out."""
MAX_RARE_OPERATORS = 3


def rewrites_for(cause: Explanation | None, suspects: Sequence[str]) -> list[str]:
    """Return the rewrites that this error, or the operators of the suspected nodes, call for."""
    names = [row.name for row in REWRITES if row.operator in suspects]
    by_signature = [row.name for row in REWRITES if cause and cause.signature in row.cures]
    spelled = [f"spelled-out:{operator}" for operator in suspects]
    return list(dict.fromkeys([*names, *by_signature, *spelled]))


def guesses(operators: Mapping[str, int], has_suspects: bool) -> list[str]:
    """Return the rewrites to try when nothing says what is wrong with the model."""
    rare = sorted(operators, key=operators.__getitem__)[:MAX_RARE_OPERATORS]
    doubted = [] if has_suspects else dict.fromkeys([*(name for name in OFTEN_WRONG if name in operators), *rare])
    names = []
    for row in REWRITES:
        if row.takes == "OPERATOR":
            names += [f"{row.name}:{operator}" for operator in doubted]
        elif row.is_general and not row.takes:
            names.append(row.name)
    return names
