"""An investigation on the terminal: consent to downloads, each trial as it ends, then the finding."""

import sys
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from app.cli.results import interruptible
from app.cli.terminal import print_json, print_line, print_table, printable, say
from core.figures.grid import SIGNS
from core.home import Home
from core.investigations import lifecycle
from core.investigations.lifecycle import Investigation
from core.investigations.records import Finding, Plan
from core.investigations.releases import terms_of
from core.investigations.saving import save_model
from core.jobs.inventory import missing_runners
from core.wording import counted


def may_download(home: Home, plan: Plan, yes: bool) -> bool:
    """Without agreement a bisection still runs, on the releases that are installed."""
    terms = terms_of(home, plan)
    if terms and yes:
        say(terms)
    elif missing_runners(home, plan.releases):
        if sys.stdin.isatty():
            return typer.confirm(f"{terms} Download them as needed?", err=True)
        say(f"Releases that are not installed are skipped; --yes agrees to download them. {terms}")
    return bool(terms) and yes


def follow(home: Home, investigation_id: str) -> Investigation:
    """Wait for an investigation. Ctrl-C cancels it, and its finished builds are kept for reuse."""
    console, printed = Console(stderr=True, highlight=False), 0

    def show(now: Investigation) -> None:
        nonlocal printed
        progress = now.progress
        if console.is_terminal:
            for step in progress.steps[printed:]:
                console.print(Text(printable(f"{SIGNS[step.verdict]} {step.label}: {step.verdict}"), style="dim"))
        printed = max(printed, len(progress.steps))
        status.update(Text(printable(f"{progress.builds} of at most {now.plan.budget} builds · {progress.phase}")))

    with console.status("Starting") as status:
        try:
            with interruptible():
                return lifecycle.wait(home, investigation_id, show)
        except KeyboardInterrupt:
            say("Cancelling the investigation.")
            lifecycle.cancel(home, investigation_id)
            return lifecycle.wait(home, investigation_id)


def report(home: Home, investigation: Investigation, output: Path | None, as_json: bool) -> None:
    finding = investigation.finding
    assert finding
    saved = save_model(home, finding, output) if output else []
    if as_json:
        print_json(investigation.as_json() | {"files": list(map(str, saved))})
    else:
        _print(finding, investigation.plan)
    if saved:
        say(f"Saved {', '.join(map(str, saved))}.")
    elif output:
        say(f"There is no new model, so {output} was not written.")
    elif finding.model and not as_json:
        say("Add -o MODEL to save the model.")


def _print(finding: Finding, plan: Plan) -> None:
    print_line(finding.summary + "\n", "bold")
    if finding.table:
        columns = [name for name in finding.table[0] if any(row[name] for row in finding.table)]
        print_table([{name: row[name] for name in columns} for row in finding.table])
        print()
    for detail in finding.details:
        print_line(detail)
    searched = f"took {counted(finding.builds, 'build')}" if finding.builds else "needed no build of its own"
    aside = " Reused results and builds that only confirm a result are not counted." * bool(finding.steps)
    spent = f"The search for comparison {plan.comparison_id} {searched}.{aside}"
    print_line(spent, "dim")
