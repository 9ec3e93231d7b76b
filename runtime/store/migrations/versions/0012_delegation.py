"""The agents that have been delegated to, and the callers of each delegated call."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table("cc2_callees", sa.Column("agent", sa.String, primary_key=True))
    op.add_column("cc2_events", sa.Column("callers", sa.String))
