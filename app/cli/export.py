"""trtdiff export and trtdiff import."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.opening import open_comparison, open_home
from app.cli.terminal import ComparisonId, Json, agree, say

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
) -> None:
    """Write a comparison to a file that others can open."""
    from core.exports import export as exporting
    from core.exports.redact import model_warnings
    from core.exports.replacing import would_destroy

    home, comparison = open_comparison(comparison_id)
    output = (output or Path(exporting.file_name(comparison, format))).expanduser()
    whole = not without_model
    write = partial(exporting.export, home, comparison, format, with_model=whole, with_pictures=whole)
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
    if not comparison.finished:
        say("Some cells have not finished. The export shows them as cancelled.")
    for warning in model_warnings(comparison) if format == "bundle" and whole else ():
        say(warning)


def import_(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A zip from trtdiff export.")], as_json: Json = False
) -> None:
    """Open a bundle as a comparison. Nothing in it is run."""
    from app.cli.results import report
    from core.exports.importing import import_bundle

    home = open_home()
    report(home, import_bundle(home, bundle.expanduser()), as_json)
