"""Comparisons, cells, jobs, builds, memos, shares and slots."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID, HASH = sa.String(32), sa.String(64)


def required(name: str, type_: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "comparisons",
        required("id", ID, primary_key=True),
        required("name", sa.Text),
        required("created_at", sa.Double),
        sa.Column("parent_id", ID),
        required("record", sa.Text),
    )
    op.create_index("comparisons_by_age", "comparisons", ["parent_id", "created_at"])
    op.create_table(
        "cells",
        required("comparison_id", ID, primary_key=True),
        required("number", sa.Integer, primary_key=True),
        sa.Column("job_id", ID, index=True),
        required("record", sa.Text),
    )
    op.create_table(
        "jobs",
        required("id", ID, primary_key=True),
        required("kind", sa.String(32)),
        sa.Column("key", HASH, unique=True),
        sa.Column("comparison_id", ID, index=True),
        required("state", sa.String(16), index=True),
        *(required(name, sa.Text) for name in ("host", "slot_id", "slot", "spec")),
        *(required(name, sa.Integer) for name in ("priority", "turn", "starts")),
        required("cancelled", sa.Boolean),
        required("created_at", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("progress", sa.Text),
        sa.Column("result", sa.Text),
    )
    op.create_table(
        "builds",
        required("key", HASH, primary_key=True),
        sa.Column("engine", HASH),
        required("engine_bytes", sa.BigInteger),
        required("used_at", sa.Double),
        required("record", sa.Text),
    )
    op.create_table("memos", required("key", HASH, primary_key=True), required("value", sa.Text))
    op.create_table(
        "shares",
        required("token_hash", HASH, primary_key=True),
        required("comparison_id", ID, index=True),
        required("created_at", sa.Double),
        sa.Column("expires_at", sa.Double),
        required("revoked", sa.Boolean),
        required("record", sa.Text),
    )
    op.create_table(
        "slots",
        required("id", sa.Text, primary_key=True),
        required("host", sa.Text),
        required("heartbeat_at", sa.Double),
        required("record", sa.Text),
    )
