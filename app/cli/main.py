"""The trtdiff command."""

import gc
import io
import itertools
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import compare, export, housekeeping, investigate, runners, serve, share, suite, team
from app.cli.terminal import say
from core.errors import Refused

REFUSED = 2

app = typer.Typer(
    help="Build an ONNX model on several TensorRT releases, and see what differs from ONNX Runtime.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: list[list[Callable[..., None]]] = [
    [serve.serve],
    [compare.compare, compare.show, compare.extend, compare.cancel, compare.ranges],
    [suite.suite],
    [runners.doctor],
    [share.share, share.token, export.export, export.import_],
    [investigate.investigate, investigate.script],
    [housekeeping.history, housekeeping.rename, housekeeping.delete, housekeeping.disk],
    [housekeeping.backup, housekeeping.restore, housekeeping.migrate],
    [team.worker],
]
for command in itertools.chain(*COMMANDS):
    app.command(command.__name__.removesuffix("_"))(command)
app.add_typer(runners.group, name="runners")
app.add_typer(team.queue_group, name="queue")
app.add_typer(team.engines_group, name="engines")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trtdiff {version('trtdiff')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")  # Older encodings lack marks such as ✓.
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments.insert(0, "serve")
    try:
        app(arguments, prog_name="trtdiff")
    except Refused as refusal:
        say(f"trtdiff: {refusal}")
        sys.exit(REFUSED)
    except OSError as error:
        say(f"trtdiff: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(REFUSED)
    finally:
        gc.freeze()  # Otherwise Python spends almost half a second looking for garbage as it exits.


if __name__ == "__main__":
    main()
