"""The SQL of threads and of their histories, which are lists of events."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from sqlalchemy import String, bindparam, text, update

from ..fenced_write import FencedWrite
from ..statements import insert_missing, insert_row, select_fields
from ..tables import EVENTS, THREADS
from ..transactions import Transaction


class ThreadRow(NamedTuple):
    """A thread that is named or encrypted. `fingerprint` is that of the key of an encrypted one."""

    thread: str
    tenant_id: str | None
    fingerprint: str | None


class EventRow(NamedTuple):
    """One event of a thread's history, as JSON text. Positions count from 0.

    `call`, `agent` and `tool` are set where a call starts or ends, and `at` where it starts. A delegated call has
    its `callers` too, outermost first and with slashes between.
    """

    thread: str
    position: int
    event: str
    kind: str | None = None
    call: str | None = None
    agent: str | None = None
    tool: str | None = None
    at: float | None = None
    callers: str | None = None

    def counts_for(self, agents: Collection[str]) -> bool:
        """Whether its call is one of theirs, or was made for one of them."""
        return self.agent in agents or any(name in agents for name in (self.callers or "").split("/"))


_BY_NAME = select_fields(ThreadRow, THREADS).where(THREADS.c.thread == bindparam("name"))
_INSERT = insert_missing(THREADS)
# A run that was given no thread keeps its history under its own id, so that thread is its tenant's.
_ENTER = text(
    "INSERT INTO cc2_threads (thread, tenant_id) SELECT :name, CASE WHEN count(*) = 0 THEN :tenant"
    " ELSE min(tenant_id) END FROM cc2_runs WHERE id = :name ON CONFLICT DO NOTHING"
).bindparams(bindparam("name", type_=String), bindparam("tenant", type_=String))
_SET_FINGERPRINT = update(THREADS).where(THREADS.c.thread == bindparam("name")).values(fingerprint=bindparam("key"))
_APPEND_EVENT = insert_row(EVENTS)
_EVENTS_SINCE = (
    select_fields(EventRow, EVENTS)
    .where(EVENTS.c.thread == bindparam("thread"), EVENTS.c.position >= bindparam("position"))
    .order_by(EVENTS.c.position)
)


def find(tx: Transaction, thread: str) -> ThreadRow | None:
    return tx.row(ThreadRow, _BY_NAME, name=thread)


def lock(tx: Transaction, thread: str) -> None:
    """Orders the starts of the thread's runs and all that its guards do. Take it before the registry's lock."""
    tx.lock(f"thread {thread}", queued=True)


def enter(tx: Transaction, thread: str, tenant: str | None) -> Callable[[], ThreadRow]:
    """Inserts the thread for the tenant unless it exists. The function that it returns gives the row as stored."""
    lock(tx, thread)
    tx.queue(_ENTER, name=thread, tenant=tenant)
    found = tx.queue(_BY_NAME, name=thread)
    return lambda: ThreadRow(*found.rows()[0])


def mark_encrypted(tx: Transaction, thread: str, tenant: str | None, fingerprint: str) -> None:
    """Records the key's fingerprint. `tenant` is used only if the thread has no row yet."""
    if not tx.run(_INSERT, thread=thread, tenant_id=tenant, fingerprint=fingerprint):
        tx.run(_SET_FINGERPRINT, name=thread, key=fingerprint)


def events(tx: Transaction, thread: str, *, since: int = 0) -> list[EventRow]:
    return tx.rows(EventRow, _EVENTS_SINCE, thread=thread, position=since)


def append_events(tx: Transaction, rows: Iterable[EventRow]) -> None:
    for row in rows:
        tx.queue(_APPEND_EVENT, **row._asdict())


def append_events_with(write: FencedWrite, rows: Iterable[EventRow]) -> None:
    for row in rows:
        write.add(_APPEND_EVENT, row._asdict())
