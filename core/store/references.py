"""The files that rows refer to. A hash is 64 hex digits in any column, so no new field or table can be overlooked."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from core.store import tables
from core.store.database import Database
from core.store.files import HASH

CACHES = (tables.builds, tables.memos, tables.slots)
"""Their rows can be made again, so they are not results."""
RESULT_TABLES = [table for table in tables.metadata.sorted_tables if table not in (*CACHES, tables.identity)]
ROWS_AT_ONCE = 500


def hashes_in(values: Iterable[object]) -> set[str]:
    return {sha for value in values for sha in HASH.findall(str(value))}


def named_by(connection: sa.Connection, query: sa.Executable) -> set[str]:
    rows = connection.execute(query.execution_options(yield_per=ROWS_AT_ONCE))
    return hashes_in(value for row in rows for value in row)


def named_by_results(connection: sa.Connection) -> set[str]:
    """Return the hashes of files, and the keys of builds, that comparisons, shares and jobs name."""
    return set().union(*(named_by(connection, table.select()) for table in RESULT_TABLES))


def named_anywhere(connection: sa.Connection) -> set[str]:
    return named_by_results(connection).union(*(named_by(connection, table.select()) for table in CACHES))


def stop_reusing(database: Database, sha: str) -> bool:
    """Have whatever made a file make it again. Return whether anything would have handed it out."""
    jobs, builds, memos = tables.jobs, tables.builds, tables.memos
    statements = (
        jobs.update().where(jobs.c.key.is_not(None), jobs.c.result.contains(sha)).values(key=None),
        builds.delete().where((builds.c.engine == sha) | builds.c.record.contains(sha)),
        memos.delete().where(memos.c.value.contains(sha)),
    )
    with database.writing() as connection:
        return sum(connection.execute(statement).rowcount for statement in statements) > 0


def in_chunks(values: Collection[str]) -> list[list[str]]:
    """Split a list for SQL's IN, which limits the number of values."""
    ordered = sorted(values)
    return [ordered[start : start + ROWS_AT_ONCE] for start in range(0, len(ordered), ROWS_AT_ONCE)]
