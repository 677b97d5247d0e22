"""Commands that manage stored data."""

import time
from pathlib import Path
from typing import Annotated

import typer

from app.cli.opening import open_home
from app.cli.terminal import ComparisonId, Json, agree, print_json, print_table, say


def history(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORD...]", help="Parts of a name, or an id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List or search comparisons, newest first."""
    from core.comparisons import storage

    home = open_home()
    found = [storage.load(home, id_) for id_ in storage.recent(home, search=" ".join(words or ()), limit=limit)]
    if home.migration_note:
        say(home.migration_note)
    if as_json:
        facts = {"id", "name", "created_at"}
        print_json({"comparisons": [one.model_dump(include=facts) | {"finished": one.finished} for one in found]})
        return
    print_table(
        [
            {
                "Id": one.id,
                "Started": time.strftime("%Y-%m-%d %H:%M", time.localtime(one.created_at)),
                "Name": one.name,
                "Cells": f"{len(one.matrix)}{'' if one.finished else ', unfinished'}",
            }
            for one in found
        ]
    )
    if not found:
        say("No comparison matches." if words else "There are no comparisons yet.")


def rename(comparison_id: ComparisonId, name: Annotated[str, typer.Argument(help="The new name.")]) -> None:
    """Rename a comparison."""
    from core.comparisons import changes

    changes.rename(open_home(), comparison_id, name)


def delete(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The ids of comparisons or suites.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete comparisons permanently, with their share links, investigations and files.

    Deleting a suite keeps its comparisons.
    """
    from core.comparisons import storage
    from core.housekeeping.deletion import delete_comparisons
    from core.housekeeping.usage import bytes_text
    from core.suites import storage as suites

    home = open_home()
    found = {id_: suite for id_ in ids if (suite := suites.find(home, id_))}
    ids = [id_ for id_ in ids if id_ not in found]
    names = ", ".join(storage.load(home, comparison_id).name for comparison_id in ids)
    asked = [f"the suite {suite.name}" for suite in found.values()]
    asked += [f"{names} permanently, with share links and investigations"] if ids else []
    agree(f"Delete {' and '.join(asked)}?", yes)
    for suite in found.values():
        suites.delete(home, suite.id)
        say(f"Deleted the suite {suite.name}. Its comparisons stay in the history.")
    if ids:
        say(f"Deleted {names}, which freed {bytes_text(delete_comparisons(home, ids))}.")


def disk(
    tidy: Annotated[bool, typer.Option("--tidy", help="First remove stale files and apply the quota.")] = False,
    as_json: Json = False,
) -> None:
    """Show how much is stored."""
    from core.housekeeping.tidy import tidy as remove_stale
    from core.housekeeping.usage import bytes_text, enforce_quota, measure

    home = open_home()
    if tidy:
        say(f"Freed {bytes_text(remove_stale(home) + enforce_quota(home))}.")
    usage = measure(home)
    if as_json:
        print_json(usage.model_dump() | {"total_bytes": usage.total_bytes})
    else:
        print_table([{"Stored": what, "Amount": amount} for what, amount in usage.lines().items()])
    if usage.warning:
        say(usage.warning)


def backup(file: Annotated[Path, typer.Argument(help="The tar file to write.")]) -> None:
    """Save every comparison, share link and the settings. Jobs can keep running.

    Exits 1 if damaged files had to be left out.
    """
    from core.housekeeping.backup import back_up
    from core.housekeeping.usage import bytes_text

    copied = back_up(open_home(), file)
    say(f"Wrote {file} ({bytes_text(file.stat().st_size)}). {copied.contents}")
    _list_losses("The backup has everything but the following. trtdiff doctor says how to repair it.", copied.losses)


def _list_losses(heading: str, losses: list[str]) -> None:
    if losses:
        say("\n  ".join([heading, *losses]))
        raise typer.Exit(1)


def restore(file: Annotated[Path, typer.Argument(help="A file from trtdiff backup.")]) -> None:
    """Fill an empty home from a backup. Exits 1 if some of it is damaged, and only the rest was restored."""
    from core.housekeeping.restore import ASIDE
    from core.housekeeping.restore import restore as fill

    home = open_home()
    copied = fill(home, file)
    say(f"Restored into {home.path}. {copied.contents}")
    if (home.path / ASIDE).exists():
        say(f"The backup's settings were not applied. They are in {home.path / ASIDE}.")
    _list_losses("Everything was restored but the following.", copied.losses)


def migrate() -> None:
    """Copy this home's data to the database_url and files_url that its settings now name."""
    from core.housekeeping.relocation import relocate

    rows, files = relocate(open_home())
    say(f"Rows copied: {rows:,}. Files copied: {files:,}.")
