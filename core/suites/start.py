"""Starts a suite. Every model is checked before the first job is queued."""

import time

from core.comparisons import changes
from core.comparisons import storage as comparisons
from core.comparisons.create import Draft, draft
from core.comparisons.matrix import runners_named
from core.comparisons.request import Request
from core.errors import NotFound, Refused
from core.home import Home, leaves_no_orphans
from core.jobs.client import ensure_job_process
from core.jobs.queue import new_id
from core.records import Comparison, checked
from core.suites import storage
from core.suites.file import Entry, Plan, in_model
from core.suites.records import Member, Suite
from runners.catalog import published


def usual_id(side: str) -> str:
    """Return trt-10.14 for trt-10.14.1 and trt-10.14-cu13."""
    known = published().get(side)
    return known.runner.id if known else side


@leaves_no_orphans
def start(home: Home, plan: Plan, *, install: bool = False) -> Suite:
    """Make a new comparison for each model. As always, a cell whose result is stored is not built again."""
    if usual_id(plan.baseline) == usual_id(plan.candidate):
        raise Refused(f"The baseline and the candidate are both {plan.baseline}. Name the release to move to.")
    labels = {label for entry in plan.entries for label in (*entry.result, *entry.result_log)}
    runners_named(home, [side for side in (plan.baseline, plan.candidate) if side not in labels])

    # Reading models and pictures takes long, so a missing file of the last model is found before that.
    requests, drafts = [], []
    for number, entry in enumerate(plan.entries, 1):
        with in_model(number, entry.name or entry.model):
            requests.append(_request(home, plan, entry).replace(install=install))
    for number, (entry, request) in enumerate(zip(plan.entries, requests, strict=True), 1):
        with in_model(number, entry.name or entry.model):
            drafts.append(_draft(home, entry, request))

    names = [one.comparison.name for one in drafts]
    members = (
        Member(
            name=name if names.count(name) == 1 else f"{name} (model {number})",
            comparison_id=one.comparison.id,
            budgets=entry.budgets,
        )
        for number, (name, entry, one) in enumerate(zip(names, plan.entries, drafts, strict=True), 1)
    )
    sides = {"baseline": plan.baseline, "candidate": plan.candidate}
    suite = Suite(id=new_id(), name=plan.name, created_at=time.time(), members=tuple(members), **sides)
    with home.database.writing() as connection:
        for one in drafts:
            one.submit(connection)
        storage.write(connection, suite)
    ensure_job_process(home)
    return suite


def _request(home: Home, plan: Plan, entry: Entry) -> Request:
    fields = entry.request_fields(plan.folder)
    if entry.like and not fields["model"]:
        earlier = comparisons.load(home, entry.like)
        if earlier.model is None:
            raise Refused(f"{earlier.name} is a script, and a suite compares models.")
        fields["model"] = earlier.model
        fields["reference_model"] = fields["reference_model"] or earlier.reference_model
        fields["gpus"] = entry.gpu or tuple(dict.fromkeys(cell.gpu for cell in earlier.matrix if cell.gpu))
        fields["timeout_s"] = entry.timeout or earlier.options.timeout_s
    elif not fields["model"]:
        raise Refused('It names no model. Add a line such as model = "detector.onnx".')
    sides = [plan.baseline, plan.candidate]
    if others := [label for label in (*entry.result, *entry.result_log) if label not in sides]:
        raise Refused(
            f"The result {others[0][:80] or 'without a label'} would not count, since it is neither the baseline nor "
            f"the candidate. Label it {plan.baseline} or {plan.candidate}."
        )
    runners = [side for side in sides if side not in (*entry.result, *entry.result_log)]
    return checked(Request, **fields, runners=runners)


def _draft(home: Home, entry: Entry, request: Request) -> Draft:
    made = draft(home, request)
    for cell in made.comparison.matrix:
        named, logged = published().get(cell.runner.id), cell.runner.release[:2]
        if cell.role == "imported" and named and logged and logged != named.runner.release[:2]:
            raise Refused(
                f"The log of {cell.runner.id} is from release {cell.runner.version}. "
                f"Give a result that was made with {named.runner.label}."
            )
    if entry.max_map_drop is not None and not made.comparison.annotations:
        raise Refused("max_map_drop needs annotations.")
    if entry.max_lost is not None and not made.comparison.inputs.recipe:
        raise Refused("max_lost counts detections, and this model takes no picture.")
    return made


def comparisons_of(home: Home, suite: Suite) -> dict[str, Comparison]:
    """Return the suite's comparisons by id, without those that have been deleted."""
    found = {}
    for member in suite.members:
        try:
            found[member.comparison_id] = comparisons.load(home, member.comparison_id)
        except NotFound:
            continue
    return found


def cancel(home: Home, suite: Suite) -> None:
    for comparison_id in comparisons_of(home, suite):
        changes.cancel(home, comparison_id)
