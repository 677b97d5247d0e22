"""Plain output: messages on standard error, results on standard output."""

import json
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import typer

from core.errors import Refused

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Accept downloads and their licence without asking.")]
ComparisonId = Annotated[str, typer.Argument(metavar="ID", help="A comparison's id.")]

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names come from users' files, and must not be able to send commands to the terminal."""
    return CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_line(text: str = "", style: str = "") -> None:
    from rich.console import Console
    from rich.text import Text

    Console().print(Text(printable(text), style), soft_wrap=True)


def print_table(rows: Sequence[Mapping[str, str]], dim: Collection[int] = ()) -> None:
    """Print rows under their keys, or nothing if there are none. `dim` lists the indices of rows to grey out."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    if rows:
        columns = (Column(name, overflow="fold", no_wrap=name == "Id") for name in rows[0])
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, row in enumerate(rows):
            table.add_row(*(Text(printable(text)) for text in row.values()), style="dim" if index in dim else None)
        console = Console()
        # Into a pipe, each row stays on one line.
        (console if console.is_terminal else Console(width=10_000)).print(table)


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def agree(question: str, yes: bool) -> None:
    """Return only if the user agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise Refused(f"{question} Add --yes to agree.")
    if not typer.confirm(question, err=True):
        raise Refused("Nothing was changed.")
