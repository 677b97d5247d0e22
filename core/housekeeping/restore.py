"""Fills an empty home with all that is whole in a backup, and lists the rest."""

import contextlib
import itertools
import json
import lzma
import shutil
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from pydantic import ValidationError

from core.errors import Refused
from core.home import Home, leaves_no_orphans
from core.housekeeping.backup import CELL_COUNT, CHECKSUM, MANIFEST, SETTINGS, Copied, Manifest, checksum_of
from core.housekeeping.damage import describe_losses
from core.settings import read_settings
from core.store.database import revisions
from core.store.files import HASH, hash_file
from core.store.references import RESULT_TABLES, ROWS_AT_ONCE
from core.store.tables import cells, comparisons
from core.wording import counted

ASIDE = "settings.restored.toml"
MAX_MANIFEST_BYTES = 1 << 20
UNREADABLE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError)


@leaves_no_orphans
def restore(home: Home, source: Path) -> Copied:
    """The rows come last and in one transaction, so a restore that fails leaves the home empty."""
    with home.database.reading() as connection:
        _check_empty(home, connection)
    try:
        with home.database.files_lock(wait=True), home.scratch() as scratch:
            manifest, whole, damaged = _unpack(home, source, scratch)
            with home.database.writing() as connection:
                _check_empty(home, connection)
                count, losses = _load_tables(connection, scratch, manifest)
                if losses and not count:
                    raise ValueError("none of its comparisons is whole")
                lost_files = describe_losses(connection, whole, damaged)
            _restore_settings(home, scratch / SETTINGS)
    except (*UNREADABLE, ValueError, TypeError, sa.exc.StatementError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise Refused(f"{source} is not a complete trtdiff backup: {cause}. Nothing was restored.") from error
    if len(whole) < manifest.files and not lost_files:
        losses.append(f"It has only {len(whole):,} of its {manifest.files:,} files.")
    return Copied(count, len(whole), [*losses, *lost_files])


def _check_empty(home: Home, connection: sa.Connection) -> None:
    if any(connection.execute(table.select().limit(1)).first() for table in RESULT_TABLES):
        raise Refused(f"The home {home.path} is not empty. Restore into a new one: set TRTDIFF_HOME to a new folder.")


def _contents(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    contents = archive.extractfile(member) if member.isfile() else None
    if contents is None:
        raise ValueError(f"{member.name} is not a plain file")
    return contents


def _read_manifest(archive: tarfile.TarFile, source: Path) -> Manifest:
    first = archive.next()
    if first is None or first.name != MANIFEST:
        raise ValueError(f"it does not start with {MANIFEST}")
    try:
        manifest = Manifest.model_validate_json(_contents(archive, first).read(MAX_MANIFEST_BYTES))
    except ValidationError as error:
        raise Refused(f"{source} is not a trtdiff backup: its {MANIFEST} has another format.") from error
    if manifest.revision not in revisions():
        raise Refused(f"{source} was made by a newer trtdiff. Upgrade trtdiff to restore it.")
    return manifest


def _unpack(home: Home, source: Path, scratch: Path) -> tuple[Manifest, set[str], set[str]]:
    """Store the whole files, and leave the tables and settings in `scratch`. No name in the archive becomes a path."""
    wanted = {name: scratch / name for name in (SETTINGS, *(f"{table.name}.jsonl" for table in RESULT_TABLES))}
    whole, damaged = set[str](), set[str]()
    with tarfile.open(source, "r|*") as archive:
        manifest = _read_manifest(archive, source)
        # Skip a member whose header is damaged. If the archive ends early, keep what came before.
        archive.ignore_zeros = True
        with contextlib.suppress(*UNREADABLE):
            while member := archive.next():
                sha = member.name.removeprefix("files/")
                if member.name in wanted or HASH.fullmatch(sha):
                    with (path := scratch / "member").open("wb") as file:
                        shutil.copyfileobj(_contents(archive, member), file)
                    if member.name in wanted:
                        path.replace(wanted[member.name])
                    elif hash_file(path) == sha:
                        whole.add(home.files.put(path, move=True))
                    else:
                        damaged.add(sha)
    return manifest, whole, damaged


def _whole_rows(folder: Path, table: sa.Table, manifest: Manifest) -> Iterator[dict[str, Any]]:
    (path := folder / f"{table.name}.jsonl").touch()
    with path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
                row = json.loads(line)
                if manifest.revision == "0001" or row.pop(CHECKSUM) == checksum_of(row):
                    yield row


def _load_tables(connection: sa.Connection, folder: Path, manifest: Manifest) -> tuple[int, list[str]]:
    """Return the number of comparisons. One that lacks a cell is left out, since the rest of it might look fine."""
    found = Counter(row.get("comparison_id") for row in _whole_rows(folder, cells, manifest))
    kept, losses = set(), []
    for row in _whole_rows(folder, comparisons, manifest):
        if found[row.get("id")] >= row.get(CELL_COUNT, 1):
            kept.add(row.get("id"))
        else:
            losses.append(f"Comparison {row.get('id')} is left out, because a row of its cells is damaged.")
    for table in RESULT_TABLES:
        rows, count = _whole_rows(folder, table, manifest), 0
        owner = {comparisons: "id", cells: "comparison_id"}.get(table)
        while chunk := list(itertools.islice(rows, ROWS_AT_ONCE)):
            count += len(chunk)
            if chunk := [row for row in chunk if not owner or row.get(owner) in kept]:
                connection.execute(table.insert(), chunk)
        if (lost := manifest.rows.get(table.name, 0) - count) > 0:
            losses.append(f"{counted(lost, 'row')} of {table.name} cannot be read.")
    return len(kept), losses


def _restore_settings(home: Home, saved: Path) -> None:
    """Settings that name a database or shared files would point to the old ones, so they get another file name."""
    if saved.exists():
        try:
            settings = read_settings(saved)
            fits = not (settings.database_url or settings.files_url or home.settings_file.exists())
        except Refused:
            fits = False
        saved.replace(home.settings_file if fits else home.path / ASIDE)
