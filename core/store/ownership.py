"""A file store belongs to one database. Under any other, all its files would look unused, and be removed."""

import contextlib
import math
import time

from core.errors import Refused
from core.store.database import Database
from core.store.files import Files
from core.store.references import named_by_results
from core.store.tables import identity


class ForeignStore(Refused):
    """The files belong to another database."""

    def __init__(self, files: Files, problem: str, remedy: str) -> None:
        afresh = "set files_url to an empty place" if files.shared else f"move {files.folder} away"
        super().__init__(
            f"The stored files in {files.location} belong to {problem}. No file was changed. {remedy}. "
            f"If that database is lost, {afresh}, and then restore a backup or start again."
        )


def id_of(database: Database) -> str:
    return str(database.rows(identity.select())[0].id)


def ours_since(database: Database, files: Files) -> float:
    """Return the time from which every file in the store was put there for this database."""
    own = database.rows(identity.select())[0]
    return (own.adopted_at or 0) if files.owner() == own.id else math.inf


def claim(database: Database, files: Files) -> None:
    """Check that the store is this database's, and mark it so if it has no owner yet. Raises ForeignStore."""
    own, owner = database.rows(identity.select())[0], files.owner()
    if owner == own.id:
        return
    stored = files.listing()
    if owner:
        is_foreign = bool(stored or files.shared)
    else:
        with database.reading() as connection:
            is_foreign = bool(stored) and not own.upgraded and named_by_results(connection).isdisjoint(stored)
    # Another process of this database may have claimed the store, and put files in it, in the meantime.
    if is_foreign and files.owner() != own.id:
        remedy = f"Put the right {database.url.database} back" if database.is_sqlite else "Correct database_url"
        raise ForeignStore(files, f"another database than {database.url}", remedy)
    # A single host may have been given a team's files_url, and must not lock the team out.
    if is_foreign or (stored and files.shared and database.is_sqlite):
        return
    # On a full or read-only disk the store stays without an owner, and then nothing is swept from it.
    with contextlib.suppress(OSError):
        take_over(database, files, adopting=bool(stored))


def take_over(database: Database, files: Files, *, adopting: bool) -> None:
    if adopting:
        database.write(identity.update().values(adopted_at=time.time()))
    files.set_owner(id_of(database))
