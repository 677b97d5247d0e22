"""Measures a control against the reference, and fits the tolerances to what rounding alone costs this model."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from core.detections import tolerances as detection_tolerances
from core.detections.decode import Undecodable
from core.detections.pairs import pair_up
from core.judge.frames import Inference, decode_run, split_output
from core.judge.outputs import Assessment, judge_outputs
from core.judge.task import Task, Tolerances
from core.tensors import tolerances as tensor_tolerances
from core.tensors.chunks import Array
from core.tensors.compare import compare_output
from core.tensors.report import OutputReport
from core.verdict_order import BAD
from core.verdicts.records import ControlFigures

LEVELS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)
BEYOND = 16
MAX_WIDENING = 4
SCORE_SAME_RANGE = 1e-5, 0.02
MIN_VALUES, MIN_SCORES = 8, 2
"""With fewer, a control may be nearly exact by luck."""
ROWS_MOVED = 0.05
"""From this relative L2 error on, the rows of a healthy detector have probably changed places."""

Run = Sequence[Inference]


def samples_in(run: Run) -> set[int]:
    return {sample for inference in run for sample in inference.samples}


def part_of(run: Run, samples: set[int]) -> Run:
    return [inference for inference in run if not samples.isdisjoint(inference.samples)]


@dataclass(frozen=True)
class Yardstick:
    """Judges runs on some of the samples only."""

    reference: Run
    task: Task
    samples: set[int]

    def assess(self, run: Run, tolerances: Tolerances) -> Assessment:
        return judge_outputs(part_of(run, self.samples), part_of(self.reference, self.samples), self.task, tolerances)

    def level(self, run: Run, tolerances: Tolerances) -> float:
        """Return the smallest multiple of the limits under which a run is not wrong. Above 1, it is wrong as they are.

        This puts every check of the judge on one scale, on which a cell and its control can be compared.
        """

        def passes(level: float) -> bool:
            return self.assess(run, tolerances.scaled(level)).verdict not in BAD

        # Most controls pass at once.
        place = 0 if passes(LEVELS[0]) else bisect.bisect_left(LEVELS, True, lo=1, key=passes)
        return (*LEVELS, BEYOND)[place]

    def score_moves(self, run: Run, tolerances: Tolerances) -> list[float]:
        """Return how far the score of each detection moves."""
        if not (self.task.decoder and self.task.size):
            return []
        try:
            ours, theirs = (decode_run(part_of(side, self.samples), self.task) for side in (self.reference, run))
        except (Undecodable, KeyError):
            return []
        return [
            abs(pair.reference.score - pair.candidate.score)
            for sides in theirs.beside(ours)
            for pair in pair_up(*sides, self.task.threshold, tolerances.detection, self.task.size)
            if pair.reference and pair.candidate and not pair.excuse
        ]

    def measure(self, control: Run, tolerances: Tolerances) -> ControlFigures:
        found, moves = self.assess(control, tolerances), self.score_moves(control, tolerances)
        reports = found.outputs or self.raw_reports(control, tolerances)
        errors = [report.relative_l2 for report in reports if report.relative_l2 is not None]
        finite = found.verdict != "nonfinite"
        if not found.outputs and found.verdict not in BAD and max(errors, default=0) >= ROWS_MOVED:
            errors = []
        return ControlFigures(
            samples=len(self.samples),
            verdict=found.verdict,
            level=self.level(control, tolerances),
            relative_l2=max(errors, default=None) if finite else None,
            by_output={
                report.name: report.relative_l2
                for report in found.outputs
                if finite and report.relative_l2 and report.differing is None and report.compared >= MIN_VALUES
            },
            score_move=max(moves) if finite and len(moves) >= MIN_SCORES else None,
        )

    def raw_reports(self, run: Run, tolerances: Tolerances) -> list[OutputReport]:
        """Compare every output element by element, also those that are judged as detections."""
        return [compare_output(name, self._pairs(run, name), tolerances.tensor) for name in self.task.output_names]

    def _pairs(self, run: Run, name: str) -> Iterator[tuple[Array, Array]]:
        ours, theirs = (split_output(part_of(side, self.samples), self.task, name) for side in (self.reference, run))
        return ((left.read(), right.read()) for left, right in theirs.beside(ours))


def fitted(usual: Tolerances, control: ControlFigures, *, keep_tensor: bool) -> Tolerances:
    """Tighten or widen a precision's tolerances. A control that is far off itself leaves them as they are."""
    if control.level == BEYOND or any(error >= usual.tensor.wrong for error in control.by_output.values()):
        return usual
    widening = min(control.level / LEVELS[0], MAX_WIDENING)
    detection = detection_tolerances.widened(usual.detection, widening)
    if control.score_move:
        same = tensor_tolerances.fitted_limit(detection.score_same, control.score_move, *SCORE_SAME_RANGE)
        detection = replace(detection, score_same=same)
    if keep_tensor:
        return replace(usual, detection=detection)
    outputs = {name: tensor_tolerances.fitted(usual.tensor, l2, widening) for name, l2 in control.by_output.items()}
    return Tolerances(tensor_tolerances.fitted(usual.tensor, None, widening), detection, outputs)
