"""Since which release a failure shows, and whether the newest still has it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from core.errors import Refused
from core.investigations.records import Evidence, Finding
from core.investigations.releases import board_of
from core.investigations.trials import Experiment, OutOfBudget, Trial, Trials
from core.jobs.inventory import missing_runners
from core.wording import counted

TEST_ALL_UP_TO = 5
"""A fault can return in a later release, and a binary search over so few would save at most two builds."""
WORDS: dict[Evidence, str] = {"same": "bad", "good": "good", "unclear": "skipped"}


@dataclass(frozen=True)
class Stretch:
    """The newest run of bad releases among those tested, and the good ones on either side."""

    last_good: str | None
    first_bad: str
    last_bad: str
    fixed_in: str | None


def newest_stretch(releases: Sequence[str], known: Mapping[str, Evidence]) -> Stretch | None:
    judged = [release for release in releases if known.get(release) in ("same", "good")]
    bad = [at for at, release in enumerate(judged) if known[release] == "same"]
    if not bad:
        return None
    first = last = bad[-1]
    while first - 1 in bad:
        first -= 1
    after = judged[last + 1] if last + 1 < len(judged) else None
    return Stretch(judged[first - 1] if first else None, judged[first], judged[last], after)


def next_release(releases: Sequence[str], known: Mapping[str, Evidence], installed: Collection[str]) -> str | None:
    """Return the release to test next, or None where no other would move a boundary."""
    untested = [release for release in releases if release not in known]
    if not untested:
        return None
    stretch = newest_stretch(releases, known)
    newest = next((release for release in reversed(releases) if known.get(release) != "unclear"), None)
    if len(releases) <= TEST_ALL_UP_TO or newest in untested or not stretch:
        return untested[-1]

    def between(older: str | None, newer: str) -> list[str]:
        return [r for r in releases[releases.index(older) if older else 0 : releases.index(newer)] if r in untested]

    # If an old release cannot be judged (say, it cannot parse an operator), older ones usually cannot either.
    older = releases[: releases.index(stretch.first_bad)]
    floor = next((release for release in reversed(older) if release in known), None)
    for gap in (
        between(floor, stretch.first_bad),
        between(stretch.last_bad, stretch.fixed_in) if stretch.fixed_in else [],
        between(stretch.last_good, stretch.first_bad),
    ):
        if gap:
            ready = [at for at, release in enumerate(gap) if release in installed] or range(len(gap))
            return gap[min(ready, key=lambda at: abs(at - len(gap) // 2))]
    return None


class Bisection:
    def __init__(self, trials: Trials) -> None:
        self.trials, self.home, self.fault, self.plan = trials, trials.home, trials.fault, trials.plan
        self.known: dict[str, Evidence] = {}
        self.outcomes: dict[str, str] = {}
        self.only_built: set[str] = set()
        self.absent = {entry.runner.id for entry in missing_runners(self.home, self.plan.releases)}

    def run(self) -> Finding:
        self._take_what_is_known()
        releases = [r for r in self.plan.releases if self.plan.install or r in self.known or r not in self.absent]
        notes = []
        if len(releases) <= TEST_ALL_UP_TO:
            ready = takewhile(lambda r: r not in self.absent, (r for r in reversed(releases) if r not in self.known))
            self.trials.start([Experiment(self._label(release), release) for release in ready])
        try:
            while release := next_release(releases, self.known, set(releases) - self.absent):
                self._test(release)
        except OutOfBudget:
            notes.append(self.trials.budget_note)
        stretch = newest_stretch(self.plan.releases, self.known)
        if stretch:
            notes += [*self._try_other_cuda(stretch.first_bad), *self._other_machines(stretch)]
        for release in set(self.plan.releases) - set(releases):
            self.known[release], self.outcomes[release] = "unclear", "unavailable: It is not installed."
        return self._conclude(stretch, notes)

    def _take_what_is_known(self) -> None:
        """The comparison's own cells count, unless another machine made them or another reference judged them."""
        fault = self.fault
        for cell in [fault.cell, *fault.siblings] if fault.comparison.view.reference is None else []:
            trial = Trial(fault.judged, fault.comparison, cell, fault.evidence(fault.judged.of(cell)))
            if cell.job_id and cell.runner.id in self.plan.releases and trial.evidence != "unclear":
                self.trials.note(cell.runner.label, trial)
                self._record(cell.runner.id, trial)

    def _record(self, release: str, trial: Trial) -> None:
        self.known[release], self.outcomes[release] = trial.evidence, trial.outcome
        if trial.judgement.verdict == "built":
            self.only_built.add(release)

    def _test(self, release: str, *, confirms: bool = False) -> None:
        try:
            self._record(release, self.trials.run(Experiment(self._label(release), release, confirms=confirms)))
        except Refused as refusal:
            self.known[release], self.outcomes[release] = "unclear", str(refusal)

    def _label(self, release: str) -> str:
        return self.home.catalog.get(release).runner.label

    def _labels(self, releases: Sequence[str]) -> str:
        return ", ".join(map(self._label, releases))

    def _other_machines(self, stretch: Stretch) -> list[str]:
        return [
            f"{self._label(good)} and {self._label(bad)} ran on different machines, so the machine may be the cause "
            "and not the release."
            for good, bad in ((stretch.last_good, stretch.first_bad), (stretch.fixed_in, stretch.last_bad))
            if good and board_of(self.home, good) != board_of(self.home, bad)
        ]

    def _try_other_cuda(self, release: str) -> list[str]:
        other = self.home.catalog.other_cuda_build(release)
        if other is None:
            return []
        other_id, cuda = other.runner.id, f"CUDA {other.runner.cuda}"
        if other_id not in self.known:
            if missing_runners(self.home, [other_id]) and not self.plan.install:
                return [f"Whether CUDA plays a part was not tested: {other_id} is not installed."]
            self._test(other_id, confirms=True)
        said = {
            "same": "fails in the same way, so the CUDA version is not the cause",
            "good": "is good, so the CUDA version plays a part",
            "unclear": f"could not be judged ({self.outcomes[other_id].rstrip('.')})",
        }
        return [f"The same release built for {cuda} {said[self.known[other_id]]}."]

    def _conclude(self, stretch: Stretch | None, notes: Sequence[str]) -> Finding:
        releases, known = self.plan.releases, self.known
        bad, good, skipped = ([r for r in releases if known.get(r) == evidence] for evidence in WORDS)
        untested = [release for release in releases if release not in known]
        groups = {"Skipped": skipped, "Not tested": untested}
        details = [f"Bad means this failure: {self.fault.cell.runner.label} {self.fault.judgement.finding}."]
        details += [f"{word}: {self._labels(group)}." for word, group in groups.items() if group]
        if good and self.only_built.issuperset(good) and self.fault.comparison.model:
            details.append("Good means that it builds. No engine was run.")
        finding = Finding(
            summary=f"None of the {counted(len(good), 'release')} that could be judged shows this failure."
            if good
            else "No release could be judged here.",
            details=(*details, *notes),
            table=tuple(
                {"release": self._label(r), "result": WORDS[known[r]], "verdict": self.outcomes[r]}
                for r in dict.fromkeys([*releases, *known])
                if r in known
            ),
            skipped=tuple(skipped),
        )
        if stretch is None:
            return finding
        return finding.replace(
            answered=bool(stretch.last_good or stretch.fixed_in),
            summary=self._summary(stretch, bad, [r for r in releases if r in bad or r in good][-1]),
            last_good=stretch.last_good,
            first_bad=stretch.first_bad,
            fixed_in=stretch.fixed_in,
        )

    def _summary(self, stretch: Stretch, bad: Sequence[str], newest: str) -> str:
        label, first = self._label, self._label(stretch.first_bad)
        if stretch.last_good:
            gap = self._gap(stretch.last_good, stretch.first_bad)
            sentences = [f"{label(stretch.last_good)} is the last good release and {first} the first bad one{gap}."]
        else:
            sentences = [f"The failure is already in {first}, the oldest release that could be judged."]
        if stretch.fixed_in:
            sentences.append(f"{label(stretch.fixed_in)} fixed it{self._gap(stretch.last_bad, stretch.fixed_in)}.")
        if newest != stretch.fixed_in:
            state = "is good too" if stretch.fixed_in else "is not fixed"
            sentences.append(f"The newest that could be judged, {label(newest)}, {state}.")
        if earlier := bad[: bad.index(stretch.first_bad)]:
            sentences.append(f"The failure also appeared earlier, in {self._labels(earlier)}.")
        return " ".join(sentences)

    def _gap(self, older: str, newer: str) -> str:
        """Mention the releases between these two that were not judged, even those that the user did not list."""
        catalog, releases = self.home.catalog, self.plan.releases
        low, high = (catalog.get(release).runner.release for release in (older, newer))
        every = [*catalog.releases(self.fault.cell.runner.product), *map(catalog.get, releases)]
        count = len({entry.runner.release for entry in every if low < entry.runner.release < high})
        return f", though {counted(count, 'release')} just before it had no verdict" if count and low else ""
