"""Judges a cell that has outputs: its control sets the tolerances first, and then helps to find the cause."""

from dataclasses import asdict, dataclass, replace

from core.cells.controls import control_for, is_own_control, runs_of, spread_sample
from core.detections.decode import Decoder
from core.home import Home
from core.judge.task import Task, Tolerances
from core.records import Batch, Cell, Comparison, Doubt
from core.store.memos import memoised
from core.verdict_order import BAD
from core.verdicts.causes import cause_of_numbers
from core.verdicts.controls import Run, Yardstick, fitted, samples_in
from core.verdicts.outputs import judge_stored, precision_of, stored_run, tolerances_of, whole_task
from core.verdicts.records import Cause, ControlFigures, Judgement
from runners.records import digest

BROKEN_CONTROL = "Its control did not run on the CPU, so the usual limits apply and the cause is not known."
DOUBTS: dict[Doubt, str] = {
    "other_inputs": "Its log shows that trtexec did not use your inputs, so these numbers prove nothing. Give every "
    "input with --loadInputs, and leave out --noDataTransfers.",
    "input_format": "It was built with --inputIOFormats, so trtexec needs its input files in that format. Try once "
    "without that flag before you blame TensorRT.",
    "made_up_scales": "It was built for INT8 with no Q/DQ nodes and no --calib. trtexec then makes up the scales, "
    "and wrong numbers are expected.",
    "calibrated": "It was built with a calibration cache, which the CPU cannot apply. Nothing shows whether TensorRT "
    "or INT8 itself is at fault.",
    "unknown_precision": "This assumes that it was built in FP16 or finer. If it may be INT8 or BF16, add the build's "
    "log with --result-log before you report it.",
}


