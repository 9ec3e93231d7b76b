"""The runs that have been asked for over HTTP, for any worker to start."""

from typing import NamedTuple

from sqlalchemy import bindparam, update

from ..statements import insert_row, select_fields
from ..tables import QUEUED_RUNS
from ..transactions import Transaction


class QueuedRunRow(NamedTuple):
    """`key` and `request` are digests. `start` is JSON, which may be encrypted, until a worker takes or refuses it."""

    key: str
    request: str
    run: str
    agent: str
    queued_at: float
    start: str | None
    error: str | None = None
    user_id: str | None = None
    tenant_id: str | None = None
    thread_id: str | None = None


_column = QUEUED_RUNS.c
_EVERY = select_fields(QueuedRunRow, QUEUED_RUNS)
_BY_KEY = _EVERY.where(_column.key == bindparam("digest"))
_WAITING = _EVERY.where(_column.start.is_not(None)).order_by(_column.queued_at).limit(bindparam("most"))
_INSERT = insert_row(QUEUED_RUNS)
_END = update(QUEUED_RUNS).where(_column.key == bindparam("digest")).values(start=None, error=bindparam("cause"))


def find(tx: Transaction, key: str, *, lock: bool = False) -> QueuedRunRow | None:
    if lock:
        tx.lock(f"queued run {key}")
    return tx.row(QueuedRunRow, _BY_KEY, digest=key)


def waiting(tx: Transaction, *, limit: int) -> list[QueuedRunRow]:
    """Oldest first."""
    return tx.rows(QueuedRunRow, _WAITING, most=limit)


def insert(tx: Transaction, row: QueuedRunRow) -> None:
    tx.run(_INSERT, **row._asdict())


def end(tx: Transaction, key: str, error: str | None = None) -> None:
    """Takes it off the queue, and forgets its input. With no `error`, its run has started."""
    tx.run(_END, digest=key, cause=error)
