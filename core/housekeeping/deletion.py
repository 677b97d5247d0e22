"""Deleting comparisons, and everything that only they use."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from core.comparisons import storage
from core.home import Home
from core.housekeeping.tidy import remove_unnamed_files
from core.store.references import hashes_in, in_chunks
from core.store.room import SPARE_BYTES, make_room
from core.store.tables import cells, comparisons, jobs, memos, shares


def delete_comparisons(home: Home, comparison_ids: Sequence[str]) -> int:
    """Delete comparisons, their links, investigations, jobs and files, and return the bytes freed.

    A running job stops when its row has gone. A job or file that another comparison uses stays.
    """
    released: dict[str, float] = {}

    def release(values: Iterable[object], stored_at: float | None) -> None:
        for sha in hashes_in(values):
            released[sha] = max(released.get(sha, 0), stored_at or 0)

    make_room(home.path, SPARE_BYTES)
    _ = home.files  # If it refuses, it does so before any row has gone.
    with home.database.writing() as connection:
        models = {found.model.files.file for id_ in comparison_ids if (found := storage.read(connection, id_)).model}
        for ids in in_chunks(_with_trials(connection, comparison_ids)):
            for row in connection.execute(comparisons.select().where(comparisons.c.id.in_(ids))):
                # A comparison's inputs are stored after it is dated, and before its jobs are queued.
                used = jobs.c.id.in_(sa.select(cells.c.job_id).where(cells.c.comparison_id == row.id))
                queued_at = connection.scalar(sa.select(sa.func.max(jobs.c.created_at)).where(used))
                its_cells = connection.scalars(sa.select(cells.c.record).where(cells.c.comparison_id == row.id))
                release([row.record, *its_cells], max(row.created_at, queued_at or 0))
            its_jobs = sa.select(cells.c.job_id).where(cells.c.comparison_id.in_(ids))
            installs = connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_(its_jobs), jobs.c.kind != "cell"))
            owned = jobs.c.comparison_id.in_(ids) | jobs.c.id.in_(installs.all())
            connection.execute(shares.delete().where(shares.c.comparison_id.in_(ids)))
            connection.execute(cells.delete().where(cells.c.comparison_id.in_(ids)))
            connection.execute(comparisons.delete().where(comparisons.c.id.in_(ids)))
            # This also takes the jobs that were cancelled or retried, which no cell names but which name its model.
            unused = ~sa.exists().where(cells.c.job_id == jobs.c.id) & (owned | (jobs.c.kind == "cell"))
            for job in connection.execute(jobs.select().where(unused)):
                release([job.result], job.finished_at)
            connection.execute(jobs.delete().where(unused))
        if not all(connection.scalar(sa.select(sa.exists().where(comparisons.c.record.contains(m)))) for m in models):
            _forget_verdicts(connection)
    return remove_unnamed_files(home, released)


def _forget_verdicts(connection: sa.Connection) -> None:
    """Cached verdicts and graph outlines hold a model's names and figures, and do not say whose they are.

    So deleting a model deletes all of them, and those of other models are computed again when they are read. A
    memo that names a file is deleted with that file.
    """
    keys = [memo.key for memo in connection.execute(memos.select()) if not hashes_in([memo.value])]
    for chunk in in_chunks(keys):
        connection.execute(memos.delete().where(memos.c.key.in_(chunk)))


def _with_trials(connection: sa.Connection, comparison_ids: Sequence[str]) -> set[str]:
    """Add their earlier versions, the trials of their investigations, and any of those in turn."""
    # An investigation that is deleted as it runs may start one more trial before it notices.
    parent, others = comparisons.c.parent_id, comparisons.alias()
    orphaned = sa.and_(
        parent.is_not(None),
        ~sa.exists().where(jobs.c.id == parent),
        ~sa.exists().where(others.c.id == parent),
    )
    found: set[str] = set()
    new = {*comparison_ids, *connection.scalars(sa.select(comparisons.c.id).where(orphaned))}
    while new:
        found |= new
        investigations = [sa.select(jobs.c.id).where(jobs.c.comparison_id.in_(ids)) for ids in in_chunks(new)]
        children = [*map(parent.in_, investigations), *map(parent.in_, in_chunks(new))]
        new = {id_ for child in children for id_ in connection.scalars(sa.select(comparisons.c.id).where(child))}
        new -= found
    return found
