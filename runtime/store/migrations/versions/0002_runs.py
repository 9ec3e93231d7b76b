"""Runs, their pins and steps, and their threads' histories."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_runs()
    create_steps()
    op.create_table(
        "cc2_pins",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("run", "agent")),
        sa.Column("revision", sa.String, nullable=False),
    )
    op.create_index("cc2_pins_agent", "cc2_pins", ["agent", "run"])
    op.create_table(
        "cc2_events",
        sa.Column("thread", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("event", sa.String, nullable=False),
    )


def create_runs() -> None:
    required = ("kind", "agent", "revision", "runtime", "graph_version", "state")
    optional = ("thread_id", "live_thread", "behavior", "event", "worker", "user_id", "tenant_id", "last_certificate")
    op.create_table(
        "cc2_runs",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in required),
        *(sa.Column(name, sa.String) for name in optional),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("generation", "epoch")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("ready", "input_whole")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("started_at", "updated_at")),
        *(sa.Column(name, sa.Double) for name in ("lease_until", "ended_at")),
        sa.Column("error", sa.String),
        *(sa.Column(name, sa.String, nullable=False) for name in ("input", "output")),
    )
    partial_index("cc2_runs_live", "cc2_runs", ["live_thread"], unique=True)
    partial_index("cc2_runs_thread", "cc2_runs", ["thread_id", "id"])
    for column in ("agent", "state", "generation"):
        op.create_index(f"cc2_runs_{column}", "cc2_runs", [column, "id"])


def create_steps() -> None:
    required = ("run", "kind", "call_id", "actor", "revision", "tool", "state")
    contents = ("sentence", "facts", "details", "arguments", "result", "kept")
    op.create_table(
        "cc2_steps",
        sa.Column("id", sa.String, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in required),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("number", "version")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "updated_at")),
        *(sa.Column(name, sa.Double) for name in ("open_since", "ended_at")),
        *(sa.Column(name, sa.String) for name in ("certificate", "rule", "reviewer", "reason")),
        *(sa.Column(name, sa.String, nullable=False) for name in contents),
    )
    op.create_index("cc2_steps_run", "cc2_steps", ["run", "number"])
    partial_index("cc2_steps_open", "cc2_steps", ["open_since"])


def partial_index(name: str, table: str, columns: list[str], *, unique: bool = False) -> None:
    present = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, columns, unique=unique, sqlite_where=present, postgresql_where=present)
