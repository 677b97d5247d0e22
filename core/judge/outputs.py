"""The verdict for a run that has outputs: NaN and infinity first, then detections or tensors, then the batch check."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, Sequence

from core.detections.judge import DetectionReport
from core.judge.detections import check_detections
from core.judge.frames import Inference, Key, Part, split_output
from core.judge.nonfinite import count_parts, spell_counts
from core.judge.opinions import UNJUDGED, Opinion, Opinions
from core.judge.task import Task, Tolerances
from core.tensors.chunks import Array
from core.tensors.compare import compare_output
from core.tensors.nonfinite import NonFinite
from core.tensors.report import OutputReport
from core.verdict_order import OutputVerdict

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


class _Judge:
    def __init__(
        self, candidate: Sequence[Inference], reference: Sequence[Inference], task: Task, tolerances: Tolerances
    ) -> None:
        self.candidate, self.reference, self.task, self.tolerances = candidate, reference, task, tolerances
        self.actual = {name: split_output(candidate, task, name) for name in task.output_names}
        self.expected = {name: split_output(reference, task, name) for name in task.output_names}
        self.found = Opinions()

    def assess(self, no_reference: str) -> Assessment:
        decoder, found = self.task.decoder, self.found
        positional = decoder.positional if decoder else self.task.output_names
        counts = {}
        for name, frames in self.actual.items():
            if not frames.first:
                found.add("wrong", f"The output {name} is missing.", f"gives no output {name}")
                found.wrong_shape = True
                continue
            counts[name] = count_parts(frames.first.items(), self.task)
            if name not in positional or not self.reference:
                self._check_nonfinite_counts(name, counts[name])
        if not self.reference:
            found.add("inconclusive", no_reference, "runs, with nothing to judge it by")
        elif self.task.needs_every_sample:
            self._check_coverage()

        detections = None
        reports: list[OutputReport] = []
        if decoder and all(name in counts for name in decoder.outputs):
            detections, reports = check_detections(self.candidate, self.reference, self.task, self.tolerances, found)
            for name in decoder.outputs:
                self._check_nonfinite_repeats(name, counts[name])
        reports += filter(None, map(self._check_tensor, positional))
        if reports and not decoder:
            self._check_reference_has_values()
        if found.wrong_shape or any(report.wrong_shape for report in reports):
            # The small error of another output would be shown as this cell's figure.
            reports = [replace(report, relative_l2=None) for report in reports]
        if self.task.padding and self.task.padding.outputs:
            found.notes.append(f"The positions that {self.task.padding.mask} hides are left out.")

        return Assessment(
            *self._with_totals(found.worst(), counts),
            detections=detections,
            outputs=tuple(reports),
            nonfinite=counts,
            batch_check=("passed" if all(found.batch_checks) else "failed") if found.batch_checks else None,
            notes=tuple(found.notes),
        )

    def _with_totals(self, worst: Opinion, counts: dict[str, NonFinite]) -> Opinion:
        """Where several outputs hold NaN or infinity, lead with the total that the matrix shows."""
        if worst.verdict != "nonfinite" or sum(bool(count.first) for count in counts.values()) < 2:
            return worst
        kind = "NaN" if any(count.nan for count in counts.values()) else "infinite"
        name, count = next(entry for entry in counts.items() if (entry[1].nan if kind == "NaN" else entry[1].inf))
        what = spell_counts(counts, kind)
        return Opinion("nonfinite", f"{what}. The first in {name} is at {count.first}.", f"gives {what}")

    def _check_coverage(self) -> None:
        ours, theirs = ({s for batch in run for s in batch.samples} for run in (self.reference, self.candidate))
        total, noun = len(self.task.sample_names), "pictures" if self.task.samples_are_pictures else "samples"
        if missing := sorted(set(range(total)) - (ours & theirs)):
            who = "The reference" if missing[0] in theirs else "It"
            share = f"only {total - len(missing)} of {total} {noun}"
            reason = f"{who} has no outputs for {self.task.name_of(missing[0])}, so {share} could be judged."
            self.found.add("inconclusive", reason, f"is judged on {share}")

    def _check_reference_has_values(self) -> None:
        """A model that gives nothing would agree with an engine that never writes its outputs."""
        if not any(part.read().any() for frames in self.expected.values() for part in frames.first.values()):
            advice = "pictures in which the model finds something" if self.task.size else "other inputs"
            self.found.add("inconclusive", f"The reference's outputs are empty or zero. Use {advice}.")

    def _check_nonfinite_counts(self, name: str, count: NonFinite) -> None:
        """Compare counts where rows may move. An infinity can be intended, so without a reference only NaN counts."""
        allowed = (
            count_parts(self.expected[name].first.items(), self.task) if self.reference else NonFinite(inf=count.inf)
        )
        for kind, number, limit in ("NaN", count.nan, allowed.nan), ("infinite", count.inf, allowed.inf):
            if number > limit:
                what = spell_counts({name: count}, kind)
                reason = f"{what}; the reference has {limit or 'none'}." if self.reference else f"{what}."
                self.found.add("nonfinite", f"{reason} The first is at {count.first}.", f"gives {what}")
        # Rows past a count may hold anything.
        if allowed.nan > count.nan and not (self.task.decoder and self.task.decoder.columns.count_output):
            reason = f"The reference has {spell_counts({name: allowed}, 'NaN')}, the first at {allowed.first}."
            finding = f"gives numbers where the reference has NaN in {name}"
            self.found.add("inconclusive", f"{reason} What this has there cannot be judged.", finding)

    def _check_nonfinite_repeats(self, name: str, first: NonFinite) -> None:
        later = count_parts(self.actual[name].repeats, self.task)
        if (later.nan and not first.nan) or (later.inf and not first.inf):
            self.found.add_batch_check("nonfinite", f"Some positions have NaN or infinity in {name}.")

    def _check_tensor(self, name: str) -> OutputReport | None:
        actual, expected = self.actual[name], self.expected[name]
        if actual.repeats:
            check = self._compare_parts(name, [(key, actual.first[key], part) for key, part in actual.repeats])
            self.found.add_batch_check(check.verdict, check.reason)
        if not self.reference or not actual.first:
            return None
        pairs = [(key, part, actual.first[key]) for key, part in expected.first.items() if key in actual.first]
        if len(pairs) < min(len(actual.first), len(expected.first)) or not pairs:
            reason = f"The output {name} cannot be lined up with the reference's, which ran with another batch size."
            self.found.add("inconclusive", reason)
            return None
        report = self._compare_parts(name, pairs)
        finding = UNJUDGED if report.finding.startswith(UNJUDGED) else report.finding
        self.found.add(report.verdict, report.reason, finding)
        return report

    def _compare_parts(self, name: str, pairs: list[tuple[Key, Part, Part]]) -> OutputReport:
        names = [("the batch of " if len(set(key)) > 1 else "") + self.task.name_of(key[0]) for key, _, _ in pairs]
        return compare_output(name, (_read(ours, theirs) for _, ours, theirs in pairs), self.tolerances.of(name), names)


def _read(ours: Part, theirs: Part) -> tuple[Array, Array]:
    """Cutting off the padding must not hide a wrong shape."""
    if ours.padding and ours.whole().shape != theirs.whole().shape:
        return ours.whole(), theirs.whole()
    return ours.read(), theirs.read()
