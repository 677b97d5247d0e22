"""Lets trtdiff's judge run with NumPy alone, by standing in for the little that it takes from pydantic and SciPy."""

import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


class BaseModel:
    """Holds its fields and checks nothing: the reproducer's values were checked when the bundle was made."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(vars(self).items())

    def model_copy(self, update: Mapping[str, Any]) -> Any:
        return type(self)(**{**vars(self), **update})


def linear_sum_assignment(worth: Any, maximize: bool = False) -> tuple[Any, Any]:
    """Solve the assignment problem by shortest augmenting paths, and return the rows and their columns."""
    if worth.shape[0] > worth.shape[1]:
        columns, rows = linear_sum_assignment(worth.T, maximize)
        return np.sort(rows), columns[np.argsort(rows)]
    cost = np.asarray(-worth if maximize else worth, float)
    height, width = cost.shape
    # Each search starts from one more column, which holds the row that is being placed.
    row_price, column_price, owner = np.zeros(height), np.zeros(width + 1), np.full(width + 1, -1)
    for row in range(height):
        owner[width], column = row, width
        distance, before, seen = np.full(width, np.inf), np.zeros(width, int), np.zeros(width + 1, bool)
        while owner[column] >= 0:
            seen[column] = True
            reduced = cost[owner[column]] - row_price[owner[column]] - column_price[:width]
            closer = ~seen[:width] & (reduced < distance)
            distance[closer], before[closer] = reduced[closer], column
            column = int(np.where(seen[:width], np.inf, distance).argmin())
            step = distance[column]
            row_price[owner[seen]] += step
            column_price[seen] -= step
            distance[~seen[:width]] -= step
        while column != width:
            owner[column], column = owner[before[column]], int(before[column])
    taken = np.flatnonzero(owner[:width] >= 0)
    return np.sort(owner[taken]), taken[np.argsort(owner[taken])]


def install() -> None:
    """Call this before the judge is imported, and only in the reproducer's own process."""
    modules: dict[str, dict[str, Any]] = {
        "pydantic": {
            "BaseModel": BaseModel,
            "ConfigDict": dict,
            "Field": lambda default=None, **limits: default,
            "NonNegativeInt": int,
            "PositiveInt": int,
            "ValidationError": ValueError,
            "model_validator": lambda mode: lambda check: check,
        },
        "scipy": {},
        "scipy.optimize": {"linear_sum_assignment": linear_sum_assignment},
    }
    for name, members in modules.items():
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(members)
    vars(typing).setdefault("Self", Any)
