"""The verdict for a run that has outputs: NaN and infinity first, then detections or tensors, then the batch check."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Iterable, Literal, NamedTuple, Sequence

from core.detections.boxes import Detections
from core.detections.decode import Decoder, Undecodable
from core.detections.judge import DetectionReport, judge_detections
from core.judge.frames import Frames, Inference, Part, decode_run, split_output
from core.judge.task import Task, Tolerances
from core.tensors.compare import compare_output
from core.tensors.nonfinite import NonFinite, nonfinite
from core.tensors.report import OutputReport
from core.verdict_order import BAD, OutputVerdict, rank

NO_REFERENCE = "There is no reference."


@dataclass(frozen=True)
class Assessment:
    """A run's verdict, and the figures behind it. A cell's Judgement has the same fields, and describes them."""

    verdict: OutputVerdict
    reason: str
    finding: str
    detections: DetectionReport | None
    outputs: tuple[OutputReport, ...]
    nonfinite: dict[str, NonFinite]
    batch_check: Literal["passed", "failed"] | None
    notes: tuple[str, ...]


def judge_outputs(
    candidate: Sequence[Inference],
    reference: Sequence[Inference],
    task: Task,
    tolerances: Tolerances,
    no_reference: str = NO_REFERENCE,
) -> Assessment:
    """Judge a run. Tensors are read in chunks, so mapped files of any size will do.

    `reference` is empty where there is none, and `no_reference` then says why.
    """
    return _Judge(candidate, reference, task, tolerances).assess(no_reference)


class _Opinion(NamedTuple):
    """What one check found."""

    verdict: OutputVerdict
    reason: str
    finding: str = "cannot be judged"


def _count_nonfinite(parts: Iterable[Part]) -> NonFinite:
    counts = [nonfinite(part.read()) for part in parts]
    columns = itertools.zip_longest(*(count.columns for count in counts), fillvalue=0)
    return NonFinite(nan=sum(c.nan for c in counts), inf=sum(c.inf for c in counts), columns=tuple(map(sum, columns)))


def _has_unread_columns(decoder: Decoder) -> bool:
    columns = decoder.columns
    reads_the_rest = columns.classes and columns.classes[1] is None and not columns.score_output
    width = decoder.shapes[columns.output][-2 if columns.row_axis == 2 else -1] or 0
    return not reads_the_rest and width > columns.widths()[columns.output]


def _holds_values(frames: Frames[Part], index: Any = ...) -> bool:
    return any(part.read()[index].any() for part in frames.first.values())


class _Judge:
    """Each check adds its opinions, and the worst opinion is the verdict."""

    def __init__(
        self, candidate: Sequence[Inference], reference: Sequence[Inference], task: Task, tolerances: Tolerances
    ) -> None:
        self.candidate, self.reference, self.task, self.tolerances = candidate, reference, task, tolerances
        self.actual = {name: split_output(candidate, task, name) for name in task.output_names}
        self.expected = {name: split_output(reference, task, name) for name in task.output_names}
        self.opinions: list[_Opinion] = []
        self.notes: list[str] = []
        self.batch_checks: list[bool] = []

    def assess(self, no_reference: str) -> Assessment:
        decoder = self.task.decoder
        positional = decoder.positional if decoder else self.task.output_names
        counts = {}
        for name, frames in self.actual.items():
            if not frames.first:
                self.opinions.append(_Opinion("wrong", f"The output {name} is missing.", f"gives no output {name}"))
                continue
            counts[name] = _count_nonfinite(frames.first.values())
            if name not in positional or not self.reference:
                self._check_nonfinite_counts(name, counts[name])
        if not self.reference:
            self.opinions.append(_Opinion("inconclusive", no_reference, "runs, with nothing to judge it by"))
        detections = self._check_detections(decoder) if decoder else None
        reports = tuple(filter(None, map(self._check_tensor, positional)))
        if decoder:
            self._check_unread(decoder, finds_something=bool(detections and detections.detections))
        elif reports and self.task.size and not any(map(_holds_values, self.expected.values())):
            # A detector of unknown layout that finds nothing would agree with an engine that never finds anything.
            reason = "The reference's outputs are empty or zero. Use pictures in which the model finds something."
            self.opinions.append(_Opinion("inconclusive", reason))

        return Assessment(
            *min(self.opinions, key=lambda opinion: rank(opinion.verdict)),
            detections=detections,
            outputs=reports,
            nonfinite=counts,
            batch_check=("passed" if all(self.batch_checks) else "failed") if self.batch_checks else None,
            notes=tuple(self.notes),
        )

    def _check_nonfinite_counts(self, name: str, count: NonFinite) -> None:
        """Compare counts where rows may move. An infinity can be intended, so without a reference only NaN counts."""
        if not (count.nan or count.inf):
            return
        allowed = _count_nonfinite(self.expected[name].first.values()) if self.reference else NonFinite(inf=count.inf)
        for kind, found, limit in ("NaN", count.nan, allowed.nan), ("infinite", count.inf, allowed.inf):
            if found > limit:
                what = f"{found:,} {kind} value{'s' * (found > 1)} in {name}"
                reason = f"{what}; the reference has {limit or 'none'}." if self.reference else f"{what}."
                self.opinions.append(_Opinion("nonfinite", reason, f"gives {what}"))

    def _check_detections(self, decoder: Decoder) -> DetectionReport | None:
        if not all(self.actual[name].first for name in decoder.outputs):
            return None
        is_one_table = len(decoder.shapes[decoder.columns.output]) == 2 and decoder.columns.batch_index is None
        if is_one_table and any(len(batch.samples) > 1 for batch in self.candidate):
            reason = "The outputs do not say which picture of a batch a row belongs to. Run with a batch of 1."
            self.opinions.append(_Opinion("inconclusive", reason))
            return None
        try:
            expected = decode_run(self.reference, self.task) if self.reference else None
        except Undecodable as error:
            self.opinions.append(_Opinion("inconclusive", f"The reference's outputs do not fit the layout. {error}"))
            return None
        try:
            actual = decode_run(self.candidate, self.task)
        except Undecodable as error:
            self.opinions.append(_Opinion("wrong" if expected else "inconclusive", str(error), "gives the wrong shape"))
            return None

        report = self._compare_detections(actual.beside(expected or actual))
        if expected:
            self.opinions.append(_Opinion(report.verdict, report.reason, report.finding))
        if actual.repeats:
            check = self._compare_detections(actual.repeats_beside(actual))
            self._add_batch_check(check.verdict, check.reason)
            for name in decoder.outputs:
                first = _count_nonfinite(self.actual[name].first.values())
                later = _count_nonfinite(part for _, part in self.actual[name].repeats)
                if (later.nan and not first.nan) or (later.inf and not first.inf):
                    self._add_batch_check("nonfinite", f"Some positions have NaN or infinity in {name}.")
        return report

    def _compare_detections(self, pairs: list[tuple[Detections, Detections]]) -> DetectionReport:
        assert self.task.size
        expected, actual = zip(*pairs)
        return judge_detections(expected, actual, self.task.threshold, self.tolerances.detection, self.task.size)

    def _check_tensor(self, name: str) -> OutputReport | None:
        actual, expected = self.actual[name], self.expected[name]
        if actual.repeats:
            check = self._compare_parts(name, actual.repeats_beside(actual))
            self._add_batch_check(check.verdict, check.reason)
        if not self.reference or not actual.first:
            return None
        pairs = actual.beside(expected)
        if len(pairs) < min(len(actual.first), len(expected.first)) or not pairs:
            reason = f"The output {name} cannot be lined up with the reference's, which ran with another batch size."
            self.opinions.append(_Opinion("inconclusive", reason))
            return None
        report = self._compare_parts(name, pairs)
        self.opinions.append(_Opinion(report.verdict, report.reason, report.finding))
        return report

    def _compare_parts(self, name: str, pairs: list[tuple[Part, Part]]) -> OutputReport:
        return compare_output(name, ((left.read(), right.read()) for left, right in pairs), self.tolerances.tensor)

    def _check_unread(self, decoder: Decoder, *, finds_something: bool) -> None:
        """Values that move with the rows cannot be compared in place, but it shows when they are all zero."""
        columns = decoder.columns
        unread = [name for name in self.task.output_names if name not in (*decoder.positional, *decoder.outputs)]
        places: list[tuple[str, str, Any]] = [(name, name, ...) for name in unread]
        if unread:
            self.notes.append(f"Checked only for NaN, infinity and zeros, since their rows move: {', '.join(unread)}.")
        if _has_unread_columns(decoder):
            self.notes.append("Keypoints and mask coefficients are checked only for NaN, infinity and zeros.")
            rest = slice(columns.widths()[columns.output], None)
            index = (..., rest, slice(None)) if columns.row_axis == 2 else (..., rest)
            places.append((f"the last columns of {columns.output}", columns.output, index))
        for what, name, index in places if finds_something else ():
            if _holds_values(self.expected[name], index) and not _holds_values(self.actual[name], index):
                reason = f"There are only zeros in {what}, where the reference has values."
                self.opinions.append(_Opinion("wrong", reason, f"gives only zeros in {what}"))

    def _add_batch_check(self, verdict: OutputVerdict, reason: str) -> None:
        self.batch_checks.append(verdict not in BAD)
        if verdict in BAD:
            reason = f"The same picture gives different answers at different positions of a batch. {reason}"
            self.opinions.append(_Opinion(verdict, reason, "gives different answers for one picture within a batch"))
