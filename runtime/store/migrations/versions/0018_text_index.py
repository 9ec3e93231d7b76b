"""The index by which certificates are searched, and those that find runs by user and by the end of their id."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE cc2_text_index USING fts5(terms, content='', detail=none, tokenize=ascii)")
    else:
        op.execute("CREATE TABLE cc2_text_index (position bigint PRIMARY KEY, terms smallint[] NOT NULL)")
        op.execute("CREATE INDEX cc2_text_index_terms ON cc2_text_index USING gin (terms)")
    op.create_table(
        "cc2_chain_blocks",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("earliest", sa.Double, nullable=False),
        sa.Column("latest", sa.Double, nullable=False),
    )
    has_user = sa.text("user_id IS NOT NULL")
    op.create_index("cc2_runs_user", "cc2_runs", ["user_id", "id"], sqlite_where=has_user, postgresql_where=has_user)
    op.create_index("cc2_runs_short_id", "cc2_runs", [sa.text("substr(id, 16)")])
