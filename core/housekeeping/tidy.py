"""Removes what nothing needs any more."""

import contextlib
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import sqlalchemy as sa

from core.home import Home
from core.store.ownership import claim, ours_since
from core.store.references import hashes_in, in_chunks, named_by, named_by_results
from core.store.shared import OWNER, PARTIAL
from core.store.tables import builds, memos

GRACE_S = 24 * 3600
"""A file is stored before the row that names it, and an upload may wait in an open form for hours."""
CACHED_S = 7 * 24 * 3600


def remove_unnamed_files(home: Home, released: Mapping[str, float] | None = None) -> int:
    """Remove the builds and files that no row names, and return the bytes freed. Does nothing during a backup.

    `released` gives, for what deleted rows named, when those rows last stored it. Such a file is removed at once,
    unless someone else has stored it since.

    Another database may still need a file that this one does not name. That happens before `trtdiff migrate`, in a
    store that has no owner, and to files that were there before it had one.
    """
    if home.migration_note:
        return 0
    with home.database.files_lock(wait=False) as held:
        if not held:
            return 0
        # A process can outlive the database that it started with.
        claim(home.database, home.files)
        stale_at, stored, limits = time.time() - GRACE_S, home.files.listing(), dict(released or {})
        with home.database.snapshot() as connection:
            named = named_by_results(connection)
            all_builds = connection.execute(builds.select()).all()
        unwanted = [build for build in all_builds if build.key not in named]
        named |= hashes_in(value for build in all_builds if build.key in named for value in build)
        for build in unwanted:
            # One that a new job has found meanwhile has a later time, and stays.
            if home.database.write(builds.delete().where(builds.c.key == build.key, builds.c.used_at <= build.used_at)):
                limits |= {sha: max(build.used_at, limits.get(sha, 0)) for sha in hashes_in(build)}
            else:
                named |= hashes_in(build)
        since = ours_since(home.database, home.files)
        ours = {sha for sha, file in stored.items() if sha in limits or file.used_at >= since}
        limits = {sha: max(limits.get(sha, 0), stale_at) for sha in ours - named}
        expired = {sha for sha, limit in limits.items() if stored[sha].used_at <= limit}
        if expired:
            _forget_memos(home, expired)
        return sum(stored[sha].size_bytes for sha in expired if home.files.remove(sha, unused_since=limits[sha]))


def _forget_memos(home: Home, files: Collection[str]) -> None:
    """A memo must not hand out a file that has gone."""
    with home.database.reading() as connection:
        mentioned = named_by(connection, sa.select(memos.c.value)).intersection(files)
    for chunk in in_chunks(mentioned):
        home.database.write(memos.delete().where(sa.or_(*(memos.c.value.contains(sha) for sha in chunk))))


def _untouched_since(path: Path, moment: float) -> bool:
    try:
        return all(part.lstat().st_mtime < moment for part in (path, *path.rglob("*")))
    except FileNotFoundError:
        return False


def size_of(path: Path) -> int:
    total = 0
    for part in path, *path.rglob("*"):
        with contextlib.suppress(OSError):
            total += part.lstat().st_size if part.is_file() else 0
    return total


def remove_leftovers(home: Home) -> int:
    """Remove the scratch folders and half-written files of killed processes, and return the bytes freed."""
    stale_at, freed = time.time() - GRACE_S, 0
    for path in [*home.folder("scratch").iterdir(), *home.files.folder.glob("partial-*")]:
        if _untouched_since(path, stale_at):
            freed += size_of(path)
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
    if shared := home.files.shared:
        everywhere = shared.listing()
        for name, stored in everywhere.items():
            if PARTIAL in name and stored.used_at < stale_at:
                shared.remove(name)
                freed += stored.size_bytes
        freed += _trim_cache(home, everywhere)
    return freed


def _trim_cache(home: Home, everywhere: Collection[str]) -> int:
    """Remove this host's old copies of shared files, but keep a file that results need and only this host has."""
    stale_at = time.time() - CACHED_S
    old = {sha: stored for sha, stored in home.files.local_listing().items() if stored.used_at < stale_at}
    needed = old.keys() - everywhere
    # Until `trtdiff migrate` has run, any of them may be the only copy of a result in the SQLite database.
    if needed and not (home.sqlite_file.exists() or (home.files.folder / OWNER).exists()):
        with home.database.snapshot() as connection:
            needed &= named_by_results(connection)
    for sha in old.keys() - needed:
        home.files.remove_local(sha)
    return sum(old[sha].size_bytes for sha in old.keys() - needed)


def tidy(home: Home) -> int:
    """Remove all that is stale, and return the bytes freed."""
    return remove_leftovers(home) + remove_unnamed_files(home)
