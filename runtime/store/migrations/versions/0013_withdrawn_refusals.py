"""When the change that a proof refused was mended or given up, and where an agent's key works."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("cc2_proofs", sa.Column("withdrawn_at", sa.Double))
    op.add_column("cc2_access_keys", sa.Column("way_in", sa.String))
