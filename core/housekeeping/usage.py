"""How much is stored, and the quota. Engines can be built again, so only they are evicted."""

import shutil
import time

import sqlalchemy as sa

from core.home import Home
from core.jobs.queue import UNFINISHED
from core.store.references import named_by, named_by_results
from core.store.tables import builds, comparisons, jobs
from runners.records import Record


class Usage(Record):
    comparisons: int
    results_bytes: int
    """Models, inputs, outputs and logs."""
    engines_bytes: int
    database_bytes: int
    free_bytes: int
    """On the disk of this host's data folder."""
    quota_bytes: int | None

    @property
    def total_bytes(self) -> int:
        return self.results_bytes + self.engines_bytes + self.database_bytes

    @property
    def warning(self) -> str | None:
        if self.quota_bytes is None or self.total_bytes - self.engines_bytes <= self.quota_bytes:
            return None
        return "Results alone exceed the quota, and only you can delete them. Delete comparisons, or raise quota_gb."

    def lines(self) -> dict[str, str]:
        return {
            "Comparisons": f"{self.comparisons:,}",
            "Models, inputs, outputs and logs": bytes_text(self.results_bytes),
            "Engines, which can be built again": bytes_text(self.engines_bytes),
            "Database": bytes_text(self.database_bytes),
            "Total": bytes_text(self.total_bytes),
            "Quota": bytes_text(self.quota_bytes) if self.quota_bytes else "none",
            "Free on this disk": bytes_text(self.free_bytes),
        }


def bytes_text(count: int) -> str:
    for unit, size in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def _database_bytes(home: Home) -> int:
    query = "SELECT pg_database_size(current_database())"
    if home.database.is_sqlite:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(home.database.rows(sa.text(query))[0][0])


def measure(home: Home) -> Usage:
    """This lists every stored file, so call it on request and not for each page."""
    database, stored, quota_gb = home.database, home.files.listing(), home.settings.quota_gb
    engines = {row.engine for row in database.rows(sa.select(builds.c.engine))}
    engines_bytes = sum(stored[sha].size_bytes for sha in engines & stored.keys())
    return Usage(
        comparisons=database.rows(sa.select(sa.func.count()).where(comparisons.c.parent_id.is_(None)))[0][0],
        results_bytes=sum(file.size_bytes for file in stored.values()) - engines_bytes,
        engines_bytes=engines_bytes,
        database_bytes=_database_bytes(home),
        free_bytes=shutil.disk_usage(home.path).free,
        quota_bytes=None if quota_gb is None else int(quota_gb * 1e9),
    )


def enforce_quota(home: Home) -> int:
    """Evict the least recently used engines until the quota holds, and return the bytes freed."""
    if home.settings.quota_gb is None:
        return 0
    started_at, usage, freed = time.time(), measure(home), 0
    excess = usage.total_bytes - (usage.quota_bytes or 0)
    if excess <= 0 or not usage.engines_bytes:
        return 0
    with home.database.snapshot() as connection:
        in_results = named_by_results(connection)
        with_engines = builds.select().where(builds.c.engine.is_not(None))
        by_age = connection.execute(with_engines.order_by(builds.c.used_at)).all()
    for build in by_age:
        if freed >= excess:
            break
        if build.engine in in_results:
            continue
        with home.database.writing() as connection:
            if build.key in named_by(connection, sa.select(jobs.c.spec).where(UNFINISHED)):
                continue
            connection.execute(builds.delete().where(builds.c.key == build.key))
            is_still_used = connection.scalar(sa.select(builds.c.key).where(builds.c.engine == build.engine).limit(1))
        if not is_still_used and home.files.remove(build.engine, unused_since=started_at):
            freed += build.engine_bytes
    return freed
