"""Renames and removes the rows and columns of a matrix. What is removed stays in an earlier version."""

import json
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from core.comparisons import storage
from core.comparisons.changes import checked_name, release_jobs
from core.comparisons.earlier import check_current, has_findings, keep_copy
from core.comparisons.matrix import next_number
from core.errors import Refused
from core.home import Home
from core.records import Cell, Comparison
from core.store.tables import cells, jobs

Axis = Literal["row", "column"]


def cells_in_line(comparison: Comparison, axis: Axis, number: int) -> list[Cell]:
    """Return the row or column that holds this cell."""
    member = comparison.cell(number)
    if member not in comparison.matrix:
        raise Refused("The reference cannot be renamed or removed.")
    return [cell for cell in comparison.matrix if getattr(cell, axis) == getattr(member, axis)]


def rename_line(home: Home, comparison_id: str, axis: Axis, number: int, name: str) -> None:
    """Name a row or column. An empty name restores the usual heading. An imported result gets a new label."""
    with home.database.writing() as connection:
        comparison = storage.read(connection, comparison_id)
        check_current(home, comparison)
        line = cells_in_line(comparison, axis, number)
        is_label = axis == "column" and line[0].role == "imported"
        name = checked_name(name) if name.strip() or is_label else ""
        others = [cell for cell in comparison.cells if cell not in line]
        if name and any(name in _headings(cell, axis) for cell in others):
            raise Refused(f"Another {axis} is already named {name}. Choose a different name.")
        if is_label:
            line = [cell.replace(runner=cell.runner.replace(id=name, label=name)) for cell in line]
        else:
            line = [cell.replace(**{f"{axis}_name": name}) for cell in line]
        storage.write_cells(connection, comparison_id, line)


def _headings(cell: Cell, axis: Axis) -> tuple[str, ...]:
    if axis == "row":
        return (cell.row_name, cell.all_flags or "default") if cell.role != "reference" else ()
    return cell.column_name, cell.runner.id, cell.runner.label


def remove_line(home: Home, comparison_id: str, axis: Axis, number: int) -> None:
    """Take a row or column out of the matrix, with the conclusions about it, and stop its jobs."""
    with home.database.writing() as connection:
        comparison = storage.read(connection, comparison_id)
        check_current(home, comparison)
        line = cells_in_line(comparison, axis, number)
        numbers = [cell.number for cell in line]
        _check_removable(connection, comparison, axis, numbers)
        kept = tuple(conclusion for conclusion in comparison.conclusions if conclusion.cell not in numbers)
        if any(map(has_findings, line)) or kept != comparison.conclusions:
            keep_copy(connection, comparison)
        storage.write_header(connection, comparison.replace(conclusions=kept, last_number=next_number(comparison) - 1))
        connection.execute(cells.delete().where(cells.c.comparison_id == comparison_id, cells.c.number.in_(numbers)))
        release_jobs(connection, line)


def _check_removable(connection: sa.Connection, comparison: Comparison, axis: Axis, numbers: Sequence[int]) -> None:
    if len(numbers) == len(comparison.matrix):
        raise Refused(f"This is the only {axis}. To remove it, delete the comparison on the History page.")
    if comparison.view.reference in numbers:
        raise Refused(f"This {axis} holds the saved reference. Save another reference under Settings first.")
    running = sa.select(jobs.c.spec).where(
        jobs.c.comparison_id == comparison.id, jobs.c.kind == "investigation", jobs.c.state != "done"
    )
    if any(json.loads(plan)["cell"] in numbers for plan in connection.scalars(running)):
        raise Refused(f"A cell of this {axis} is being investigated. Wait for the answer, or cancel it first.")
