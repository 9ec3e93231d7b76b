"""The files of the last published program, with those that declare nothing but rules or tests."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("cc2_registry", sa.Column("files", sa.String))
