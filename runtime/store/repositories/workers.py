"""Workers, the processes that run agents: which are alive, on which generation, and what each has registered."""

import json
import os
import socket
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, select, update

from ..statements import select_fields, upsert_row
from ..tables import BLOBS, WORKERS
from ..transactions import Transaction
from . import blobs

FORGET_AFTER_SECONDS = 24 * 3600


class WorkerRow(NamedTuple):
    """A worker. `problem` says why it cannot serve the current generation. `manifest` is a blob's digest."""

    id: str
    host: str
    pid: int
    started_at: float
    seen_at: float
    expires_at: float
    generation: int | None
    problem: str | None
    manifest: str | None


_column = WORKERS.c
_ALIVE = _column.expires_at > bindparam("now")
_ANNOUNCE = upsert_row(WORKERS)
_STARTED_AT = select(_column.started_at).where(_column.id == bindparam("id"))
_BEAT = (
    update(WORKERS)
    .where(_column.id == bindparam("worker"))
    .values({name: bindparam(name) for name in ("seen_at", "expires_at", "generation", "problem")})
)
_LEAVE = update(WORKERS).where(_column.id == bindparam("worker")).values(expires_at=bindparam("now"))
_FORGET = delete(WORKERS).where(_column.expires_at < bindparam("before"))
_LIVE = select_fields(WorkerRow, WORKERS).where(_ALIVE).order_by(_column.started_at)
_MANIFESTS = (
    select(_column.id, BLOBS.c.content)
    .join_from(WORKERS, BLOBS, _column.manifest == BLOBS.c.digest)
    .where(_ALIVE)
    .order_by(_column.started_at)
)
_LATEST_MANIFEST = (
    select(BLOBS.c.content)
    .join_from(WORKERS, BLOBS, _column.manifest == BLOBS.c.digest)
    .order_by(_column.seen_at.desc())
    .limit(1)
)


def announce(tx: Transaction, worker: str, *, manifest: Any, lease: float, generation: int | None = None) -> None:
    """Registers this process, or its new manifest. It counts as live for `lease` seconds."""
    now = tx.now()
    tx.run(_FORGET, before=now - FORGET_AFTER_SECONDS)
    tx.run(
        _ANNOUNCE,
        id=worker,
        host=socket.gethostname(),
        pid=os.getpid(),
        started_at=tx.value(_STARTED_AT, id=worker) or now,
        seen_at=now,
        expires_at=now + lease,
        generation=generation,
        problem=None,
        manifest=_put_manifest(tx, manifest),
    )


def _put_manifest(tx: Transaction, manifest: Any) -> str | None:
    return None if manifest is None else blobs.put(tx, json.dumps(manifest, sort_keys=True))


def beat(tx: Transaction, worker: str, *, lease: float, generation: int | None, problem: str | None = None) -> bool:
    """Renews the worker's lease. False when the worker is not known, and must announce itself again."""
    now = tx.now()
    return tx.run(_BEAT, worker=worker, seen_at=now, expires_at=now + lease, generation=generation, problem=problem) > 0


def leave(tx: Transaction, worker: str) -> None:
    tx.run(_LEAVE, worker=worker, now=tx.now())


def live(tx: Transaction) -> list[WorkerRow]:
    return tx.rows(WorkerRow, _LIVE, now=tx.now())


def manifests(tx: Transaction) -> dict[str, Any]:
    return {worker: json.loads(content) for worker, content in tx.all(_MANIFESTS, now=tx.now())}


def latest_manifest(tx: Transaction) -> Any:
    """The manifest of the worker that was seen last, live or not."""
    return json.loads(tx.value(_LATEST_MANIFEST) or "null")
