"""The smallest model that still shows a failure, and a version of it that can be sent to others."""

import contextlib
from collections.abc import Sequence

from core.errors import Refused
from core.flags.inputs import is_dynamic
from core.flags.parse import merge
from core.investigations.deviation import deviation_in, suspicious_from, tolerance_for
from core.investigations.fault import NUMBER_FAULTS
from core.investigations.locate import Locator
from core.investigations.parts import Cutter, Part
from core.investigations.records import Evidence, Finding
from core.investigations.shrink import Shrinker
from core.investigations.trials import Experiment, OutOfBudget, Trial, Trials
from core.wording import counted
from runners.runner import Runner

MAX_NAMED = 4
FRESH, RANDOM = "A fresh build of the result", "Random weights and inputs, neutral names"
WORDS: dict[Evidence, str] = {"same": "still fails", "good": "passes", "unclear": "says nothing"}


def reduce(trials: Trials, baseline: Trial) -> Finding:
    # Parts are judged as tensors, where wrong detections can be a small error. So locate goes first.
    has_wrong_detections = trials.fault.in_numbers and baseline.judgement.detections
    suspects = Locator(trials).run(baseline).nodes if has_wrong_detections else ()
    reduction = Reduction(trials, suspects, anonymises=True)
    part = reduction.smallest_part()
    return reduction.nothing_found() if part is None else reduction.conclude(part)


def locate_by_parts(trials: Trials) -> Finding:
    """An engine that fails has no tensors to look at, so parts of the model are built instead."""
    reduction = Reduction(trials)
    if (part := reduction.smallest_part()) is None:
        return reduction.nothing_found()
    label, finding = trials.fault.cell.runner.label, trials.fault.judgement.finding
    return reduction.finding(part, f"The failure lies in {reduction.describe(part)}: there, {label} {finding}.")


