"""The SQL of the requests that callers have given an idempotency key."""

from typing import NamedTuple

from sqlalchemy import bindparam, delete, update

from ..statements import insert_row, select_fields
from ..tables import REQUESTS
from ..transactions import Transaction

# Replaces the digest of a request, or of a queued run, whose run was erased.
ERASED = "erased"


class RequestRow(NamedTuple):
    """`key` and `request` are digests. `details` is JSON, which may be encrypted, once the run has paused or ended."""

    key: str
    request: str
    run: str
    details: str | None = None


_IS_THE_KEY = REQUESTS.c.key == bindparam("digest")
_BY_KEY = select_fields(RequestRow, REQUESTS).where(_IS_THE_KEY)
_INSERT = insert_row(REQUESTS)
_SET_DETAILS = update(REQUESTS).where(REQUESTS.c.run == bindparam("of")).values(details=bindparam("text"))
_DELETE = delete(REQUESTS).where(_IS_THE_KEY)


def find(tx: Transaction, key: str, *, lock: bool = False) -> RequestRow | None:
    """With `lock`, it first waits for any transaction that is about to store the key, and keeps others from it."""
    if lock:
        tx.lock(f"request {key}", queued=True)
    return tx.row(RequestRow, _BY_KEY, digest=key)


def insert(tx: Transaction, row: RequestRow) -> None:
    tx.queue(_INSERT, **row._asdict())


def set_details(tx: Transaction, run_id: str, details: str) -> None:
    """Sets them for each request that started or resumed the run."""
    tx.queue(_SET_DETAILS, of=run_id, text=details)


def remove(tx: Transaction, key: str) -> None:
    tx.queue(_DELETE, digest=key)
