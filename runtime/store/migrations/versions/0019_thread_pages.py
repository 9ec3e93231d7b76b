"""What the pages of threads need: the time of each user's message, and an index of the runs on named threads."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("cc2_events", sa.Column("said_at", sa.Double))
    for name, table, columns, where in (
        ("cc2_events_said_at", "cc2_events", ["thread", "said_at"], "said_at IS NOT NULL"),
        ("cc2_runs_named", "cc2_runs", ["id", "thread_id", "agent", "user_id"], "thread_id IS NOT NULL"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