class Reduction:
    def __init__(self, trials: Trials, suspects: Sequence[str] = (), *, anonymises: bool = False) -> None:
        self.trials, self.fault, self.anonymises = trials, trials.fault, anonymises
        trials.announce("Listing the model's nodes")
        self.cutter = Cutter(trials.home, self.fault, trials.folder)
        self.graph = self.cutter.graph
        cause = self.fault.judgement.explanation
        located = [index for name in suspects for index in self.graph.named_in(name)]
        self.named = located or self._hinted_by(cause.node if cause else None)
        self.start = [index for index in self.graph.varying if not located or index <= max(located)]
        self.notes: list[str] = []
        self.rows: dict[str, dict[str, str]] = {}
        self._parts: dict[frozenset[int], Part] = {}
        self._public: dict[frozenset[int], Part] = {}

    def _hinted_by(self, text: str | None) -> list[int]:
        """A fused region is named by its two ends, which say nothing if most of the model may lie between them."""
        named = self.graph.named_in(text)
        is_narrow = len(named) == 2 and 2 * (named[1] - named[0]) < len(self.graph.nodes)
        return named if is_narrow or "..." not in (text or "") else []

    def smallest_part(self) -> Part | None:
        """Return the smallest part that fails on a fresh build as well, and not on a good runner."""
        try:
            if not self._choose_shapes():
                return None
        except OutOfBudget:
            self.notes.append(self.trials.budget_note)
            return None
        good = self._good_runner()
        if part := self._shrink(None):
            self._start_checks(part, good)
        if part and good and self._on_good_runner(part, good, confirms=True) == "same":
            # The part fails on every runner, so it shows another problem. Search again, checking the good runner.
            part = self._shrink(good)
        if part is None:
            return None
        if self._try(part, FRESH, fresh=True, confirms=True) != "same":
            self.notes.append(f"{self.describe(part)} failed once and not on a fresh build, so builds vary.")
            return None
        if good:
            passes = self._on_good_runner(part, good, confirms=True) == "good"
            said = "is good on it, as on the original" if passes else "is good on the original, but not on this part"
            self.notes.append(f"{good.label} {said}.")
        return part

    def _start_checks(self, part: Part, good: Runner | None) -> None:
        """The trials that check a result do not depend on each other."""
        checks = [self._experiment(part, FRESH, fresh=True, confirms=True)]
        checks += [self._experiment(part, good.label, runner_id=good.id, confirms=True)] if good else []
        self.trials.start(checks)
        if self.anonymises:
            with contextlib.suppress(Refused):
                self.trials.start([self._experiment(self._anonymised(part), RANDOM, confirms=True)])

    def _anonymised(self, part: Part) -> Part:
        if part.nodes not in self._public:
            self.trials.announce("Making random weights")
            self._public[part.nodes] = self.cutter.anonymised(part)
        return self._public[part.nodes]

    def _choose_shapes(self) -> bool:
        """Parts get fixed shapes, unless the failure needs the profile. Return whether a cut can show it at all."""
        dynamic, whole = any(map(is_dynamic, self.fault.model.info.inputs)), self.start == self.graph.varying
        if whole and not dynamic:
            return True
        for keep_dynamic in (False, True) if dynamic else (False,):
            self.cutter.keep_dynamic, shapes = keep_dynamic, f"{'dynamic' if keep_dynamic else 'fixed'} shapes"
            self._parts.clear()
            part = self._cut(frozenset(self.start))
            if part and self._try(part, f"{self.describe(part)}, with {shapes}") == "same":
                self.notes += [f"The failure shows with {shapes}."] if dynamic else []
                return True
        return False

    def _good_runner(self) -> Runner | None:
        fault = self.fault
        good = [cell for cell in fault.siblings if fault.evidence(fault.judged.of(cell)) == "good"]
        nearest = min(good, key=lambda c: (c.runner.product == "ort", abs(c.number - fault.cell.number)), default=None)
        return nearest.runner if nearest else None

    def _on_good_runner(self, part: Part, good: Runner, *, confirms: bool) -> Evidence:
        return self._try(part, f"{self.describe(part)} on {good.label}", runner_id=good.id, confirms=confirms)

    def _shrink(self, good: Runner | None) -> Part | None:
        def fails(nodes: frozenset[int]) -> bool:
            part = self._cut(nodes)
            if part is None or self._try(part, self.describe(part)) != "same":
                return False
            return good is None or self._on_good_runner(part, good, confirms=False) == "good"

        shrinker = Shrinker(self.graph, self.start, fails, self.named)
        try:
            shrinker.run()
        except OutOfBudget:
            self.notes.append(self.trials.budget_note)
        shrunk = len(shrinker.smallest) < len(self.graph.varying) or len(shrinker.smallest) == 1
        return self._cut(shrinker.smallest) if shrunk else None

    def _cut(self, nodes: frozenset[int]) -> Part | None:
        if nodes not in self._parts:
            self.trials.announce(f"Cutting out {counted(len(nodes), 'node')}")
            try:
                self._parts[nodes] = self.cutter.cut(nodes)
            except Refused as refusal:
                self._row(f"A cut of {counted(len(nodes), 'node')}", "unclear", str(refusal))
                return None
        return self._parts[nodes]

    def _experiment(
        self, part: Part, label: str, *, runner_id: str | None = None, fresh: bool = False, confirms: bool = False
    ) -> Experiment:
        flags = merge(part.flags, "--skipInference") if self.fault.in_build else part.flags
        return Experiment(label, runner_id, flags, part.model, part.inputs, fresh, confirms)

    def _try(
        self, part: Part, label: str, *, runner_id: str | None = None, fresh: bool = False, confirms: bool = False
    ) -> Evidence:
        try:
            experiment = self._experiment(part, label, runner_id=runner_id, fresh=fresh, confirms=confirms)
            trial = self.trials.run(experiment, lambda trial: self._weigh(part, trial))
        except Refused as refusal:
            return self._row(label, "unclear", str(refusal))
        return self._row(label, trial.evidence, trial.outcome)

    def _row(self, label: str, evidence: Evidence, outcome: str) -> Evidence:
        self.rows[label] = {"tried": label, "result": WORDS[evidence], "verdict": outcome}
        return evidence

    def _weigh(self, part: Part, trial: Trial) -> Evidence:
        """An overflow inside a model can be merely wrong at its end, and rows that only moved are not wrong."""
        judgement = trial.judgement
        if self.fault.judgement.verdict != "wrong" or judgement.verdict not in NUMBER_FAULTS:
            return trial.evidence
        assert trial.comparison.model
        ranked = self.graph.reordered(part.nodes)
        # An anonymised part has other names, so there any output may be a ranked one.
        moving = {o.name for o in trial.comparison.model.info.outputs if o.name not in self.graph.producers and ranked}
        limit = suspicious_from(tolerance_for(self.fault))
        for report in (report for report in judgement.outputs if report.verdict in NUMBER_FAULTS):
            if report.name not in ranked | moving:
                return "same"
            is_float = report.differing is None
            if is_float and (deviation_in(self.trials.home.files, trial, report.name, rows_may_move=True) or 0) > limit:
                return "same"
        return "good" if judgement.outputs else "same"

    def describe(self, part: Part) -> str:
        names = self.graph.names(part.nodes)
        if len(names) <= MAX_NAMED:
            return ", ".join(names)
        return f"{counted(len(names), 'node')} from {names[0]} to {names[-1]}"

    def nothing_found(self) -> Finding:
        return Finding(
            summary=f"No smaller part of the {counted(len(self.graph.nodes), 'node')} was found to fail like this.",
            details=tuple(dict.fromkeys(self.notes)),
            table=tuple(self.rows.values()),
        )

    def finding(self, part: Part, summary: str) -> Finding:
        if not part.real_values:
            self.notes.append("ONNX Runtime cannot run the nodes before the part, so it gets seeded random inputs.")
        return self.nothing_found().replace(answered=True, summary=summary, nodes=self.graph.names(part.nodes))

    def conclude(self, part: Part) -> Finding:
        try:
            public = self._anonymised(part)
            survives = self._try(public, RANDOM, confirms=True) == "same"
        except Refused as refusal:
            self._row(RANDOM, "unclear", str(refusal))
            public, survives = part, False
        shown = public if survives else part
        self.notes.append(
            "The failure survives random weights and inputs and neutral names, so the reduced model has those. "
            "Its operators, shapes, indices and scalars are still the original's."
            if survives
            else "The failure does not survive random weights and inputs, so the reduced model holds the real ones."
        )
        if shown.flags:
            self.notes.append(f"Build it with: {shown.flags}")
        types = ", ".join(sorted({self.graph.nodes[index].op_type for index in part.nodes})[:MAX_NAMED])
        kept = f"{self.describe(part)} ({types})" if len(part.nodes) <= MAX_NAMED else self.describe(part)
        label, total = self.fault.cell.runner.label, len(self.graph.nodes)
        if total == 1:
            summary = f"The model is already a single node, and the failure shows with it on {label}: {kept}."
        else:
            summary = f"The same failure shows on {label} with {len(part.nodes):,} of {total:,} nodes: {kept}."
        return self.finding(part, summary).replace(
            model=shown.model.files,
            model_name=shown.model.name,
            model_inputs=shown.inputs.samples[0].tensors,
            anonymous=survives,
        )
