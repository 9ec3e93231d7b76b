"""What rules need to find past calls: columns that describe each event, indexes of calls, and threads' snapshots."""

import json
import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_PAGE = sa.text(
    "SELECT thread, position, event FROM cc2_events WHERE (thread, position) > (:thread, :position)"
    " ORDER BY thread, position LIMIT 500"
)
# A step that no person has answered was allowed when it was made. Any other was allowed by its last verdict or, if a
# later certificate has replaced that, before it was last changed.
_ALLOWED_AT = sa.text(
    "SELECT s.id, CASE WHEN c.outcome = 'allow' AND s.reviewer IS NOT NULL THEN c.time"
    " WHEN s.reviewer IS NULL THEN s.created_at ELSE s.updated_at END"
    " FROM cc2_steps s LEFT JOIN cc2_certificates c ON c.id = s.certificate WHERE s.id IN :ids"
).bindparams(sa.bindparam("ids", expanding=True))
_DESCRIBE = sa.text(
    "UPDATE cc2_events SET kind = :kind, call = :call, agent = :agent, tool = :tool, at = :at"
    " WHERE thread = :thread AND position = :position"
)
# Earlier releases did not keep what users wrote. A withheld message stops a rule from taking that for silence.
_WITHHOLD_SAID = sa.text(
    "INSERT INTO cc2_events (thread, position, event, kind)"
    " SELECT t.thread_id, (SELECT COUNT(*) FROM cc2_events e WHERE e.thread = t.thread_id), :event, 'said'"
    " FROM (SELECT DISTINCT thread_id FROM cc2_runs WHERE thread_id IS NOT NULL) t"
).bindparams(event=json.dumps({"is": "said", "text": {"$cc2": "withheld"}, "nulls": True}))


def upgrade() -> None:
    for name in ("kind", "call", "agent", "tool"):
        op.add_column("cc2_events", sa.Column(name, sa.String))
    op.add_column("cc2_events", sa.Column("at", sa.Double))
    _describe_events(op.get_bind())
    op.execute(_WITHHOLD_SAID)
    _partial_index("cc2_events_at", ["at"], "at IS NOT NULL")
    _partial_index("cc2_events_call", ["call"], "call IS NOT NULL")
    _partial_index("cc2_events_said", ["thread", "position"], "kind = 'said'")
    op.create_table(
        "cc2_shared_indexes",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("definition", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("shape", sa.String, nullable=False),
        sa.Column("filled_to", sa.Double),
        sa.Column("read_at", sa.Double, nullable=False),
    )
    op.create_table("cc2_indexed_tools", *_keys("agent", "tool", "index_id"))
    op.create_table(
        "cc2_thread_indexes", *_keys("thread", "index_id"), sa.Column("position", sa.Integer, nullable=False)
    )
    op.create_table(
        "cc2_index_entries",
        *_keys("index_id", "bucket"),
        sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
        *_keys("thread"),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("call", sa.String, nullable=False),
        sa.Column("shape", sa.String, nullable=False),
        sa.Column("sums", sa.String),
    )
    op.create_index("cc2_index_entries_shape", "cc2_index_entries", ["index_id", "shape", "at", "thread"])
    op.create_table(
        "cc2_snapshots",
        *_keys("thread", "agent"),
        sa.Column("plan", sa.String, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("state", sa.String, nullable=False),
    )


def _keys(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String, primary_key=True) for name in names]


def _partial_index(name: str, columns: list[str], where: str) -> None:
    op.create_index(name, "cc2_events", columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _describe_events(connection: sa.Connection) -> None:
    """Fills in the new columns. A call's time is its step's, made to rise along its thread."""
    thread, position, latest = "", -1, 0.0
    begun: dict[str, dict[str, Any]] = {}
    while page := connection.execute(_PAGE, {"thread": thread, "position": position}).all():
        events = [json.loads(row.event) for row in page]
        ids = [event["id"] for event in events if event["is"] == "call_started"]
        times = {row[0]: row[1] for row in connection.execute(_ALLOWED_AT, {"ids": ids})}
        described = []
        for row, event in zip(page, events, strict=True):
            if row.thread != thread:
                thread, latest, begun = row.thread, 0.0, {}
            position, call, at = row.position, event.get("id"), None
            if event["is"] == "call_started":
                begun[call] = event
                at = latest = round(max(times.get(call) or time.time(), latest + 1e-6), 6)
            start = begun.get(call, {})
            columns = {"kind": event["is"], "call": call, "agent": start.get("actor"), "tool": start.get("tool")}
            described.append({**columns, "at": at, "thread": thread, "position": position})
        connection.execute(_DESCRIBE, described)
