"""Which fault matters most. Exports, investigations and the results page all start from that one."""

from core.records import Cell
from core.verdicts.records import Judged

MOST_SERIOUS_FIRST = ("crashed", "nonfinite", "wrong", "timeout", "failed")
"""A refusal comes last: it tells the user that something is wrong, and is often intended."""


def severity(judged: Judged, cell: Cell) -> int:
    """Return a sort key for bad cells that puts the most serious first."""
    return MOST_SERIOUS_FIRST.index(judged.of(cell).verdict)


def worst_first(judged: Judged) -> list[Cell]:
    """Among equals the default build comes first, since most people run that one."""
    return sorted(judged.bad_cells, key=lambda cell: (severity(judged, cell), cell.flags != ""))
