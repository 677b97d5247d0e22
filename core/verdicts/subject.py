"""What a cell was building, as far as advice on its failure depends on it."""

import re

from core.logs.advice import Subject, fitted
from core.records import Cell, Comparison
from core.verdicts.records import Judgement

PLUGIN_FLAG = re.compile(r"--(static|dynamic)?plugins\b", re.IGNORECASE)


def subject_of(comparison: Comparison, cell: Cell) -> Subject:
    info = comparison.model.info if comparison.model else None
    return Subject(
        is_script=comparison.script is not None,
        is_rtx=cell.runner.product == "rtx",
        has_plugins=bool(PLUGIN_FLAG.search(cell.all_flags) or (cell.effective and cell.effective.settings.plugins)),
        is_converted=bool(cell.effective and cell.effective.conversion),
        operators=tuple(info.operators) if info else (),
        float_sizes=tuple(tensor.name for tensor in info.inputs if tensor.is_float_size) if info else (),
    )


def with_advice(comparison: Comparison, cell: Cell, stop: Judgement | None) -> Judgement | None:
    """Fit a stopped cell's explanation to its subject, which can also show whose fault it is."""
    if stop is None or (general := stop.explanation) is None:
        return stop
    found = fitted(general, subject_of(comparison, cell))
    cause = stop.cause if found.blames == general.blames else found.blames
    return stop.replace(explanation=found, reason=stop.reason.replace(general.summary, found.summary), cause=cause)
