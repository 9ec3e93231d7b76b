"""When a waiting step expires, and the tables of notices."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("cc2_steps", sa.Column("expires_at", sa.Double))
    is_set = sa.text("expires_at IS NOT NULL")
    op.create_index("cc2_steps_expiring", "cc2_steps", ["expires_at"], sqlite_where=is_set, postgresql_where=is_set)
    op.create_table("cc2_notices", *_notice())
    op.create_table(
        "cc2_destinations",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "cc2_deliveries",
        sa.Column("destination", sa.String, primary_key=True),
        *_notice(),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
    )
    op.create_index("cc2_deliveries_due", "cc2_deliveries", ["destination", "due_at"])
    op.create_table(
        "cc2_webhook_secret",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("secret", sa.String, nullable=False),
    )


def _notice() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("run", sa.String, nullable=False),
        sa.Column("step", sa.String),
    ]
