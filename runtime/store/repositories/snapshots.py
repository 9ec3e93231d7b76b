"""The SQL of snapshots, each of which is what a long thread's events add up to under one agent's plan."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, literal_column, null, select, union_all

from ..fenced_write import FencedWrite
from ..statements import select_fields, upsert_row
from ..tables import EVENTS, SNAPSHOTS
from ..transactions import Transaction
from .threads import EventRow


class SnapshotRow(NamedTuple):
    """`state` is JSON that may be encrypted. It stands for the events before `position`, under the digest `plan`."""

    thread: str
    agent: str
    plan: str
    position: int
    state: str


_snapshot = SNAPSHOTS.c
_KIND = "snapshot"
_IS_USEFUL = (
    _snapshot.thread == bindparam("thread"),
    _snapshot.agent == bindparam("agent"),
    _snapshot.plan == bindparam("plan"),
    _snapshot.position >= bindparam("least"),
)
_START = func.coalesce(select(_snapshot.position).where(*_IS_USEFUL).scalar_subquery(), bindparam("since"))
# The snapshot comes in the form of an event's row, so that one statement reads both.
_WITH_LATER_EVENTS = union_all(
    select_fields(EventRow, EVENTS).where(EVENTS.c.thread == bindparam("thread"), EVENTS.c.position >= _START),
    select(_snapshot.thread, _snapshot.position, _snapshot.state, literal_column(f"'{_KIND}'"), *[null()] * 6).where(
        *_IS_USEFUL
    ),
).order_by("position")
_LATER_EVENTS = select(func.max(EVENTS.c.position) + 1 - _START).where(EVENTS.c.thread == bindparam("thread"))
_SAVE = upsert_row(SNAPSHOTS)


def with_later_events(
    tx: Transaction, thread: str, agent: str, plan: str, *, least: int, since: int
) -> tuple[SnapshotRow | None, list[EventRow]]:
    """The snapshot if its position is at `least` that, and the events after it. With none, those from `since` on."""
    rows = tx.rows(EventRow, _WITH_LATER_EVENTS, thread=thread, agent=agent, plan=plan, least=least, since=since)
    found = (SnapshotRow(thread, agent, plan, row.position, row.event) for row in rows if row.kind == _KIND)
    return next(found, None), [row for row in rows if row.kind != _KIND]


def count_later_events(tx: Transaction, thread: str, agent: str, plan: str) -> int:
    """The number of events after the snapshot, or of all if there is none."""
    return int(tx.value(_LATER_EVENTS, thread=thread, agent=agent, plan=plan, least=0, since=0) or 0)


def save(tx: Transaction, row: SnapshotRow) -> None:
    tx.queue(_SAVE, **row._asdict())


def save_with(write: FencedWrite, row: SnapshotRow) -> None:
    write.add(_SAVE, row._asdict())
