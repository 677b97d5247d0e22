"""Which control a cell needs: the model on the CPU with only that cell's rounding, on some of the inputs."""

from collections.abc import Iterable, Sequence

from core.flags.precision import FINEST_FIRST, HALVES
from core.models.info import Precision
from core.models.rounding import Rounding
from core.records import Cell, Comparison, View

SAMPLE_SIZE = 8
REVIEW = -1
"""The number of the control that stands for the job which plans further ones. The others count down from it."""


def planned_precision(cell: Cell) -> Precision:
    """Return the coarsest arithmetic that a cell's flags or log allow. Without either, it is taken to be FP16."""
    known = cell.effective or cell.logged
    return (known and known.precision) or "fp16"


def _keeps_nodes(cell: Cell) -> bool:
    conversion = cell.effective and cell.effective.conversion
    return bool(conversion and conversion.keep_fp32 and conversion.to in HALVES)


def is_own_control(cell: Cell) -> bool:
    """Whether the cell is already nothing but rounding on the CPU."""
    return not cell.runner.uses_gpu and bool((cell.effective and cell.effective.rounding) or _keeps_nodes(cell))


def control_for(comparison: Comparison, cell: Cell, precision: Precision, *, converted: bool = False) -> Cell | None:
    """Describe a cell's control, with no number or samples yet. In FP32, a reference of the same model is the control.

    With `converted`, it runs the cell's converted graph in place of the model. So does the control of a cell that
    keeps nodes in FP32, since only the conversion knows where its FP32 regions end.
    """
    reference = comparison.replace(view=View()).reference_for(cell)
    if not (comparison.model and reference and reference.effective):
        return None
    precision = max(precision, comparison.model.info.precision, key=FINEST_FIRST.index)
    if precision == "fp32" and not comparison.reference_model:
        return None
    conversion, options = (cell.effective.conversion, cell.effective.options) if cell.effective else (None, {})
    is_plain_cpu_run = cell.role != "imported" and not cell.runner.uses_gpu and not conversion
    # Only TensorRT knows which layers a calibration cache makes INT8, so the CPU cannot do the same.
    if "calib" in options:
        return None
    if is_own_control(cell) or is_plain_cpu_run or (converted and not conversion):
        return None
    # The FP32 parts of a model that brings its own half-precision types were meant to stay so.
    lowered = precision != comparison.model.info.precision or conversion or precision in options
    rounding = None if "noTF32" in options or not cell.runner.uses_gpu else Rounding(to="tf32")
    if not (converted or _keeps_nodes(cell)):
        conversion = None
        to = precision if lowered and precision != "quantized" else "tf32"
        rounding = None if to == "fp32" or precision == "fp32" else Rounding(to=to)
    effective = reference.effective.replace(rounding=rounding, conversion=conversion, precision=precision)
    return Cell(number=0, role="control", runner=reference.runner, flags=reference.flags, effective=effective)


def runs_of(controls: Iterable[Cell], wanted: Cell | None) -> list[Cell]:
    """Return the controls that are as described and may still give outputs. Each has other samples."""

    def kind(control: Cell) -> object:
        return control.effective and (control.copies, control.effective.rounding, control.effective.conversion)

    alike = [control for control in controls if wanted and kind(control) == kind(wanted)]
    return [control for control in alike if not (control.cancelled or (control.result and control.result.trouble))]


def spread_sample(count: int) -> list[int]:
    """Pick samples evenly from first to last."""
    size = min(count, SAMPLE_SIZE)
    return [index * (count - 1) // max(size - 1, 1) for index in range(size)]


def missing_controls(comparison: Comparison, wanted: Iterable[tuple[Cell | None, Sequence[int]]]) -> list[Cell]:
    """Return new controls for the samples that the comparison's controls do not cover."""
    controls = list(comparison.controls)
    for control, samples in wanted:
        covered = {sample for run in runs_of(controls, control) for sample in run.samples}
        if control and (left := sorted(set(samples) - covered)):
            number = min([REVIEW, *(other.number for other in controls)]) - 1
            controls.append(control.replace(number=number, samples=tuple(left)))
    return controls[len(comparison.controls) :]
