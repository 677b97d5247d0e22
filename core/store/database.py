"""The connection to SQLite or PostgreSQL, brought up to date on opening."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from core.errors import Refused
from core.store.locks import file_lock

MIGRATIONS = Path(__file__).with_name("migrations")
WRITE_LOCK_ID = 0x7472_7464


def revisions() -> list[str]:
    """The schema's revisions, oldest first. Each migration's file name starts with its own."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


class Database:
    def __init__(self, url: str, migration_lock: Path) -> None:
        try:
            self.url = sa.make_url(url)
        except sa.exc.ArgumentError as error:
            raise Refused("database_url must look like postgresql://user:password@host/name.") from error
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = sa.create_engine(self.url, connect_args={"timeout": 60}, max_overflow=-1)
        else:
            self.engine = sa.create_engine(self.url.set(drivername="postgresql+psycopg"), pool_pre_ping=True)
        try:
            if self._revision() != revisions()[-1]:
                with file_lock(migration_lock):
                    self._migrate()
        except sa.exc.DatabaseError as error:
            raise Refused(f"Cannot open the database {self.url}: {error.orig}") from error

    def _revision(self) -> str | None:
        with self.reading() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if revision and revision not in revisions():
            raise Refused(f"The database {self.url} was written by a newer trtdiff. Upgrade trtdiff to open it.")
        return revision

    def _migrate(self) -> None:
        from alembic import command, config

        if self.is_sqlite:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.writing() as connection:
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")

    def reading(self) -> sa.Connection:
        return self.engine.connect()

    def rows(self, query: sa.Executable) -> list[sa.Row[Any]]:
        with self.reading() as connection:
            return list(connection.execute(query))

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. Writers take turns on both databases, so what a transaction has read stays true."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITE_LOCK_ID)))
            yield connection

    def write(self, statement: sa.Executable) -> int:
        """Run one statement, and return how many rows it touched."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    def put(self, table: sa.Table, **row: Any) -> None:
        """Insert a row, in place of any with its primary key."""
        with self.writing() as connection:
            connection.execute(table.delete().where(*(column == row[column.name] for column in table.primary_key)))
            connection.execute(table.insert().values(row))
