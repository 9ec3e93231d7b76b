"""The requests that callers have given an idempotency key."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "cc2_requests",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("request", sa.String, nullable=False),
        sa.Column("run", sa.String, nullable=False),
        sa.Column("details", sa.String),
    )
    op.create_index("cc2_requests_run", "cc2_requests", ["run"])
