"""The runs that have been asked for over HTTP, for any worker to start."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "cc2_queued_runs",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("request", sa.String, nullable=False),
        sa.Column("run", sa.String, nullable=False),
        sa.Column("agent", sa.String, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("start", sa.String),
        sa.Column("error", sa.String),
    )
    waiting = sa.text("start IS NOT NULL")
    op.create_index(
        "cc2_queued_runs_waiting", "cc2_queued_runs", ["queued_at"], sqlite_where=waiting, postgresql_where=waiting
    )
