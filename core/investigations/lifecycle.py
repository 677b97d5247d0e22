"""Plans, starts, watches and cancels investigations. Pages and commands call only this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from core.cells.model_files import has_files
from core.comparisons import storage
from core.comparisons.matrix import runners_named
from core.errors import Refused
from core.flags.parse import parse_flags
from core.home import Home
from core.investigation_kinds import KINDS, Kind
from core.investigations.records import MAX_BUDGET, Finding, Plan, SearchProgress
from core.investigations.releases import releases_for
from core.investigations.script_routes import route_option
from core.jobs import queue
from core.jobs.client import ensure_job_process, submit_once, wait_until
from core.jobs.queue import JobRow
from core.jobs.slots import background_slot
from core.records import Cell
from core.store.tables import jobs
from core.verdicts.records import Judged
from core.verdicts.severity import worst_first


@dataclass(frozen=True)
class Investigation:
    id: str
    plan: Plan
    progress: SearchProgress
    finding: Finding | None
    """None until it has ended."""
    cancelled: bool

    @classmethod
    def of(cls, row: JobRow) -> "Investigation":
        progress = SearchProgress.model_validate_json(row.progress or '{"phase": "Starting"}')
        finding = None
        if row.state == "done":
            finding = Finding.model_validate_json(row.result) if row.result else Finding()
            if not finding.summary:
                why = f"The investigation could not continue. {finding.trouble}" if finding.trouble else "Cancelled."
                finding = finding.replace(summary=why, builds=progress.builds, steps=progress.steps)
        return cls(row.id, Plan.model_validate_json(row.spec), progress, finding, row.cancelled)

    def as_json(self) -> dict[str, Any]:
        finding, plan = self.finding, self.plan
        assert finding
        fields = {*KINDS[plan.kind].answer_fields, "answered", "details", "table"}
        return {
            "id": plan.comparison_id,
            "summary": finding.summary,
            "cells": [
                step.cell | {"trial": step.label, "evidence": step.evidence, "comparison": step.comparison_id}
                for step in finding.steps
            ],
            "builds": finding.builds,
            **finding.model_dump(mode="json", include=fields),
            "investigation": self.id,
            "kind": plan.kind,
            "budget": plan.budget,
        }


def pick_cell(home: Home, judged: Judged, kind: Kind, runner_ids: Sequence[str], flags: str | None) -> Cell:
    """Return the worst cell with these flags, on one of these runners."""
    comparison, runners = judged.comparison, runners_named(home, runner_ids)
    if len(runners) > 1 and kind != "bisect":
        raise Refused(f"{kind} works on one cell. Give --runner once.")
    bad = sorted(worst_first(judged), key=lambda cell: cell.role == "imported")
    if not bad:
        raise Refused(f"Comparison {comparison.id} has no bad cell to investigate. {judged.summary}")
    parse = str.split if comparison.script else parse_flags
    in_row = [cell for cell in bad if flags is None or parse(cell.flags) == parse(flags)]
    chosen = [cell for cell in in_row if not runners or cell.runner.id in {runner.id for runner in runners}]
    if kind == "bisect" and not chosen:
        chosen = sorted(in_row, key=lambda cell: cell.runner.product != runners[0].product)
    if not chosen:
        known = "; ".join(f"{cell.runner.id} {cell.flags}".strip() for cell in bad)
        raise Refused(f"No bad cell of {comparison.id} has this runner and these flags. The bad cells are: {known}.")
    return chosen[0]


def plan_for(
    home: Home, judged: Judged, kind: Kind, cell: Cell, *, releases: Sequence[str] = (), budget: int | None = None
) -> Plan:
    """Check that this cell can be investigated. Raises Refused."""
    comparison = judged.comparison
    if cell not in judged.bad_cells:
        raise Refused(f"{cell.runner.label} is {judged.of(cell).verdict} here, so there is nothing to investigate.")
    if cell.role == "imported":
        raise Refused(
            f"{cell.runner.label} was made elsewhere, so it cannot be built here. "
            f"Reproduce it first: trtdiff extend {comparison.id} --runner ID"
        )
    if comparison.script and kind not in ("bisect", "workaround"):
        raise Refused(
            f"{kind} needs an ONNX model, and {comparison.name} is a script. "
            "A script can only be bisected, or searched for a build route with workaround."
        )
    if comparison.script and not cell.job_id:
        raise Refused("This script came in a bundle, so it is never run. Read it, then run it with trtdiff script.")
    if not has_files(home, comparison):
        raise Refused(f"Comparison {comparison.id} lacks its model or inputs, so nothing can be built from it.")
    if comparison.script and kind == "workaround" and not route_option(home, comparison.script):
        raise Refused(
            f"For a script, workaround tries build routes, and {comparison.name} has no option for one. "
            "Give it an option --build-route that sets config.build_route."
        )
    if budget is not None and not 1 <= budget <= MAX_BUDGET:
        raise Refused(f"A budget is 1 to {MAX_BUDGET:,} builds, not {budget}.")
    return Plan(
        kind=kind,
        comparison_id=comparison.id,
        cell=cell.number,
        view=comparison.view,
        budget=budget or KINDS[kind].budget,
        releases=releases_for(home, cell.runner, releases) if kind == "bisect" else (),
    )


def start(home: Home, plan: Plan, *, may_run_scripts: bool = False) -> str:
    """Queue an investigation, or return the same one if it is already running. Only commands may run scripts."""
    if storage.load(home, plan.comparison_id).script and not may_run_scripts:
        raise Refused(f"Scripts run only from the command line: trtdiff investigate {plan.kind} {plan.comparison_id}")
    return submit_once(home, "investigation", plan, background_slot(home), plan.comparison_id)


def watch(home: Home, investigation_id: str) -> Investigation:
    """Return an investigation in its current state. If its job process was killed, start another."""
    now = Investigation.of(queue.read_job(home, investigation_id))
    if now.finding is None:
        ensure_job_process(home)
    return now


def latest_of(home: Home, comparison_id: str) -> list[Investigation]:
    """Return a comparison's newest investigation of each kind and cell."""
    rows = queue.select_jobs(home, jobs.c.comparison_id == comparison_id, jobs.c.kind == "investigation")
    return list({(found.plan.kind, found.plan.cell): found for found in map(Investigation.of, rows)}.values())


def wait(
    home: Home, investigation_id: str, on_change: Callable[[Investigation], None] = lambda now: None
) -> Investigation:
    """Block until an investigation has ended. `on_change` is called each time it is found unfinished."""
    return wait_until(home, lambda: watch(home, investigation_id), lambda now: now.finding, on_change)


def cancel(home: Home, investigation_id: str) -> None:
    """Stop an investigation and its running trial. Its finished builds are kept for reuse."""
    with home.database.writing() as connection:
        queue.cancel(connection, [investigation_id])
    ensure_job_process(home)
