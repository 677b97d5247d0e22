"""Earlier versions of a comparison. Before a change replaces a finished result, the whole comparison is copied.

The copy is a comparison of its own, with its own reference and inputs, so it can be opened, exported and deleted.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from core.comparisons import storage
from core.errors import Refused
from core.home import Home
from core.jobs.queue import new_id
from core.records import Cell, Comparison, Result
from core.store.tables import comparisons


class Version(NamedTuple):
    id: str
    replaced_at: float

    @property
    def title(self) -> str:
        return f"Results until {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(self.replaced_at))}"


def has_findings(cell: Cell) -> bool:
    """Whether a runtime has left outputs or a log in this cell. The log of a failed installation is not a runtime's."""
    result = cell.result
    if result is None or (result.trouble and result == Result(trouble=result.trouble, log=result.log)):
        return False
    return bool(result.batches or result.logs)


def stopped(cell: Cell) -> Cell:
    return cell.replace(cancelled=True, job_id=None, state="done", progress=None)


def keep_version(connection: sa.Connection, comparison: Comparison, new_cells: Sequence[Cell]) -> None:
    """Copy a comparison, if writing these cells would take a result out of it."""
    jobs = {cell.number: cell.job_id for cell in new_cells}
    replaced = [c for c in comparison.cells if c.number in jobs and (c.job_id is None or c.job_id != jobs[c.number])]
    if any(map(has_findings, replaced)):
        keep_copy(connection, comparison)


def keep_copy(connection: sa.Connection, comparison: Comparison) -> None:
    name = f"{comparison.name} (earlier version)"
    copy = comparison.replace(id=new_id(), name=name, created_at=time.time(), parent_id=comparison.id)
    storage.write_header(connection, copy)
    storage.write_cells(connection, copy.id, [cell if cell.finished else stopped(cell) for cell in comparison.cells])
    # Its verdicts and causes depend on the controls.
    storage.write_cells(connection, copy.id, [control for control in comparison.controls if control.batches])


def versions_of(home: Home, comparison_id: str) -> list[Version]:
    """Newest first."""
    query = sa.select(comparisons.c.id, comparisons.c.created_at).where(comparisons.c.parent_id == comparison_id)
    return [Version(*row) for row in home.database.rows(query.order_by(comparisons.c.created_at.desc()))]


def current_of(home: Home, comparison: Comparison) -> str | None:
    """Return the id of the comparison that this is an earlier version of."""
    query = sa.select(comparisons.c.id).where(comparisons.c.id == comparison.parent_id)
    return comparison.parent_id if comparison.parent_id and home.database.rows(query) else None


def check_current(home: Home, comparison: Comparison) -> None:
    if current := current_of(home, comparison):
        raise Refused(f"This is an earlier version, which does not change. Add to comparison {current} instead.")


def kept_json(comparison: Comparison, versions: Sequence[Version]) -> dict[str, Any]:
    """What a comparison keeps beside its cells, newest first."""
    return {
        "conclusions": [
            c.model_dump(include={"id", "kind", "cell", "summary"}) for c in reversed(comparison.conclusions)
        ],
        "earlier": [version._asdict() for version in versions],
    }
