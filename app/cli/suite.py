"""The command that decides whether several models can move to a new release."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.opening import open_home
from app.cli.terminal import Json, print_json, print_line, say
from core.errors import Refused

if TYPE_CHECKING:
    from core.home import Home
    from core.suites.decide import SuiteDecision
    from core.suites.records import Suite

REPORT_SUFFIXES = {"--junit": (".xml",), "--markdown": (".md", ".markdown", ".txt"), "--html": (".html", ".htm")}


def suite(
    file: Annotated[Path, typer.Argument(help="A TOML file that names a baseline, a candidate and the models.")],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML, with a test per model.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary for a pull request.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained report.")] = None,
    as_json: Json = False,
) -> None:
    """Decide whether several models can move from one release to another.

    Exits 0 for go, 1 for no-go, 3 for unknown, and 2 if the file is refused.
    """
    from core.exports import suite_reports as reports
    from core.suites.decide import decide, suite_json
    from core.suites.file import read_plan
    from core.suites.start import start

    plan = read_plan(file)
    for option, path in ("--junit", junit), ("--markdown", markdown), ("--html", html):
        if path:
            _check_target(option, path)
    home = open_home()
    started = start(home, plan)
    _follow(home, started)
    decided = decide(home, started)
    if as_json:
        print_json(suite_json(decided))
    else:
        _print(home, decided)
    for path, write in (junit, reports.junit_xml), (markdown, reports.markdown_summary), (html, reports.html_report):
        if path:
            path.write_text(write(home, decided), encoding="utf-8")
    raise typer.Exit(decided.exit_code)


def _check_target(option: str, path: Path) -> None:
    """A report replaces the last run's, but never a file of another kind, such as a model."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise Refused(f"{option} cannot write {path}. Name a file in a folder that exists and that you can write to.")
    suffixes = REPORT_SUFFIXES[option]
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in ("", *suffixes):
        raise Refused(f"{option} would replace {path}, which is no report. Choose a name that ends in {suffixes[0]}.")


def _follow(home: "Home", started: "Suite") -> None:
    """Wait for every model, and say when each has finished. Lines suit the log of a CI job."""
    from app.cli.results import interruptible
    from core.jobs.client import wait_until
    from core.suites.start import cancel, comparisons_of

    waiting = {member.comparison_id: member.name for member in started.members}

    def unfinished() -> int:
        now = comparisons_of(home, started)
        for id_ in [id_ for id_ in waiting if id_ not in now or now[id_].finished]:
            name = waiting.pop(id_)
            say(f"Finished {len(started.members) - len(waiting)} of {len(started.members)}: {name}")
        return len(waiting)

    try:
        with interruptible():
            wait_until(home, unfinished, lambda count: not count)
    except KeyboardInterrupt:
        say("Cancelling the cells that have not finished. The next run reuses the others.")
        cancel(home, started)


def _print(home: "Home", decided: "SuiteDecision") -> None:
    from app.cli.results import STYLES
    from core.exports.suite_reports import table_of

    suite = decided.suite
    print_line(decided.summary + "\n", "bold")
    for model, entry in zip(decided.models, table_of(home, decided).models, strict=True):
        print_line(f"{entry.decision:<9}  {entry.name}", STYLES[entry.tone])
        print_line(f"{'':11}{model.reason}")
        print_line(f"{'':11}{entry.inputs} · trtdiff show {model.member.comparison_id}", "dim")
    print_line(f"\nSuite {suite.id}. Run trtdiff to open it in the browser.", "dim")
