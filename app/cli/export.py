"""trtdiff export and trtdiff import."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.compare import Reference, Threshold
from app.cli.opening import open_comparison, open_home
from app.cli.terminal import ComparisonId, Json, agree, say
from core.errors import Refused

if TYPE_CHECKING:
    from core.exports.issue_choices import IssueChoices
    from core.home import Home
    from core.records import Comparison

STANDARD_OUTPUT = ("-", "/dev/stdout")
"""Writing to /dev/stdout by name would replace the file that the shell redirected it to."""


def export(
    comparison_id: ComparisonId,
    format: Annotated[
        Literal["html", "bundle", "issue", "csv"],
        typer.Option(help="A report, a zip with a reproducer, Markdown for NVIDIA's tracker, or a table."),
    ] = "bundle",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="- is standard output.  [default: the comparison's name]"),
    ] = None,
    without_model: Annotated[
        bool, typer.Option("--without-model", help="Leave out the model, the pictures and the input tensors.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replace a file that is no export without asking.")] = False,
    cell: Annotated[
        str | None,
        typer.Option("--cell", metavar="CELL", help="The cell to report, by number or runner.  [default: the worst]"),
    ] = None,
    reference: Reference = None,
    threshold: Threshold = None,
    fill: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=TEXT", help="Add to the issue text what was not recorded, such as gpu='RTX 5090'."),
    ] = None,
) -> None:
    """Write a comparison to a file that others can open."""
    from core.comparisons.matrix import cell_number
    from core.comparisons.request import with_view
    from core.exports import export as exporting
    from core.exports.outgoing import outgoing
    from core.exports.replacing import would_destroy

    home, comparison = open_comparison(comparison_id)
    comparison = with_view(
        comparison, threshold=threshold, reference=cell_number(comparison, reference) if reference else None
    )
    choices = _choices(home, comparison, cell, fill)
    output = (output or Path(exporting.file_name(comparison, format))).expanduser()
    whole = not without_model
    write = partial(exporting.export, home, comparison, format, with_model=whole, with_pictures=whole, choices=choices)
    if str(output) in STANDARD_OUTPUT:
        with home.scratch() as scratch:
            write(scratch / "export")
            with (scratch / "export").open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
    else:
        if replace := would_destroy(output):
            agree(f"{output} exists, and is not an export of trtdiff. Replace it?", yes)
        write(output, replace=replace)
        say(f"Wrote {output}")
    for line in outgoing(home, comparison, format, with_model=whole, with_pictures=whole).lines():
        say(line)
    if format in ("issue", "bundle"):
        _name_the_gaps(home, comparison, choices)


def _choices(home: "Home", comparison: "Comparison", cell: str | None, fill: list[str] | None) -> "IssueChoices":
    from app.cli.options import pairs
    from core.comparisons.matrix import cell_number
    from core.exports.issue_choices import FILLABLE, IssueChoices
    from core.verdicts.judge import judge
    from core.verdicts.severity import worst_first

    filled = {name.strip().lower(): value for name, value in pairs(fill, "--fill", "FIELD=TEXT")}
    if unknown := filled.keys() - FILLABLE.keys():
        raise Refused(f"--fill has no field {min(unknown)}. The fields are: {', '.join(FILLABLE)}.")
    if cell is None:
        return IssueChoices.model_validate(filled)
    # A runner's name stands for its worst cell.
    named = [bad.number for bad in worst_first(judge(home, comparison)) if bad.runner.id == cell]
    return IssueChoices(cell=named[0] if named else cell_number(comparison, cell), **filled)


def _name_the_gaps(home: "Home", comparison: "Comparison", choices: "IssueChoices") -> None:
    from core.exports.export import contents_of
    from core.exports.issue import Issue
    from core.exports.issue_environment import not_recorded

    issue = Issue(contents_of(home, comparison, with_model=False, with_pictures=False, choices=choices))
    if issue.contents.worst is None:
        return
    say(f"The issue text is about cell {issue.subject.number}: {issue.title()}")
    if issue.warning:
        say(issue.warning)
    if missing := [name for name in not_recorded(issue.subject) if not getattr(choices, name)]:
        say(f"It lacks what was not recorded: {', '.join(missing)}. Add those with --fill {missing[0]}=TEXT.")


def import_(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A zip from trtdiff export.")], as_json: Json = False
) -> None:
    """Open a bundle as a comparison. Nothing in it is run."""
    from app.cli.results import report
    from core.exports.importing import import_bundle

    home = open_home()
    report(home, import_bundle(home, bundle.expanduser()), as_json)
