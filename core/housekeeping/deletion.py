"""Deleting comparisons, and everything that only they use."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from core.comparisons import storage
from core.home import Home
from core.housekeeping.references import hashes_in, in_chunks
from core.housekeeping.tidy import remove_unnamed_files
from core.store.tables import cells, comparisons, jobs, memos, shares


def delete_comparisons(home: Home, comparison_ids: Sequence[str]) -> int:
    """Delete comparisons, their links, investigations, jobs and files, and return the bytes freed.

    A running job stops when its row has gone. A job or file that another comparison uses stays.
    """
    released: dict[str, float] = {}

    def release(values: Iterable[object], stored_at: float | None) -> None:
        for sha in hashes_in(values):
            released[sha] = max(released.get(sha, 0), stored_at or 0)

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
    """Add the trials of their investigations, and any trials of those."""
    # An investigation that is deleted as it runs may start one more trial before it notices.
    orphaned = comparisons.c.parent_id.is_not(None) & ~sa.exists().where(jobs.c.id == comparisons.c.parent_id)
    found: set[str] = set()
    new = {*comparison_ids, *connection.scalars(sa.select(comparisons.c.id).where(orphaned))}
    while new:
        found |= new
        investigations = (sa.select(jobs.c.id).where(jobs.c.comparison_id.in_(ids)) for ids in in_chunks(new))
        trials = (sa.select(comparisons.c.id).where(comparisons.c.parent_id.in_(ids)) for ids in investigations)
        new = {trial_id for query in trials for trial_id in connection.scalars(query)} - found
    return found
