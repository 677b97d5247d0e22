"""Finds the pairs of rows and columns that are worth the most in total."""

from __future__ import annotations

import numpy as np

from core.detections.boxes import Floats, Integers


def best_assignment(worth: Floats) -> tuple[Integers, Integers]:
    """Return the rows and their columns. SciPy is faster, but a bundle's reproducer may have to do without it."""
    # SciPy takes half a second to import, and a stored verdict is read without it.
    try:
        from scipy.optimize import linear_sum_assignment
    except ImportError:
        return assign_with_numpy(worth)
    rows, columns = linear_sum_assignment(worth, maximize=True)
    return rows, columns


def assign_with_numpy(worth: Floats) -> tuple[Integers, Integers]:
    """Solve the assignment problem by shortest augmenting paths, and return the rows and their columns."""
    if worth.shape[0] > worth.shape[1]:
        columns, rows = assign_with_numpy(worth.T)
        return np.sort(rows), columns[np.argsort(rows)]
    cost = -np.asarray(worth, float)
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
