"""What each clause has made of each call, and the counts of that over time."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "cc2_clauses",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("holder_kind", sa.String, nullable=False),
        sa.Column("holder", sa.String, nullable=False),
        sa.Column("behavior", sa.String),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("first_judged", sa.Double, nullable=False),
        sa.Column("last_fired", sa.Double),
    )
    op.create_table(
        "cc2_clause_marks",
        sa.Column("clause", sa.String, primary_key=True),
        sa.Column("figure", sa.String, primary_key=True),
        sa.Column("time", sa.Double, primary_key=True),
        sa.Column("certificate", sa.String, primary_key=True),
        sa.Column("step", sa.String),
        sa.Column("answer", sa.String),
        sqlite_with_rowid=False,
    )
    op.create_index("cc2_clause_marks_step", "cc2_clause_marks", ["step"])
    op.create_table(
        "cc2_clause_counts",
        sa.Column("clause", sa.String, primary_key=True),
        sa.Column("span", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("start", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("figure", sa.String, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    is_short = sa.text("span < 86400")
    op.create_index(
        "cc2_clause_counts_short",
        "cc2_clause_counts",
        ["span", "start"],
        sqlite_where=is_short,
        postgresql_where=is_short,
    )
