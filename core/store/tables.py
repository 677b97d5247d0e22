"""The database's tables. A change here needs a migration in migrations/versions."""

import sqlalchemy as sa

metadata = sa.MetaData()

comparisons = sa.Table(
    "comparisons",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    # A trial names its investigation here, and an earlier version its comparison. Both stay out of the history.
    sa.Column("parent_id", sa.String(32)),
    sa.Column("record", sa.Text, nullable=False),
    sa.Index("comparisons_by_age", "parent_id", "created_at"),
)

cells = sa.Table(
    "cells",
    metadata,
    sa.Column("comparison_id", sa.String(32), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.String(32), index=True),
    sa.Column("record", sa.Text, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("kind", sa.String(32), nullable=False),
    # Set while the job's result may serve an identical request.
    sa.Column("key", sa.String(64), unique=True),
    sa.Column("comparison_id", sa.String(32), index=True),
    sa.Column("state", sa.String(16), nullable=False, index=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("slot_id", sa.Text, nullable=False),
    sa.Column("slot", sa.Text, nullable=False),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("turn", sa.Integer, nullable=False),
    sa.Column("starts", sa.Integer, nullable=False),
    sa.Column("cancelled", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("progress", sa.Text),
    sa.Column("result", sa.Text),
)

builds = sa.Table(
    "builds",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("engine", sa.String(64)),
    sa.Column("engine_bytes", sa.BigInteger, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)

memos = sa.Table(
    "memos",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

shares = sa.Table(
    "shares",
    metadata,
    sa.Column("token_hash", sa.String(64), primary_key=True),
    sa.Column("comparison_id", sa.String(32), nullable=False, index=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
    sa.Column("revoked", sa.Boolean, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)

suites = sa.Table(
    "suites",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)

slots = sa.Table(
    "slots",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("heartbeat_at", sa.Double, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
)

# It has one row. See ownership.py.
identity = sa.Table(
    "identity",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    # The database was made before file stores had owners.
    sa.Column("upgraded", sa.Boolean, nullable=False),
    # When it became the owner of a store that already held files.
    sa.Column("adopted_at", sa.Double),
)
