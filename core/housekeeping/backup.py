"""A home in one tar file: a manifest, the settings, each table as JSON lines, and the files that results name."""

import json
import os
import tarfile
import tempfile
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from core.errors import Refused
from core.home import Home
from core.housekeeping.damage import describe_losses
from core.store.database import revisions
from core.store.files import Damaged
from core.store.references import RESULT_TABLES, ROWS_AT_ONCE, hashes_in
from core.store.tables import cells, comparisons
from runners.records import Record

MANIFEST, SETTINGS = "manifest.json", "settings.toml"
CHECKSUM, CELL_COUNT = "_crc32", "_cells"
"""What a row holds beside its columns, from revision 0002 on."""


class Manifest(Record):
    format: Literal["trtdiff-backup"]
    revision: str
    """The revision of the database's schema."""
    made_at: float
    rows: dict[str, int]
    files: int
    """This includes those that turned out to be damaged, and were left out."""


@dataclass(frozen=True)
class Copied:
    """What a backup or a restore has done."""

    comparisons: int
    files: int
    losses: list[str]
    """One sentence for each thing that it had to leave out."""

    @property
    def contents(self) -> str:
        return f"Comparisons and trials: {self.comparisons:,}. Files: {self.files:,}."


def checksum_of(row: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(row).encode())


def back_up(home: Home, target: Path) -> Copied:
    """Write the results as they are at one moment, while jobs keep running. Engines and runners are left out.

    Each file is checked as it is written. Nothing is written to the home's disk, which may be full.
    """
    if home.migration_note:
        raise Refused(f"A backup made now would be incomplete. {home.migration_note}")
    if target.exists():
        raise Refused(f"{target} exists, and a backup never replaces a file. Choose another name.")
    if not target.parent.is_dir():
        raise Refused(f"There is no folder {target.parent} to write the backup in.")
    with (
        home.database.files_lock(wait=True),
        tempfile.TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as folder,
    ):
        partial = Path(folder, "backup.tar")
        partial.touch(mode=0o600)
        # In this format each member has a single header, so a reader can skip one that is damaged.
        with tarfile.open(partial, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
            copied = _write(home, archive, Path(folder))
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    return copied


def _write(home: Home, archive: tarfile.TarFile, scratch: Path) -> Copied:
    store = home.files
    with home.database.snapshot() as connection:
        rows, named = _dump_tables(connection, scratch)
        files = named & (store.listing() | store.local_listing()).keys()
        missing = describe_losses(connection, files, ())
    manifest = Manifest(
        format="trtdiff-backup", revision=revisions()[-1], made_at=time.time(), rows=rows, files=len(files)
    )
    (scratch / MANIFEST).write_text(manifest.model_dump_json(indent=2))
    archive.add(scratch / MANIFEST, MANIFEST)
    if home.settings_file.exists():
        archive.add(home.settings_file, SETTINGS)
    for name in rows:
        archive.add(scratch / f"{name}.jsonl", f"{name}.jsonl")
    damaged = set()
    for sha in sorted(files):
        try:
            archive.add(store.verified(sha, scratch), f"files/{sha}")
        except Damaged:
            damaged.add(sha)
    if not damaged:
        return Copied(rows[comparisons.name], len(files), missing)
    with home.database.snapshot() as connection:
        whole = (store.listing() | store.local_listing()).keys() - damaged
        return Copied(rows[comparisons.name], len(files - damaged), describe_losses(connection, whole, damaged))


def _dump_tables(connection: sa.Connection, folder: Path) -> tuple[dict[str, int], set[str]]:
    counts, named = {table.name: 0 for table in RESULT_TABLES}, set[str]()
    cell_count = sa.select(sa.func.count()).where(cells.c.comparison_id == comparisons.c.id).label(CELL_COUNT)
    for table in RESULT_TABLES:
        query = table.select().add_columns(cell_count) if table is comparisons else table.select()
        with (folder / f"{table.name}.jsonl").open("w") as file:
            for row in connection.execute(query.execution_options(yield_per=ROWS_AT_ONCE)).mappings():
                print(json.dumps({**row, CHECKSUM: checksum_of(dict(row))}), file=file)
                counts[table.name] += 1
                named |= hashes_in(row.values())
    return counts, named
