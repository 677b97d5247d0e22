"""The database's identity, by which a file store knows its owner."""

import secrets

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    identity = op.create_table(
        "identity",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("upgraded", sa.Boolean, nullable=False),
        sa.Column("adopted_at", sa.Double),
    )
    op.bulk_insert(identity, [{"id": secrets.token_hex(16), "upgraded": not context.config.attributes["is_new"]}])
