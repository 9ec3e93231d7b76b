"""The SQL of threads and of their histories, which are lists of events."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import String, bindparam, text, update

from cc2.errors import BadInput

from ..errors import ThreadErased
from ..fenced_write import FencedWrite
from ..hashing import ALIAS_PREFIX, is_alias, thread_alias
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
    said_at: float | None = None

    def counts_for(self, agents: Collection[str]) -> bool:
        """Whether its call is one of theirs, or was made for one of them."""
        return self.agent in agents or any(name in agents for name in (self.callers or "").split("/"))


_BY_NAME = select_fields(ThreadRow, THREADS).where(THREADS.c.thread == bindparam("name"))
_INSERT = insert_missing(THREADS)
# A run that was given no thread keeps its history under its own id, so that thread is its tenant's.
_ENTER = text(
    "INSERT INTO cc2_threads (thread, tenant_id) SELECT :name, (SELECT CASE WHEN count(*) = 0 THEN :tenant"
    " ELSE min(tenant_id) END FROM cc2_runs WHERE id = :name)"
    " WHERE NOT EXISTS (SELECT 1 FROM cc2_erased_threads WHERE alias = :alias) ON CONFLICT DO NOTHING"
).bindparams(*(bindparam(name, type_=String) for name in ("name", "tenant", "alias")))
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
    """Inserts the thread for the tenant unless it exists or was erased.

    The function that it returns gives the row as stored, or raises `ThreadErased`.
    """
    if is_alias(thread):
        raise BadInput(f"a thread id cannot begin with {ALIAS_PREFIX}, which marks the threads that were erased")
    lock(tx, thread)
    tx.queue(_ENTER, name=thread, tenant=tenant, alias=thread_alias(thread, tx.alias_key))
    found = tx.queue(_BY_NAME, name=thread)

    def entered() -> ThreadRow:
        if not (rows := found.rows()):
            raise ThreadErased
        return ThreadRow(*rows[0])

    return entered


def mark_encrypted(tx: Transaction, thread: str, tenant: str | None, fingerprint: str) -> None:
    """Records the key's fingerprint. `tenant` is used only if the thread has no row yet."""
    if not tx.run(_INSERT, thread=thread, tenant_id=tenant, fingerprint=fingerprint):
        tx.run(_SET_FINGERPRINT, name=thread, key=fingerprint)


def events(tx: Transaction, thread: str, *, since: int = 0) -> list[EventRow]:
    return tx.rows(EventRow, _EVENTS_SINCE, thread=thread, position=since)


def append_events(tx: Transaction, rows: Iterable[EventRow]) -> None:
    """Users' messages among them are all dated now."""
    now = None
    for row in rows:
        if row.kind == "said":
            now = now or tx.now()
        tx.queue(_APPEND_EVENT, **row._replace(said_at=now if row.kind == "said" else None)._asdict())


def insert_events(tx: Transaction, rows: Sequence[EventRow]) -> None:
    """As `append_events`, in one statement."""
    tx.run_many(_APPEND_EVENT, [row._asdict() for row in rows])


def append_events_with(write: FencedWrite, rows: Iterable[EventRow]) -> None:
    for row in rows:
        write.add(_APPEND_EVENT, row._asdict())
