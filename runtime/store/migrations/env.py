"""Alembic's entry point. `schema.py` passes a connection that already holds the migration lock."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
