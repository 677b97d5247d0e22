"""Which fault matters most. Exports, investigations and the results page all start from that one."""

from core.records import Cell
from core.verdicts.records import Judged

MOST_SERIOUS_FIRST = ("crashed", "nonfinite", "wrong", "timeout", "failed")
"""A refusal comes last: it tells the user that something is wrong, and is often intended."""


def severity(judged: Judged, cell: Cell) -> tuple[bool, int, bool]:
    """Return a sort key for bad cells: the most serious first, and those whose cause is not TensorRT last."""
    found = judged.of(cell)
    return found.cause not in ("tensorrt", None), MOST_SERIOUS_FIRST.index(found.verdict), found.cause is None


def worst_first(judged: Judged) -> list[Cell]:
    """Among equals the default build comes first, since most people run that one."""
    return sorted(judged.bad_cells, key=lambda cell: (severity(judged, cell), cell.flags != ""))


def reported_cell(judged: Judged) -> Cell | None:
    """Return the newest release that has the worst fault, since that is the one that can still be fixed."""
    bad = worst_first(judged)
    alike = [cell for cell in bad if (severity(judged, cell), cell.flags) == (severity(judged, bad[0]), bad[0].flags)]
    return max(alike, key=lambda cell: cell.runner.release, default=None)
