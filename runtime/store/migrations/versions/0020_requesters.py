"""The people other than its user who have had a part in a run."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("cc2_runs", sa.Column("requesters", sa.String))
