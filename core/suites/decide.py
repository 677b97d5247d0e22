"""A suite's decision. Like a verdict, it is computed from the stored results whenever it is read."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from core.errors import Refused
from core.home import Home
from core.records import Cell, Comparison
from core.suites.between import between
from core.suites.records import EXIT_CODES, Decision, Member, Suite, overall
from core.suites.rule import Ruling, Side, rule
from core.suites.start import comparisons_of, usual_id
from core.verdicts.as_json import cell_json
from core.verdicts.flag_names import flags_name, telling_flags
from core.verdicts.judge import judge
from core.verdicts.records import Judged
from core.wording import counted

NAMED_IN_SUMMARY = 3


@dataclass(frozen=True)
class Row:
    """One flag set of one model."""

    name: str
    baseline: Cell | None
    candidate: Cell | None
    ruling: Ruling


@dataclass(frozen=True)
class ModelDecision:
    member: Member
    judged: Judged | None
    """None where the comparison cannot be read."""
    rows: list[Row]

    @property
    def finished(self) -> bool:
        return self.judged is None or self.judged.comparison.finished

    @property
    def decision(self) -> Decision:
        """A control that is still to come can change a verdict, so nothing is decided before the end."""
        return overall(row.ruling.decision for row in self.rows) if self.finished else "unknown"

    @property
    def reason(self) -> str:
        """The reasons for the decision, each with its flag sets where there are several."""
        if not self.finished:
            return "It has not finished."
        names: dict[str, list[str]] = {}
        for row in self.rows:
            if row.ruling.decision == self.decision:
                names.setdefault(row.ruling.reason, []).append(row.name)
        return " ".join(
            reason if len(rows) == len(self.rows) else f"With {' and '.join(rows)}: {reason}"
            for reason, rows in names.items()
        )


@dataclass(frozen=True)
class SuiteDecision:
    suite: Suite
    models: list[ModelDecision]

    @property
    def finished(self) -> bool:
        return all(model.finished for model in self.models)

    @property
    def decision(self) -> Decision:
        return overall(model.decision for model in self.models)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.decision]

    @property
    def summary(self) -> str:
        move = f"the move from {self.suite.baseline} to {self.suite.candidate}"
        total = counted(len(self.models), "model")
        if not self.finished:
            return f"Checking {move}: {sum(model.finished for model in self.models)} of {total} done."
        if self.decision == "go":
            return f"Go: {move} makes {'the model no' if len(self.models) == 1 else f'none of the {total}'} worse."
        names = [model.member.name for model in self.models if model.decision == self.decision]
        listed = ", ".join(names[:NAMED_IN_SUMMARY]) + (" …" if len(names) > NAMED_IN_SUMMARY else "")
        if self.decision == "unknown":
            return f"Unknown: {move} cannot be decided for {len(names)} of {total} ({listed})."
        unknown = sum(model.decision == "unknown" for model in self.models)
        rest = f" It cannot be decided for {unknown} more." if unknown else ""
        return f"No-go: {move} makes {len(names)} of {total} worse ({listed}).{rest}"


def decide(home: Home, suite: Suite) -> SuiteDecision:
    found = comparisons_of(home, suite)
    return SuiteDecision(suite, [decide_model(home, suite, one, found.get(one.comparison_id)) for one in suite.members])


def decide_model(home: Home, suite: Suite, member: Member, comparison: Comparison | None) -> ModelDecision:
    try:
        if comparison is None:
            raise Refused("Its comparison has been deleted.")
        # Someone may have made a cell the reference on the results page, and the rule needs an independent one.
        judged = judge(home, comparison.replace(view=comparison.view.replace(reference=None)))
        return ModelDecision(member, judged, list(_rows(home, suite, member, judged)))
    except Refused as refusal:
        return ModelDecision(member, None, [Row("", None, None, Ruling("unknown", str(refusal)))])


def _rows(home: Home, suite: Suite, member: Member, judged: Judged) -> Iterator[Row]:
    comparison = judged.comparison
    for old, new in _pairs(comparison, suite):
        cell = new or old
        assert cell
        flags = flags_name(telling_flags(cell, comparison)) if cell.has_known_flags else "unknown flags"
        name = " · ".join(filter(None, [flags, cell.gpu, f"build {cell.repeat + 1}" * bool(cell.repeat)]))
        if old and new:
            sides = Side(old, judged.of(old)), Side(new, judged.of(new))
            direct = functools.partial(between, home, judged, old, new)
            ruling = rule(*sides, member.budgets, judged.has_reference(new), direct)
        else:
            ruling = Ruling("unknown", f"{suite.candidate if old else suite.baseline} has no result for these flags.")
        yield Row(name, old, new, ruling)


def _pairs(comparison: Comparison, suite: Suite) -> Iterator[tuple[Cell | None, Cell | None]]:
    """Pair each of the candidate's cells with the baseline's for the same flags. A repeated build counts too."""

    def fits(old: Cell, new: Cell) -> bool:
        flags = old.all_flags == new.all_flags or not (old.has_known_flags and new.has_known_flags)
        return flags and (old.gpu == new.gpu or None in (old.gpu, new.gpu))

    def cells_of(side: str) -> list[Cell]:
        """An imported result keeps its label, but a runner's id is stored in its usual spelling."""
        ids = {cell.runner.id for cell in comparison.matrix}
        return [cell for cell in comparison.matrix if cell.runner.id == (side if side in ids else usual_id(side))]

    olds, news = [cell for cell in cells_of(suite.baseline) if not cell.repeat], cells_of(suite.candidate)
    pairs = [(next((old for old in olds if fits(old, new)), None), new) for new in news]
    yield from pairs
    # A result with unknown flags fits every flag set, but it was built with only one.
    yield from ((old, None) for old in olds if not any(old is paired for paired, _ in pairs))


def suite_json(decided: SuiteDecision) -> dict[str, Any]:
    def row_json(judged: Judged, row: Row) -> dict[str, Any]:
        sides = {"baseline": row.baseline, "candidate": row.candidate}
        return row.ruling._asdict() | {side: cell and cell_json(judged, cell) for side, cell in sides.items()}

    return {
        **decided.suite.model_dump(include={"id", "name", "baseline", "candidate"}),
        "decision": decided.decision,
        "summary": decided.summary,
        "exit_code": decided.exit_code,
        "models": [
            {
                "name": model.member.name,
                "comparison": model.member.comparison_id,
                "decision": model.decision,
                "reason": model.reason,
                "rows": [row_json(model.judged, row) for row in model.rows] if model.judged else [],
            }
            for model in decided.models
        ],
    }
