"""A stored result is reused only while its files are whole. Otherwise the job runs again, which repairs them."""

import sqlalchemy as sa

from core.cells.named_files import files_in
from core.home import Home
from core.records import Result
from core.store.references import stop_reusing
from core.store.tables import jobs


def forget_if_damaged(home: Home, key: str) -> None:
    for row in home.database.rows(sa.select(jobs.c.result).where(jobs.c.key == key, jobs.c.result.is_not(None))):
        for sha in files_in(Result.model_validate_json(row.result)):
            if not home.files.is_whole(sha):
                stop_reusing(home.database, sha)
