"""A cell whose stored outputs are damaged has nothing to be judged by."""

from collections.abc import Callable

from core.cells.named_files import files_in
from core.home import Home
from core.records import Cell, Comparison
from core.store.files import Damaged
from core.verdicts.records import Judged

GIVE_AGAIN = "Give its result again under a new label, which repairs this cell too"


def judge_what_is_whole(home: Home, comparison: Comparison, judge: Callable[[Home, Comparison], Judged]) -> Judged:
    """Only files that the judge reads, or that were found damaged before, are checked. So pages stay quick."""
    files = home.files
    suspects = files.suspects()
    for sha in sorted(suspects and suspects & files_in(comparison)):
        try:
            files.path(sha)
            files.clear_suspicion(sha)
        except Damaged as damage:
            comparison = _without(comparison, damage)
    while True:
        try:
            return judge(home, comparison)
        except Damaged as damage:
            if (rest := _without(comparison, damage)) == comparison:
                raise
            comparison = rest


def _without(comparison: Comparison, damage: Damaged) -> Comparison:
    def checked(cell: Cell) -> Cell:
        if not cell.result:
            return cell
        # A script is judged by its log.
        judged_by = [cell.result] if comparison.script else cell.result.batches
        if not any(damage.sha in files_in(record) for record in judged_by):
            return cell
        remedy = GIVE_AGAIN if cell.role == "imported" else "Retry the cell, or see trtdiff doctor"
        trouble = f"Its stored output {damage.sha[:12]} is {damage.state}. {remedy}."
        return cell.replace(result=cell.result.replace(trouble=trouble, batches=()))

    cells, controls = (tuple(map(checked, group)) for group in (comparison.cells, comparison.controls))
    return comparison.replace(cells=cells, controls=controls)
