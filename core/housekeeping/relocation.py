"""Copies a home's own database and files to where its settings now point."""

import sqlalchemy as sa

from core.errors import Refused
from core.home import Home
from core.jobs.client import job_process_runs
from core.jobs.queue import UNFINISHED
from core.store.ownership import id_of, take_over
from core.store.references import RESULT_TABLES, ROWS_AT_ONCE
from core.store.shared import OWNER
from core.store.tables import builds, jobs


def relocate(home: Home) -> tuple[int, int]:
    """Copy what the new places lack, and return how many rows and files that was. It can be run again."""
    settings = home.settings
    if not settings.files_url:
        raise Refused(f"There is nowhere to copy the files to. Set database_url and files_url in {home.settings_file}.")
    if not (settings.is_team and home.sqlite_file.exists()):
        return 0, _copy_files(home)
    old = home.sqlite_database()
    if job_process_runs(home) and old.rows(sa.select(jobs.c.id).where(UNFINISHED).limit(1)):
        raise Refused("Jobs from before the change are still running here. Run this again when they have finished.")
    with home.database.files_lock(wait=True):
        files = _copy_files(home)
        with old.snapshot() as source, home.database.writing() as target:
            rows = sum(_copy_table(source, target, table) for table in (*RESULT_TABLES, builds))
        if home.files.owner() in (None, id_of(old)):
            take_over(home.database, home.files, adopting=True)
    # From now on, the home's own folder is only a cache.
    (home.files.folder / OWNER).unlink(missing_ok=True)
    with old.reading() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    old.pool.dispose()
    # Keep the old database as a backup. Under its old name, a second run would bring back what has been deleted since.
    home.sqlite_file.replace(f"{home.sqlite_file}.migrated")
    return rows, files


def _copy_files(home: Home) -> int:
    if not (shared := home.files.shared):
        return 0
    missing = home.files.local_listing().keys() - shared.listing().keys()
    for sha in missing:
        with home.files.borrowed(sha) as path:
            shared.put(sha, path)
    return len(missing)


def _copy_table(source: sa.Connection, target: sa.Connection, table: sa.Table) -> int:
    present = {tuple(row) for row in target.execute(sa.select(*table.primary_key))}
    keys_in_use = set(target.scalars(sa.select(jobs.c.key))) if table is jobs else set()
    count = 0
    for chunk in source.execute(table.select()).mappings().partitions(ROWS_AT_ONCE):
        rows = [dict(row) for row in chunk if tuple(row[column] for column in table.primary_key) not in present]
        for row in rows:
            if table is jobs and row["key"] in keys_in_use:  # A colleague's home has had the same job.
                row["key"] = None
        if rows:
            target.execute(table.insert(), rows)
        count += len(rows)
    return count
