"""Each thread's tenant, what encryption needs, and the progress of plans. Stored rows stay as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "cc2_threads",
        sa.Column("thread", sa.String, primary_key=True),
        sa.Column("tenant_id", sa.String),
        sa.Column("fingerprint", sa.String),
    )
    # Run ids sort by time, so the least is that of the run which began the thread.
    op.execute(
        "INSERT INTO cc2_threads (thread, tenant_id) SELECT thread_id, tenant_id FROM cc2_runs"
        " WHERE id IN (SELECT min(id) FROM cc2_runs WHERE thread_id IS NOT NULL GROUP BY thread_id)"
    )
    op.create_table(
        "cc2_key",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("fingerprint", sa.String, nullable=False),
    )
    op.create_table(
        "cc2_thread_secrets",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("thread", "digest")),
        sa.Column("value", sa.String, nullable=False),
    )
    op.create_table(
        "cc2_known_secrets",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("hint", sa.String, nullable=False),
    )
    op.create_table(
        "cc2_progress",
        sa.Column("run", sa.String, primary_key=True),
        sa.Column("progress", sa.String, nullable=False),
    )
