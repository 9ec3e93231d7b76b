"""The marks of erased threads, and what an erasure needs to find the runs of a user, a tenant or a thread."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "cc2_erased_threads",
        sa.Column("alias", sa.String, primary_key=True),
        sa.Column("name", sa.String),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("certificate", sa.String, nullable=False),
        sa.Column("in_files", sa.Boolean, nullable=False),
    )
    for owner in ("user", "tenant", "thread"):
        op.add_column("cc2_runs", sa.Column(f"outer_{owner}", sa.String))
        op.add_column("cc2_queued_runs", sa.Column(f"{owner}_id", sa.String))
    op.create_index("cc2_queued_runs_run", "cc2_queued_runs", ["run"])
    erased = "substr(thread, 1, 11) = 'cc2-erased-'"
    for table, name, columns, condition in (
        ("cc2_erased_threads", "named", ["name"], "name IS NOT NULL"),
        ("cc2_erased_threads", "unfinished", ["alias"], "in_files"),
        ("cc2_events", "erased", ["at"], erased),
        ("cc2_index_entries", "erased", ["index_id", "at"], erased),
    ):
        where = sa.text(condition)
        op.create_index(f"{table}_{name}", table, columns, sqlite_where=where, postgresql_where=where)
