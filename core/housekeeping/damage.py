"""Finds the stored files that are missing or damaged, and says whose they are."""

from collections.abc import Collection, Iterator

import sqlalchemy as sa

from core.cells.named_files import files_in
from core.comparisons import storage
from core.errors import Refused
from core.home import Home
from core.records import Comparison
from core.store.files import Damaged
from core.store.references import named_anywhere, stop_reusing
from core.store.tables import comparisons
from core.wording import counted
from runners.doctor import Check
from runners.records import Record

NAME = "Stored files"
REPAIR = (
    "To repair a model, a picture or an imported result, give the same file to trtdiff again. To repair a cell's "
    "outputs, run trtdiff extend ID --retry. A log or any other file comes back only from a backup: copy its "
    "files/HASH to files/XX/HASH in the store, where XX is the first two characters of HASH."
)


def all_comparisons(connection: sa.Connection) -> Iterator[Comparison]:
    for comparison_id in connection.scalars(sa.select(comparisons.c.id)).all():
        yield storage.read(connection, comparison_id)


def describe_losses(connection: sa.Connection, whole: Collection[str], damaged: Collection[str]) -> list[str]:
    """Return a sentence for each damaged file, and for each other file that a comparison needs and that is gone."""
    uses: dict[str, list[str]] = {sha: [] for sha in damaged}
    for comparison in all_comparisons(connection):
        if not (lost := {sha for sha in files_in(comparison) if sha not in whole}):
            continue
        parts: list[tuple[str, Record | None]] = [
            ("the model", comparison.model),
            ("the script", comparison.script),
            ("an input", comparison.inputs),
            ("the annotations", comparison.annotations),
            *((f"the outputs of {cell.runner.id}", batch) for cell in comparison.cells for batch in cell.batches),
            *(
                (f"the result of {cell.runner.id} (a log or another file, not its outputs)", cell)
                for cell in comparison.cells
            ),
            *(("a control", control) for control in comparison.controls),
            *(("a conclusion", conclusion) for conclusion in comparison.conclusions),
            ("a part", comparison),
        ]
        for what, part in parts:
            for sha in lost & files_in(part) if part else ():
                lost.remove(sha)
                uses.setdefault(sha, []).append(f"{what} in comparison {comparison.id}")
    return [
        f"{sha} is {'damaged' if sha in damaged else 'missing'}: {', '.join(where) or 'a file of a link or a cache'}."
        for sha, where in sorted(uses.items())
    ]


def check_store(home: Home) -> list[Check]:
    """Read every file that is in use. What is damaged is no longer reused, so that the next job makes it again."""
    try:
        return _check_files(home)
    except (Refused, OSError) as error:
        return [Check(name=NAME, status="fail", detail=str(error))]


def _check_files(home: Home) -> list[Check]:
    files, whole, damaged = home.files, set[str](), set[str]()
    with home.database.files_lock(wait=True), home.scratch() as scratch:
        with home.database.snapshot() as connection:
            named = named_anywhere(connection)
            named &= (files.listing() | files.local_listing()).keys() | {
                sha for comparison in all_comparisons(connection) for sha in files_in(comparison)
            }
        for sha in named:
            try:
                files.check(sha, scratch)
                whole.add(sha)
            except Damaged as damage:
                stop_reusing(home.database, sha)
                if damage.state == "damaged":
                    damaged.add(sha)
        with home.database.snapshot() as connection:
            # Jobs may have stored more files in the meantime.
            whole |= (files.listing() | files.local_listing()).keys() - damaged
            losses = describe_losses(connection, whole, damaged)
    if not losses:
        return [
            Check(name=NAME, status="ok", detail=f"{counted(len(whole & named), 'file')} checked, and none is damaged.")
        ]
    return [Check(name=NAME, status="fail", detail=loss, fix=REPAIR if loss == losses[-1] else None) for loss in losses]
