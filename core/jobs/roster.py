"""The hosts of a team: who has joined, and who has stopped answering."""

import re
import secrets
import socket
from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import ValidationError

from core.errors import Refused
from core.home import Home
from core.jobs.queue import UNFINISHED
from core.jobs.slots import LOCAL_HOST, Announcement, Slot, all_slots, installations_on
from core.settings import NAME_PATTERN
from core.store import tables
from runners.records import Record


class Identity(Record):
    """Kept in the team host's home. Its jobs wait under its name, so it must outlast a new container's host name."""

    name: str
    worker_id: str


def identity(home: Home, name: str | None = None) -> Identity:
    """Return who this home's team host is. A `name` is kept for later starts."""
    path = home.path / "worker.json"
    try:
        known = Identity.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        known = Identity(name=socket.gethostname(), worker_id=secrets.token_hex(8))
    known = known.replace(name=known.name if name is None else name)
    if not re.fullmatch(NAME_PATTERN, known.name) or known.name == LOCAL_HOST:
        raise Refused(f"A team host cannot be named {known.name!r}. Give --name letters, digits, dots and dashes.")
    path.write_text(known.model_dump_json())
    return known


def announce(home: Home, who: Identity, slots: Sequence[Slot]) -> None:
    """Write a team host's slots, with their runners and a heartbeat. Raises Refused if it clashes with a live one."""
    said = [Announcement(slot=slot, runners=installations_on(home, slot), worker_id=who.worker_id) for slot in slots]
    gpus, table = {slot.device for slot in slots if slot.gpu}, tables.slots
    with home.database.writing() as connection:
        now = home.database.now()
        for row in connection.execute(table.select().where(table.c.heartbeat_at > now - home.settings.dead_after_s)):
            other = Announcement.model_validate_json(row.record)
            if other.worker_id == who.worker_id:
                continue
            if row.host == who.name:
                raise Refused(
                    f"Another team host is alive under the name {who.name}. Give this one its own with --name."
                )
            if other.slot.gpu and other.slot.device in gpus:
                raise Refused(
                    f"The team host {row.host} already uses the GPU {other.slot.gpu.uuid}, and a GPU takes one job "
                    "at a time. Divide the GPUs with `gpus` in the settings files."
                )
        mine = (table.c.host == who.name) | table.c.record.contains(f'"worker_id":"{who.worker_id}"')
        connection.execute(table.delete().where(mine))
        connection.execute(
            table.insert(),
            [
                {"id": one.slot.id, "host": who.name, "heartbeat_at": now, "record": one.model_dump_json()}
                for one in said
            ],
        )


def leave(home: Home, host: str) -> None:
    """Count as dead from now, so that new cells go elsewhere."""
    silent_since = home.database.now() - home.settings.dead_after_s
    home.database.write(tables.slots.update().where(tables.slots.c.host == host).values(heartbeat_at=silent_since))


def stranded_jobs(home: Home) -> dict[str, int]:
    """Count, by host, the unfinished jobs that no process will start."""
    living = {slot.host for slot in all_slots(home) if slot.alive}
    jobs = tables.jobs
    query = sa.select(jobs.c.host, sa.func.count()).where(UNFINISHED, jobs.c.host.not_in(living)).group_by(jobs.c.host)
    return {row[0]: row[1] for row in home.database.rows(query)}


def stranded_sentence(host: str, count: int) -> str:
    held = "1 job, which waits" if count == 1 else f"{count} jobs, which wait"
    return (
        f"The team host {host} is dead and holds {held} for its return. To go on without it: trtdiff queue move {host}"
    )


def check_dead(home: Home, host: str) -> None:
    slots = all_slots(home)
    if any(slot.host == host and slot.alive for slot in slots):
        raise Refused(f"The team host {host} is alive. Stop it first.")
    hosts = {slot.host for slot in slots} | stranded_jobs(home).keys()
    if host not in hosts:
        raise Refused(f"No team host is named {host}. There are: {', '.join(sorted(hosts)) or 'none'}.")


def forget(home: Home, host: str) -> None:
    """Take a retired team host's slots off the list. It may join again."""
    check_dead(home, host)
    if host in stranded_jobs(home):
        raise Refused(f"The team host {host} still holds jobs. Cancel their cells, or run: trtdiff queue move {host}")
    home.database.write(tables.slots.delete().where(tables.slots.c.host == host))
