"""A home in one tar file: a manifest, the settings, the files that results name, and each table as JSON lines."""

import itertools
import json
import os
import shutil
import tarfile
import time
from pathlib import Path
from typing import IO, Literal

import sqlalchemy as sa
from pydantic import ValidationError

from core.errors import Refused
from core.home import Home
from core.housekeeping.references import RESULT_TABLES, ROWS_AT_ONCE, hashes_in
from core.settings import read_settings
from core.store.database import revisions
from core.store.files import HASH
from runners.records import Record

MANIFEST, SETTINGS, ASIDE = "manifest.json", "settings.toml", "settings.restored.toml"
MAX_MANIFEST_BYTES = 1 << 20


class Manifest(Record):
    format: Literal["trtdiff-backup"]
    revision: str
    """The revision of the database's schema."""
    made_at: float
    rows: dict[str, int]
    files: int

    @property
    def contents(self) -> str:
        return f"Comparisons and trials: {self.rows.get('comparisons', 0):,}. Files: {self.files:,}."


def back_up(home: Home, target: Path) -> Manifest:
    """Write the results as they are at one moment, while jobs keep running. Engines and runners are left out."""
    if home.migration_note:
        raise Refused(f"A backup made now would be incomplete. {home.migration_note}")
    if target.exists():
        raise Refused(f"{target} exists, and a backup never replaces a file. Choose another name.")
    if not target.parent.is_dir():
        raise Refused(f"There is no folder {target.parent} to write the backup in.")
    partial = target.with_name(f"{target.name}.partial-{os.getpid()}")
    try:
        with home.database.files_lock(wait=True), home.scratch() as scratch:
            rows, named = _dump_tables(home, scratch)
            files = sorted(named & (home.files.listing() | home.files.local_listing()).keys())
            manifest = Manifest(
                format="trtdiff-backup", revision=revisions()[-1], made_at=time.time(), rows=rows, files=len(files)
            )
            (scratch / MANIFEST).write_text(manifest.model_dump_json(indent=2))
            partial.touch(mode=0o600)
            with tarfile.open(partial, "w", dereference=True) as archive:
                archive.add(scratch / MANIFEST, MANIFEST)
                if home.settings_file.exists():
                    archive.add(home.settings_file, SETTINGS)
                for name in rows:
                    archive.add(scratch / f"{name}.jsonl", f"{name}.jsonl")
                for sha in files:
                    _add_file(home, archive, sha)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return manifest


def _dump_tables(home: Home, folder: Path) -> tuple[dict[str, int], set[str]]:
    counts, named = {table.name: 0 for table in RESULT_TABLES}, set[str]()
    with home.database.snapshot() as connection:
        for table in RESULT_TABLES:
            with (folder / f"{table.name}.jsonl").open("w") as file:
                for row in connection.execute(table.select().execution_options(yield_per=ROWS_AT_ONCE)):
                    print(json.dumps(row._asdict()), file=file)
                    counts[table.name] += 1
                    named |= hashes_in(row)
    return counts, named


def _add_file(home: Home, archive: tarfile.TarFile, sha: str) -> None:
    was_here = home.files.is_local(sha)
    archive.add(home.files.path(sha), f"files/{sha}")
    if not was_here:  # Otherwise a backup would fill this host's cache with the whole store.
        home.files.remove_local(sha)


def restore(home: Home, source: Path) -> Manifest:
    """Fill an empty home. The rows come last and in one transaction, so a damaged backup leaves it empty."""
    with home.database.reading() as connection:
        _check_empty(home, connection)
    try:
        with home.database.files_lock(wait=True), home.scratch() as scratch:
            manifest = _unpack(home, source, scratch)
            with home.database.writing() as connection:
                _check_empty(home, connection)
                for table in RESULT_TABLES:
                    _load_table(connection, table, scratch / f"{table.name}.jsonl", manifest.rows.get(table.name, 0))
            _restore_settings(home, scratch / SETTINGS)
    except ValidationError as error:
        raise Refused(f"{source} is not a trtdiff backup: its {MANIFEST} has another format.") from error
    except (tarfile.TarError, EOFError, ValueError, TypeError, sa.exc.StatementError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise Refused(f"{source} is not a complete trtdiff backup: {cause}. Nothing was restored.") from error
    return manifest


def _check_empty(home: Home, connection: sa.Connection) -> None:
    if any(connection.execute(table.select().limit(1)).first() for table in RESULT_TABLES):
        raise Refused(f"The home {home.path} is not empty. Restore into a new one: set TRTDIFF_HOME to a new folder.")


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    contents = archive.extractfile(member) if member.isfile() else None
    if contents is None:
        raise ValueError(f"{member.name} is not a plain file")
    return contents


def _unpack(home: Home, source: Path, scratch: Path) -> Manifest:
    """Store the files, and leave the tables and settings in `scratch`. No name from the archive becomes a path."""
    wanted = {name: scratch / name for name in (SETTINGS, *(f"{table.name}.jsonl" for table in RESULT_TABLES))}
    with tarfile.open(source, "r|*") as archive:
        first = archive.next()
        if first is None or first.name != MANIFEST:
            raise ValueError(f"it does not start with {MANIFEST}")
        manifest = Manifest.model_validate_json(_contents(archive, first).read(MAX_MANIFEST_BYTES))
        if manifest.revision not in revisions():
            raise Refused(f"{source} was made by a newer trtdiff. Upgrade trtdiff to restore it.")
        files = set()
        while member := archive.next():
            if member.name in wanted:
                with wanted[member.name].open("wb") as file:
                    shutil.copyfileobj(_contents(archive, member), file)
            elif HASH.fullmatch(sha := member.name.removeprefix("files/")):
                if home.files.put_stream(_contents(archive, member)) != sha:
                    raise ValueError(f"the file {sha[:12]} is damaged")
                files.add(sha)
    if len(files) != manifest.files:
        raise ValueError(f"it has {len(files)} of its {manifest.files} files")
    return manifest


def _load_table(connection: sa.Connection, table: sa.Table, path: Path, expected: int) -> None:
    path.touch()
    count = 0
    with path.open() as file:
        while rows := [json.loads(line) for line in itertools.islice(file, ROWS_AT_ONCE)]:
            connection.execute(table.insert(), rows)
            count += len(rows)
    if count != expected:
        raise ValueError(f"it has {count} of the {expected} rows of {table.name}")


def _restore_settings(home: Home, saved: Path) -> None:
    """Settings that name a database or shared files would point to the old ones, so they get another file name."""
    if saved.exists():
        try:
            settings = read_settings(saved)
            fits = not (settings.database_url or settings.files_url or home.settings_file.exists())
        except Refused:
            fits = False
        saved.replace(home.settings_file if fits else home.path / ASIDE)
