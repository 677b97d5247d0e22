"""A cache in the database for results that can be computed again."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa
from pydantic import ValidationError

from core.store.database import Database, DatabaseUnavailable
from core.store.tables import memos
from runners.records import Record

R = TypeVar("R", bound=Record)


def recall(database: Database, key: str, kind: type[R]) -> R | None:
    for row in database.rows(sa.select(memos.c.value).where(memos.c.key == key)):
        with contextlib.suppress(ValidationError):
            return kind.model_validate_json(row.value)
    return None


def note(database: Database, key: str, value: R) -> R:
    # A full disk must not keep anyone from reading results.
    with contextlib.suppress(DatabaseUnavailable):
        database.put(memos, key=key, value=value.model_dump_json())
    return value


def memoised(database: Database, key: str, kind: type[R], compute: Callable[[], R]) -> R:
    return recall(database, key, kind) or note(database, key, compute())