@dataclass(frozen=True)
class Controlled:
    """One cell, and what it is judged by. `reference` is None where there is none with outputs."""

    home: Home
    comparison: Comparison
    cell: Cell
    reference: Cell | None
    decoder: Decoder | None

    def judge(self, scope: str, no_reference: str) -> Judgement:
        """`scope` is a key for everything that the judgement depends on, except the cell and its controls."""
        cell, controls, converted = self.cell, self._controls(), self._controls(converted=True)
        if controls and not any(control.finished for control in controls):
            return Judgement(verdict=None, reason="waiting for the control")
        usual = tolerances_of(self.comparison, cell, self.reference)
        control_key = digest("control", scope, asdict(usual), _batches(controls))

        def compute() -> Judgement:
            figures = self._measure(control_key, controls, usual)
            tolerances = usual
            # Beside another model, a control's error is more than rounding.
            if figures and precision_of(self.comparison, cell) != "quantized" and not self.comparison.reference_model:
                tolerances = fitted(usual, figures, keep_tensor=self.comparison.view.tolerance is not None)
            found = judge_stored(
                self.home.files, self.comparison, cell, self.reference, self.decoder, tolerances, no_reference
            )
            notes = []
            if figures and not (is_own_control(cell) or self.comparison.reference_model):
                notes = self._beside(found, controls, figures, tolerances)
            elif controls and not figures and found.verdict in BAD:
                notes = [BROKEN_CONTROL]
            cause = self._cause(found, controls, converted, tolerances) if found.verdict in BAD else None
            return found.replace(cause=cause, control=figures, tolerances=tolerances, notes=(*found.notes, *notes))

        key = digest(control_key, cell.role, cell.effective, cell.batches, len(controls), _batches(converted))
        doubt = cell.result.doubt if cell.result else None
        return with_doubt(memoised(self.home.database, key, Judgement, compute), doubt)

    @property
    def _has_cpu_reference(self) -> bool:
        """Between two engines, nothing shows which one is right."""
        return self.reference is not None and self.reference.role == "reference" and self.cell != self.reference

    @property
    def _task(self) -> Task:
        return replace(whole_task(self.home.files, self.comparison, self.decoder), needs_every_sample=False)

    def _controls(self, *, converted: bool = False) -> list[Cell]:
        comparison, cell = self.comparison, self.cell
        if not self._has_cpu_reference:
            return []
        if is_own_control(cell) or (converted and not cell.runner.uses_gpu):
            return [cell]
        wanted = control_for(comparison, cell, precision_of(comparison, cell), converted=converted)
        return runs_of(comparison.controls, wanted)

    def _run(self, *cells: Cell | None) -> Run:
        return [inference for cell in cells for inference in stored_run(self.home.files, cell)]

    def _yardstick(self, controls: list[Cell]) -> Yardstick:
        samples = samples_in(self._run(*controls))
        if is_own_control(self.cell):
            samples = set(spread_sample(len(samples)))
        return Yardstick(self._run(self.reference), self._task, samples)

    def _measure(self, key: str, controls: list[Cell], usual: Tolerances) -> ControlFigures | None:
        if not (run := self._run(*controls)):
            return None
        return memoised(self.home.database, key, ControlFigures, lambda: self._yardstick(controls).measure(run, usual))

    def _beside(
        self, found: Judgement, controls: list[Cell], figures: ControlFigures, tolerances: Tolerances
    ) -> list[str]:
        """Give the control's figure and the cell's in one sentence."""
        assert controls[0].effective
        change = controls[0].effective.conversion or controls[0].effective.rounding
        precision = precision_of(self.comparison, self.cell)
        name = (change.to if change and precision == "quantized" else precision).upper()
        start = f"With only {name} rounding on the CPU,"
        if figures.verdict == "nonfinite":
            return [f"{start} the model gives NaN or infinity."]
        if figures.score_move is not None:
            moves = self._yardstick(controls).score_moves(self._run(self.cell), tolerances)
            here = f"; here, by up to {max(moves):.2g}" if moves else ""
            return [f"{start} scores move by up to {figures.score_move:.2g}{here}."]
        if figures.relative_l2 is not None and found.relative_l2 is not None:
            return [f"{start} the relative L2 error is {figures.relative_l2:.2g}; here, it is {found.relative_l2:.2g}."]
        return []

    def _cause(
        self, found: Judgement, controls: list[Cell], converted: list[Cell], tolerances: Tolerances
    ) -> Cause | None:
        comparison, cell, reference = self.comparison, self.cell, self.reference
        if not self._has_cpu_reference:
            return None
        on_cpu_too: Cause = "model" if comparison.reference_model else "precision"
        is_plain_cpu_run = cell.role == "cell" and not (cell.runner.uses_gpu or controls)
        if is_own_control(cell) or (is_plain_cpu_run and comparison.reference_model):
            return on_cpu_too
        precision = precision_of(comparison, cell)
        cause: Cause | None = "tensorrt"
        if precision != "fp32" or comparison.reference_model:
            built = self._run(*converted) if cell.effective and cell.effective.conversion else None
            cause = cause_of_numbers(
                self._run(cell), self._run(*controls), built, self._run(reference), self._task, tolerances
            )
        if cause == "precision":
            return on_cpu_too
        # Pictures that were prepared in another way give other numbers, and in FP16 they can overflow.
        other_inputs = cell.role == "imported" and comparison.inputs.pictures
        is_doubtful = other_inputs and (found.verdict == "wrong" or precision == "fp16")
        return None if cause == "tensorrt" and (is_doubtful or not cell.runner.uses_gpu) else cause


def with_doubt(found: Judgement, doubt: Doubt | None) -> Judgement:
    """Do not blame TensorRT for numbers that an imported result's own commands can explain."""
    if not doubt or found.verdict not in BAD:
        return found
    if doubt == "unknown_precision":
        return found.replace(notes=(*found.notes, DOUBTS[doubt])) if found.cause == "tensorrt" else found
    cause = None if found.cause == "tensorrt" or doubt == "other_inputs" else found.cause
    return found.replace(cause=cause, notes=(*found.notes, DOUBTS[doubt]))


def _batches(controls: list[Cell]) -> list[Batch]:
    return [batch for control in controls for batch in control.batches]
