"""The SQL that finds, among the events of all threads, those of calls and of what users have said."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Select, bindparam, exists, literal_column

from ..statements import select_fields
from ..tables import ERASED_THREADS, EVENTS
from ..transactions import Transaction
from .threads import EventRow

# The kind of the one event that remains of an erased call.
ERASED_CALL = "erased_call"

_event = EVENTS.c
_ROWS = select_fields(EventRow, EVENTS)
_ON_THREAD = _ROWS.where(_event.thread == bindparam("thread")).order_by(_event.position)
_SAID = _ON_THREAD.where(_event.kind == literal_column("'said'"))
_OF_CALLS = (
    _ROWS.add_columns(exists().where(ERASED_THREADS.c.name == _event.thread))
    .where(_event.call.in_(bindparam("calls", expanding=True)))
    .order_by(_event.position)
)
_OF_ANY_CALL = _ON_THREAD.where(_event.position >= bindparam("since"), _event.tool.is_not(None))
_STARTS = _ROWS.where(_event.at > bindparam("after")).order_by(_event.at)


def said(tx: Transaction, thread: str) -> list[EventRow]:
    return tx.rows(EventRow, _SAID, thread=thread)


def of_calls(tx: Transaction, calls: Collection[str]) -> list[tuple[EventRow, bool]]:
    """The starts, restarts and ends of these calls, each thread's in order, and whether the thread is being erased."""
    rows = tx.all(_OF_CALLS, calls=list(calls)) if calls else []
    return [(EventRow(*row[:-1]), bool(row[-1])) for row in rows]


def erased_call_id(alias: str, position: int) -> str:
    """What the call that began there is called once it is erased. Its own id may be a digest of its arguments."""
    return f"{alias}:{position}"


def on_thread(tx: Transaction, thread: str, tools: Sequence[str] | None, *, since: int, most: int) -> list[EventRow]:
    """The starts and ends of a thread's calls of these tools, or of any, from the position `since` on."""
    return tx.rows(EventRow, _made_by(_OF_ANY_CALL, None, tools).limit(most), thread=thread, since=since)


def starts_after(
    tx: Transaction, after: float, agents: Sequence[str] | None, tools: Sequence[str] | None, *, most: int
) -> list[EventRow]:
    """The next `most` starts and restarts of calls in order of time, and any more at the time of the last.

    Beside the calls of `agents` it gives every delegated one, so see `EventRow.counts_for`.
    """
    starts = _made_by(_STARTS, agents, tools)
    rows = tx.rows(EventRow, starts.limit(most), after=after)
    return rows if len(rows) < most else tx.rows(EventRow, starts.where(_event.at <= rows[-1].at), after=after)


def starts_before(
    tx: Transaction, before: float, thread: str | None, tools: Sequence[str] | None, *, most: int
) -> list[EventRow]:
    """The last `most` starts and restarts of calls before a time, on one thread or on any, newest first."""
    if thread is None:
        starts = _ROWS.where(_event.at < before).order_by(_event.at.desc())
    else:
        # The sum keeps the database to the thread's own events.
        starts = _ROWS.where(_event.thread == thread, _event.at + 0 < before).order_by(_event.position.desc())
    return tx.rows(EventRow, _made_by(starts, None, tools).limit(most))


def _made_by(rows: Select[Any], agents: Sequence[str] | None, tools: Sequence[str] | None) -> Select[Any]:
    rows = rows if agents is None else rows.where(_event.agent.in_(agents) | _event.callers.is_not(None))
    return rows if tools is None else rows.where(_event.tool.in_(tools))
