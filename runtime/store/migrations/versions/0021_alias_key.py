"""The random key of erased threads' aliases."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("cc2_registry", sa.Column("alias_key", sa.String))
    op.execute(sa.text("UPDATE cc2_registry SET alias_key = :key").bindparams(key=secrets.token_hex(32)))
