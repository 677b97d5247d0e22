"""The precision that a cell's engine really has. With weak typing, --fp16 only allows FP16."""

from core.engines.layers import HIDDEN
from core.flags.precision import HALVES, precision_used
from core.models.info import ModelInfo, Precision
from core.records import Cell


def _unseen_halves(cell: Cell) -> list[str]:
    """Return the 16-bit types that the builder was free to use, and that no layer of the engine shows."""
    types = cell.result.number_types if cell.result else ()
    allowed = cell.effective.options if cell.effective and types else {}
    return [half for half in HALVES if half in allowed and half not in types]


def engine_precision(cell: Cell, model: ModelInfo) -> Precision | None:
    """Return the coarsest arithmetic in a cell's engine or, where its layers do not show that, what was allowed."""
    if not cell.effective:
        return cell.logged.precision if cell.logged else None
    unseen = _unseen_halves(cell)
    if not unseen or (cell.result and HIDDEN in cell.result.number_types):
        return cell.effective.precision
    options = {name: value for name, value in cell.effective.options.items() if name not in unseen}
    return precision_used(options, cell.effective.conversion, cell.runner, model)


def precision_notes(cell: Cell, model: ModelInfo) -> list[str]:
    """Say so where an engine does not show the precision that its flags allow."""
    unseen, real = " or ".join(_unseen_halves(cell)).upper(), engine_precision(cell, model)
    if not (unseen and real and cell.result) or real == "quantized":
        return []
    if HIDDEN in cell.result.number_types:
        return [
            f"No layer of this engine shows {unseen}, but TensorRT does not say what its compiled layers use inside. "
            f"It is judged as {real.upper()}."
        ]
    return [
        f"TensorRT chose {unseen} for no layer, so this result says nothing about {unseen}. "
        f"It is judged as {real.upper()}."
    ]
