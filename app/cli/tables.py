"""Rows of plain text on the terminal."""

from collections.abc import Collection, Mapping, Sequence

from app.cli.terminal import printable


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
