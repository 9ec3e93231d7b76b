"""The trace in which a run began, for its resumes to link to."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("cc2_runs", sa.Column("traceparent", sa.String))
