"""Graphs' checkpoints, which until this format were in LangGraph's own tables or file."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "cc2_checkpoints",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("thread", "kind")),
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("changes", sa.LargeBinary, nullable=False),
    )
    # An empty row marks what may have checkpoints there. No other thread ever reads them, so a new store cannot.
    for rows in (
        "SELECT DISTINCT thread_id, 'thread', 0, :empty FROM cc2_runs"
        " WHERE thread_id IS NOT NULL AND runtime NOT IN ('behaviors', 'coalition')",
        "SELECT id, 'run', 0, :empty FROM cc2_runs WHERE live_thread IS NOT NULL",
    ):
        empty = sa.bindparam("empty", b"", sa.LargeBinary)
        op.execute(sa.text(f"INSERT INTO cc2_checkpoints {rows}").bindparams(empty))
