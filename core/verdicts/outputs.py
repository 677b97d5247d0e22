"""Verdicts for cells that ran: NaN and infinity first, then detections or tensors, then the batch check."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from types import EllipsisType

from core.detections.decode import Undecodable
from core.detections.judge import DetectionReport, judge_detections
from core.detections.layouts import Decoder
from core.models.info import Precision
from core.records import Cell, Comparison
from core.store.files import Files
from core.tensors.compare import compare_output
from core.tensors.nonfinite import NonFinite, nonfinite
from core.tensors.report import OutputReport
from core.tensors.tolerances import TOLERANCES, TensorTolerance
from core.verdicts.frames import Frames, Part, detection_frames, network_size, tensor_frames
from core.verdicts.records import PRECEDENCE, Judgement, Verdict

Index = tuple[EllipsisType | slice, ...]
PRECISIONS: tuple[Precision, ...] = ("fp32", "tf32", "fp16", "bf16", "quantized")
OTHER_PREPROCESSING = (
    "This holds if the other machine prepared the pictures as trtdiff did. To be sure, give its input tensor instead."
)


@dataclass(frozen=True)
class Opinion:
    verdict: Verdict
    reason: str
    finding: str


def precision_of(comparison: Comparison, *cells: Cell | None) -> Precision:
    """The coarsest arithmetic that any of these cells used. A result from elsewhere is taken to be FP16."""
    assert comparison.model
    used = [cell.effective.precision if cell.effective else "fp16" for cell in cells if cell]
    return max([comparison.model.info.precision, *used], key=PRECISIONS.index)


def tolerance_of(comparison: Comparison, cell: Cell, reference: Cell | None) -> TensorTolerance:
    return comparison.view.tolerance or TOLERANCES[precision_of(comparison, cell, reference)]


def compare_parts(name: str, pairs: Iterable[tuple[Part, Part]], tolerance: TensorTolerance) -> OutputReport:
    return compare_output(name, ((left.read(), right.read()) for left, right in pairs), tolerance)


def count_nonfinite(parts: Iterable[Part]) -> NonFinite:
    counts = [nonfinite(part.read()) for part in parts]
    columns = itertools.zip_longest(*(count.columns for count in counts), fillvalue=0)
    return NonFinite(nan=sum(c.nan for c in counts), inf=sum(c.inf for c in counts), columns=tuple(map(sum, columns)))


def _has_unread_columns(decoder: Decoder) -> bool:
    columns = decoder.columns
    reads_the_rest = columns.classes and columns.classes[1] is None and not columns.score_output
    width = decoder.shapes[columns.output][-2 if columns.row_axis == 2 else -1] or 0
    return not reads_the_rest and width > columns.widths()[columns.output]


def _holds_values(frames: Frames[Part], index: Index = (...,)) -> bool:
    return any(part.read()[index].any() for part in frames.first.values())


class OutputJudge:
    """Judges one cell that has outputs. `reference` is None where there is none that has."""

    def __init__(
        self, files: Files, comparison: Comparison, cell: Cell, reference: Cell | None, decoder: Decoder | None
    ) -> None:
        assert comparison.model
        self.files, self.comparison, self.decoder = files, comparison, decoder
        self.cell, self.reference = cell, reference
        self.tolerance = tolerance_of(comparison, cell, reference)
        self.names = [info.name for info in comparison.model.info.outputs]
        self.mine = {name: tensor_frames(files, comparison, cell, name) for name in self.names}
        self.theirs: dict[str, Frames[Part]] = {
            name: tensor_frames(files, comparison, reference, name) if reference else Frames() for name in self.names
        }
        self.opinions: list[Opinion] = []
        self.notes: list[str] = []
        self.batch_checks: list[bool] = []

    def judge(self, no_reference: str) -> Judgement:
        counts = {name: count_nonfinite(frames.first.values()) for name, frames in self.mine.items() if frames.first}
        positional = self.decoder.positional if self.decoder else self.names
        self._check_presence()
        for name in counts:
            self._check_finite(name, counts[name], by_count=name not in positional or not self.reference)
        if self.reference is None:
            self.opinions.append(Opinion("inconclusive", no_reference, "runs, with nothing to judge it by"))
        detections = self._detections(self.decoder) if self.decoder else None
        reports = [report for name in positional if (report := self._tensor(name))]
        if self.decoder:
            self._check_unread(self.decoder, finds_something=bool(detections and detections.detections))
        for who, cell in ("It", self.cell), ("The reference", self.reference if self.reference != self.cell else None):
            covered = len({sample for batch in cell.batches for sample in batch.samples}) if cell else 0
            if 0 < covered < len(self.comparison.inputs.samples):
                self.notes.append(f"{who} has outputs for only the first {covered} of the pictures.")
        if reports and self.comparison.inputs.recipe and not self.decoder and self._reference_is_blank():
            reason = "The reference's outputs are empty or zero. Use pictures in which the model finds something."
            self.opinions.append(Opinion("inconclusive", reason, "cannot be judged"))

        worst = min(self.opinions, key=lambda opinion: PRECEDENCE.index(opinion.verdict))
        if worst.verdict == "wrong" and self.cell.role == "imported" and self.comparison.inputs.pictures:
            self.notes.append(OTHER_PREPROCESSING)
        return Judgement(
            verdict=worst.verdict,
            reason=worst.reason,
            finding=worst.finding,
            fingerprint=worst.verdict if worst.verdict in ("nonfinite", "wrong") else None,
            detections=detections,
            outputs=tuple(reports),
            nonfinite=counts,
            batch_check=("passed" if all(self.batch_checks) else "failed") if self.batch_checks else None,
            notes=tuple(self.notes),
        )

    def _check_unread(self, decoder: Decoder, *, finds_something: bool) -> None:
        """What follows the rows cannot be compared by position, but it can be seen to have vanished."""
        columns = decoder.columns
        unread = [name for name in self.names if name not in (*decoder.positional, *decoder.outputs)]
        places: list[tuple[str, str, Index]] = [(name, name, (...,)) for name in unread]
        if unread:
            self.notes.append(f"Checked only for NaN, infinity and zeros, since their rows move: {', '.join(unread)}.")
        if _has_unread_columns(decoder):
            self.notes.append("Keypoints and mask coefficients are checked only for NaN, infinity and zeros.")
            rest = slice(columns.widths()[columns.output], None)
            index: Index = (..., rest, slice(None)) if columns.row_axis == 2 else (..., rest)
            places.append((f"the last columns of {columns.output}", columns.output, index))
        for what, name, index in places if finds_something else ():
            if _holds_values(self.theirs[name], index) and not _holds_values(self.mine[name], index):
                reason = f"There are only zeros in {what}, where the reference has values."
                self.opinions.append(Opinion("wrong", reason, f"gives only zeros in {what}"))

    def _reference_is_blank(self) -> bool:
        """A detector of unknown layout that finds nothing agrees with an engine that never finds anything."""
        return not any(map(_holds_values, self.theirs.values()))

    def _check_presence(self) -> None:
        for name, frames in self.mine.items():
            if not frames.first:
                self.opinions.append(Opinion("wrong", f"The output {name} is missing.", f"gives no output {name}"))

    def _check_finite(self, name: str, count: NonFinite, *, by_count: bool) -> None:
        """Where rows may move, compare counts. An infinity can be meant, so without a reference only NaN is held."""
        if not by_count or not (count.nan or count.inf):
            return
        allowed = count_nonfinite(self.theirs[name].first.values()) if self.reference else NonFinite(inf=count.inf)
        for kind, found, limit in ("NaN", count.nan, allowed.nan), ("infinite", count.inf, allowed.inf):
            if found > limit:
                what = f"{found:,} {kind} value{'s' * (found > 1)} in {name}"
                reason = f"{what}; the reference has {limit or 'none'}." if self.reference else f"{what}."
                self.opinions.append(Opinion("nonfinite", reason, f"gives {what}"))

    def _detections(self, decoder: Decoder) -> DetectionReport | None:
        comparison, size = self.comparison, network_size(self.comparison)
        threshold, precision = comparison.view.threshold, precision_of(comparison, self.cell, self.reference)
        if not all(self.mine[name].first for name in decoder.outputs):
            return None
        is_one_table = len(decoder.shapes[decoder.columns.output]) == 2 and decoder.columns.batch_index is None
        if is_one_table and any(len(batch.samples) > 1 for batch in self.cell.batches):
            reason = "The outputs do not say which picture of a batch a row belongs to. Run with a batch of 1."
            self.opinions.append(Opinion("inconclusive", reason, "cannot be judged"))
            return None
        try:
            theirs = detection_frames(self.files, comparison, self.reference, decoder) if self.reference else None
        except Undecodable as error:
            reason = f"The reference's outputs do not fit the layout. {error}"
            self.opinions.append(Opinion("inconclusive", reason, "cannot be judged"))
            return None
        try:
            mine = detection_frames(self.files, comparison, self.cell, decoder)
        except Undecodable as error:
            self.opinions.append(Opinion("wrong" if theirs else "inconclusive", str(error), "gives the wrong shape"))
            return None

        left, right = zip(*mine.beside(theirs or mine), strict=True)
        report = judge_detections(left, right, threshold, precision, size)
        if theirs:
            self.opinions.append(Opinion(report.verdict, report.reason, report.finding))
        if mine.repeats:
            firsts, repeats = [mine.first[key] for key, _, _ in mine.repeats], [r for _, _, r in mine.repeats]
            check = judge_detections(firsts, repeats, threshold, precision, size)
            self._batch_check(check.verdict, check.reason)
            for name in decoder.outputs:
                frames = self.mine[name]
                later, first = count_nonfinite(r for _, _, r in frames.repeats), count_nonfinite(frames.first.values())
                if (later.nan and not first.nan) or (later.inf and not first.inf):
                    self._batch_check("nonfinite", f"Some slots have NaN or infinity in {name}.")
        return report

    def _tensor(self, name: str) -> OutputReport | None:
        mine = self.mine[name]
        if mine.repeats:
            check = compare_parts(name, ((mine.first[key], part) for key, _, part in mine.repeats), self.tolerance)
            self._batch_check(check.verdict, check.reason)
        if not self.reference or not mine.first:
            return None
        pairs = mine.beside(self.theirs[name])
        if len(pairs) < min(len(mine.first), len(self.theirs[name].first)) or not pairs:
            reason = f"The output {name} cannot be lined up with the reference's, which ran with another batch size."
            self.opinions.append(Opinion("inconclusive", reason, "cannot be judged"))
            return None
        report = compare_parts(name, pairs, self.tolerance)
        self.opinions.append(Opinion(report.verdict, report.reason, report.finding))
        return report

    def _batch_check(self, verdict: Verdict, reason: str) -> None:
        passed = verdict not in ("wrong", "nonfinite")
        self.batch_checks.append(passed)
        if not passed:
            self.opinions.append(
                Opinion(
                    verdict,
                    f"The same picture gives different answers in different slots of a batch. {reason}",
                    "gives different answers for one picture within a batch",
                )
            )
