"""Suites to and from their rows. A suite only names its comparisons, so each can be deleted without the other."""

import sqlalchemy as sa

from core.errors import NotFound
from core.home import Home
from core.store.database import put_row
from core.store.tables import suites
from core.suites.records import Suite


def write(connection: sa.Connection, suite: Suite) -> None:
    put_row(connection, suites, id=suite.id, created_at=suite.created_at, record=suite.model_dump_json())


def find(home: Home, suite_id: str) -> Suite | None:
    rows = home.database.rows(sa.select(suites.c.record).where(suites.c.id == suite_id)) if suite_id.isalnum() else []
    return Suite.model_validate_json(rows[0].record) if rows else None


def load(home: Home, suite_id: str) -> Suite:
    if suite := find(home, suite_id):
        return suite
    raise NotFound(f"No suite has the id {suite_id}.")


def recent(home: Home, *, limit: int, offset: int = 0) -> list[Suite]:
    query = sa.select(suites.c.record).order_by(suites.c.created_at.desc()).limit(limit).offset(offset)
    return [Suite.model_validate_json(row.record) for row in home.database.rows(query)]


def delete(home: Home, suite_id: str) -> None:
    home.database.write(suites.delete().where(suites.c.id == suite_id))
