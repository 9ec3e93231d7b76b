"""The columns by which a guard's calls are found: those past their time limit, and those that are asked for again."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for index, column, kind in (("cc2_steps_due", "due_at", sa.Double), ("cc2_steps_asked", "asked_as", sa.String)):
        op.add_column("cc2_steps", sa.Column(column, kind))
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(index, "cc2_steps", [column], sqlite_where=is_set, postgresql_where=is_set)
