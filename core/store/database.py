"""The connection to SQLite or PostgreSQL, brought up to date on opening."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from core.errors import Refused
from runners.locks import file_lock

MIGRATIONS = Path(__file__).with_name("migrations")
WRITE_LOCK_ID, FILES_LOCK_ID = 0x7472_7464, 0x7472_7465
POSTGRES_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
TAKE_WRITE_LOCK = (
    # The limit frees the lock from a host that has died in the middle of a transaction.
    f"SELECT set_config('idle_in_transaction_session_timeout', '60s', true), pg_advisory_xact_lock({WRITE_LOCK_ID})"
)


class DatabaseUnavailable(OSError):
    """The database cannot be reached, or its disk is full. Callers handle it like any other OSError."""


def revisions() -> list[str]:
    """The schema's revisions, oldest first. Each migration's file name starts with its own."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


class Database:
    def __init__(self, url: str, locks: Path) -> None:
        self._locks = locks
        try:
            self.url = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError) as error:
            raise Refused("database_url must look like postgresql://user:password@host/name.") from error
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.pool = sa.create_engine(self.url, connect_args={"timeout": 60}, max_overflow=-1)
        elif self.url.get_backend_name() in ("postgres", "postgresql"):
            self.url = self.url.set(drivername="postgresql+psycopg")
            self.pool = sa.create_engine(self.url, connect_args=POSTGRES_OPTIONS, pool_pre_ping=True, max_overflow=-1)
        else:
            raise Refused(f"database_url must name a PostgreSQL database, and starts with {self.url.drivername}://.")
        try:
            if self._revision() != revisions()[-1]:
                with file_lock(locks / "migration"):
                    self._migrate()
        except sa.exc.DatabaseError as error:
            raise Refused(f"Cannot open the database {self.url}: {self._cause(error.orig)}") from error
        sa.event.listen(self.pool, "handle_error", self._translate)

    def _cause(self, error: BaseException | None) -> str:
        # SQLite reports some writes to a full disk as a plain I/O error.
        with suppress(OSError):
            if self.is_sqlite and not shutil.disk_usage(Path(str(self.url.database)).parent).free:
                return "No space left on device"
        return str(error).partition("\n")[0]

    def _translate(self, context: sa.engine.ExceptionContext) -> None:
        if isinstance(context.sqlalchemy_exception, sa.exc.OperationalError) and not context.is_pre_ping:
            raise DatabaseUnavailable(f"The database cannot be used: {self._cause(context.original_exception)}")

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
            is_new = not sa.inspect(connection).has_table("alembic_version")
            alembic = config.Config(attributes={"connection": connection, "is_new": is_new})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")

    def reading(self) -> sa.Connection:
        return self.pool.connect()

    def rows(self, query: sa.Executable) -> list[sa.Row[*tuple[Any, ...]]]:
        with self.reading() as connection:
            return list(connection.execute(query))

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. Only one writer runs at a time, so what a transaction has read stays true."""
        with self.pool.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else TAKE_WRITE_LOCK)
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """See every table as it is at one moment, without blocking writers."""
        with self.reading() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def files_lock(self, *, wait: bool) -> Iterator[bool]:
        """Take the lock that stops any host from removing files during a backup. Yield whether it is held."""
        if self.is_sqlite:
            with file_lock(self._locks / "files", give_up=lambda: not wait) as held:
                yield held
            return
        with self.pool.begin() as connection:
            take = sa.select(sa.func.pg_try_advisory_xact_lock(FILES_LOCK_ID))
            while not (held := bool(connection.scalar(take))) and wait:
                time.sleep(0.2)
            yield held

    def now(self) -> float:
        """The time by the one clock that all hosts share."""
        if self.is_sqlite:
            return time.time()
        return float(self.rows(sa.text("SELECT extract(epoch FROM clock_timestamp())"))[0][0])

    def write(self, statement: sa.Executable) -> int:
        """Run one statement, and return how many rows it touched."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    def put(self, table: sa.Table, **row: Any) -> None:
        with self.writing() as connection:
            put_row(connection, table, **row)


def put_row(connection: sa.Connection, table: sa.Table, **row: Any) -> None:
    """Insert a row, replacing any row that has its primary key."""
    connection.execute(table.delete().where(*(column == row[column.name] for column in table.primary_key)))
    connection.execute(table.insert().values(row))
