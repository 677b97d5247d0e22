"""A suite's decision as one table, and that table as HTML, Markdown and JUnit XML."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from core.engines.speed import spread
from core.exports import markdown
from core.exports.commands import one_line
from core.exports.scrubbing import scrubber_for
from core.figures.grid import Tone, entry_of, subtitle
from core.figures.html import ENVIRONMENT
from core.home import Home
from core.investigation_kinds import KINDS
from core.records import Cell
from core.suites.decide import ModelDecision, SuiteDecision
from core.suites.records import Decision
from core.verdicts.records import Judged

TEMPLATE = Path(__file__).with_name("templates") / "suite_report.html"
SIGNS: dict[Decision, str] = {"go": "✓", "no-go": "✗", "unknown": "?"}
TONES: dict[Decision, Tone] = {"go": "good", "no-go": "bad", "unknown": "undecided"}
JUNIT_TAGS: dict[Decision, str] = {"go": "system-out", "no-go": "failure", "unknown": "error"}
"""CI systems count a skipped test as passed, so an unknown is an error."""


class SideEntry(NamedTuple):
    verdict: str
    figures: str
    tone: Tone


class Line(NamedTuple):
    flags: str
    sides: list[SideEntry | None]


class ModelEntry(NamedTuple):
    name: str
    comparison_id: str | None
    inputs: str
    budgets: str
    decision: str
    tone: Tone
    reason: str
    conclusions: list[str]
    lines: list[Line]


class SuiteTable(NamedTuple):
    summary: str
    baseline: str
    candidate: str
    models: list[ModelEntry]


def table_of(home: Home, decided: SuiteDecision) -> SuiteTable:
    """The table is made to be passed on, so paths, hosts and secrets are taken out, as in every export."""
    suite = decided.suite
    models = [_model(home, model) for model in decided.models]
    return SuiteTable(decided.summary, f"Baseline: {suite.baseline}", f"Candidate: {suite.candidate}", models)


def _model(home: Home, model: ModelDecision) -> ModelEntry:
    judged = model.judged
    scrub: Callable[[str], str] = scrubber_for(home, judged.comparison) if judged else str
    conclusions = reversed(judged.comparison.conclusions) if judged else ()
    return ModelEntry(
        name=model.member.name,
        comparison_id=judged.comparison.id if judged else None,
        inputs=subtitle(judged.comparison) if judged else "",
        budgets=model.member.budgets.text,
        decision=f"{SIGNS[model.decision]} {model.decision}" if model.finished else "… running",
        tone=TONES[model.decision] if model.finished else "pending",
        reason=scrub(model.reason) if model.finished else "",
        conclusions=[scrub(f"{KINDS[found.kind].title}: {found.summary}") for found in conclusions],
        lines=[
            Line(scrub(row.name), [_side(judged, cell) for cell in (row.baseline, row.candidate)]) for row in model.rows
        ],
    )


def _side(judged: Judged | None, cell: Cell | None) -> SideEntry | None:
    if not (judged and cell):
        return None
    entry, speed = entry_of(judged, cell), spread(cell.result.outcome.latencies_ms if cell.result else ())
    figures = " · ".join(filter(None, [entry.detail, f"{speed.median_ms:.3g} ms" if speed else ""]))
    return SideEntry(f"{entry.sign} {entry.word}", figures, entry.tone)


def html_report(home: Home, decided: SuiteDecision) -> str:
    date = time.strftime("%d %b %Y, %H:%M %Z", time.localtime(decided.suite.created_at))
    template = ENVIRONMENT.from_string(TEMPLATE.read_text("utf-8"))
    return template.render(name=decided.suite.name, date=date, table=table_of(home, decided), linked=False)


def markdown_summary(home: Home, decided: SuiteDecision) -> str:
    table = table_of(home, decided)
    rows = (
        [markdown.code(model.name), f"**{model.decision}**", markdown.prose(model.reason)] for model in table.models
    )
    details = (
        [
            markdown.code(model.name),
            markdown.code(line.flags),
            *(markdown.prose(" · ".join(filter(None, side[:2]))) if side else "" for side in line.sides),
        ]
        for model in table.models
        for line in model.lines
    )
    parts = [
        f"### {markdown.prose(table.summary)}",
        markdown.table(["Model", "Decision", "Why"], rows),
        "<details><summary>Each release beside the reference</summary>",
        markdown.table(["Model", "Flags", *map(markdown.prose, (table.baseline, table.candidate))], details),
        "</details>\n",
    ]
    return "\n\n".join(parts)


def junit_xml(home: Home, decided: SuiteDecision) -> str:
    """One test case for each model."""
    name, decisions = one_line(decided.suite.name), [model.decision for model in decided.models]
    counts = {"tests": len(decisions), "failures": decisions.count("no-go"), "errors": decisions.count("unknown")}
    attributes = {"name": name, **{key: str(count) for key, count in counts.items()}}
    root = ElementTree.Element("testsuites", attributes)
    tests = ElementTree.SubElement(root, "testsuite", attributes, skipped="0")
    for model, entry in zip(decided.models, table_of(home, decided).models, strict=True):
        case = ElementTree.SubElement(tests, "testcase", classname=name, name=one_line(entry.name))
        reason = one_line(entry.reason)
        about = {} if model.decision == "go" else {"type": model.decision, "message": reason}
        outcome = ElementTree.SubElement(case, JUNIT_TAGS[model.decision], about)
        outcome.text = f"{reason}\nFor the details: trtdiff show {model.member.comparison_id}"
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
