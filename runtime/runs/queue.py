"""The queue of runs that a process with no app has asked for. Any worker starts each of them, once."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from cc2.errors import Refused, StoreError
from cc2.runtime.registry import Registry
from cc2.runtime.store import ENCRYPTED, KeyUnavailable, Store, ThreadErased, Transaction, hashing
from cc2.runtime.store.repositories import queued_runs, requests, runs, secrets
from cc2.runtime.store.repositories.erasing import erased_threads
from cc2.runtime.store.repositories.queued_runs import QueuedRunRow

from .errors import KeyReused, RuntimeUnavailable, ThreadBusy
from .lifecycle import ClaimedRun, StartRequest, checked_name, claim_new, new_run_id
from .pins import PinCache
from .services import RunServices
from .stored import column_text, reads, store_key

# A run that began long after it was asked for would surprise whoever asked.
QUEUE_SECONDS = 3_600
_EXPIRED = f"no worker started it within {QUEUE_SECONDS // 60} minutes"


@dataclass(frozen=True, slots=True)
class QueuedRun:
    """Where a run that was asked for stands: `queued`, `refused` if it will never start, or the state of the run."""

    run_id: str
    state: str
    output: Any = None
    error: str | None = None


def enqueue(registry: Registry, pins: PinCache, start: StartRequest, *, caller: str, idempotency_key: str) -> QueuedRun:
    """Queues the run, unless this caller has already done so under that key. It is pinned when a worker starts it."""
    for what, name in {
        "a thread id": start.thread_id,
        "a user id": start.user_id,
        "a tenant id": start.tenant_id,
    }.items():
        checked_name(what, name)
    key = _digest(json.dumps([caller, checked_name("an idempotency key", idempotency_key)]))
    text = json.dumps(start._asdict(), sort_keys=True)
    with registry.store.write() as tx:
        if (row := queued_runs.find(tx, key, lock=True)) is None:
            if start.thread_id is not None:
                erased_threads.refuse_if_erased(tx, start.thread_id)
            cipher = store_key(tx) if pins.of(tx, *registry.admit(tx, start.name)).secret_inputs else None
            if cipher is not None:
                secrets.record_key(tx, cipher.fingerprint)
            request = _digest(text) if cipher is None else ENCRYPTED + cipher.digest(text)
            row = QueuedRunRow(key, request, new_run_id(), start.name, tx.now(), column_text(text, cipher))
            queued_runs.insert(
                tx, row._replace(user_id=start.user_id, tenant_id=start.tenant_id, thread_id=start.thread_id)
            )
        elif _is_erased(tx, row):
            raise ThreadErased(f"that idempotency key led to run {row.run}, which was erased; it is not run again")
        elif row.request != (ENCRYPTED + store_key(tx).digest(text) if _is_keyed(row) else _digest(text)):
            raise KeyReused("that idempotency key was used for a different request; give each request its own")
        if row.start is not None:
            return (
                QueuedRun(row.run, "refused", error=_EXPIRED) if _has_expired(tx, row) else QueuedRun(row.run, "queued")
            )
        if row.error is not None:
            return QueuedRun(row.run, "refused", error=row.error)
        run = reads.run(tx, row.run)
        return QueuedRun(run.id, run.state, run.output, run.error)


def claim_queued(tx: Transaction, services: RunServices, key: str) -> ClaimedRun:
    """Takes a run off the queue and claims it. Raises `ThreadBusy` if another worker has."""
    row = queued_runs.find(tx, key, lock=True)
    if row is None or row.start is None:
        raise ThreadBusy("another worker has taken the run")
    if _has_expired(tx, row):
        raise Refused(_EXPIRED)
    text = store_key(tx).decrypt_text(row.start) if _is_keyed(row) else row.start
    queued_runs.end(tx, key)
    return claim_new(tx, services, StartRequest(**json.loads(text)), run_id=row.run)


def refuse_unless_temporary(store: Store, key: str, error: BaseException, cause: str) -> None:
    """Takes off the queue a run that could not be claimed, unless a later try or another worker might succeed."""
    if not isinstance(error, StoreError | ThreadBusy | RuntimeUnavailable | KeyUnavailable):
        with store.write() as tx:
            if (row := queued_runs.find(tx, key, lock=True)) and row.start is not None:
                queued_runs.end(tx, key, cause)


def _has_expired(tx: Transaction, row: QueuedRunRow) -> bool:
    return row.queued_at + QUEUE_SECONDS < tx.now()


def _is_erased(tx: Transaction, row: QueuedRunRow) -> bool:
    run = runs.find(tx, row.run)
    return row.request == requests.ERASED if run is None else hashing.is_alias(run.thread)


def _is_keyed(row: QueuedRunRow) -> bool:
    return row.request.startswith(ENCRYPTED)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
