"""The hash chain: each link is the SHA-256 of the link before it and of one certificate's digest.

SQLite has one writer at a time, so a certificate is linked as it is written. On PostgreSQL that would make every
thread wait for every other, so certificates are written unsealed and `seal` links them in batches.
"""

from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import bindparam, delete, func, select, update

from . import blobs
from .backend import StoreKind
from .statements import Statement
from .tables import CERTIFICATES
from .transactions import Transaction

GENESIS = "0" * 64
KEPT_IN_MEMORY = 2_000
_TRIM_EVERY = 100
_SEAL_BATCH = 1_000

_column = CERTIFICATES.c
_LAST = Statement(
    select(_column.position, _column.link)
    .where(_column.position.is_not(None))
    .order_by(_column.position.desc())
    .limit(1)
)
_UNSEALED = Statement(
    select(_column.id, _column.digest).where(_column.position.is_(None)).order_by(_column.id).limit(_SEAL_BATCH)
)
_COUNT_UNSEALED = Statement(select(func.count()).where(_column.position.is_(None)))
_SEAL = Statement(
    update(CERTIFICATES).where(_column.id == bindparam("which")).values(position=bindparam("at"), link=bindparam("to"))
)
_TRIM = Statement(delete(CERTIFICATES).where(_column.position <= bindparam("through")))


class Transactions(Protocol):
    kind: StoreKind

    def read(self) -> Transaction: ...

    def write(self) -> Transaction: ...


@dataclass(frozen=True, slots=True)
class ChainState:
    """What the store claims, with nothing hashed again. `head` is None while the chain is empty."""

    length: int
    head: str | None
    unsealed: int


def next_link(link: str, digest: str) -> str:
    return blobs.digest(link + digest)


def extend(tx: Transaction, digest: str) -> tuple[int, str] | tuple[None, None]:
    """The position and link of a certificate that is about to be written, if it can be sealed now."""
    if tx.kind == "postgresql":
        return None, None
    position, link = tx.one(_LAST) or (0, GENESIS)
    if tx.kind == "memory" and position % _TRIM_EVERY == 0:
        tx.run(_TRIM, through=position - KEPT_IN_MEMORY)
    return position + 1, next_link(link, digest)


def seal(store: Transactions) -> None:
    """Links the certificates committed so far. Only other sealers wait for it."""
    while store.kind == "postgresql":
        with store.read() as tx:
            if not tx.value(_COUNT_UNSEALED):
                return
        with store.write() as tx:
            tx.lock("chain")
            position, link = tx.one(_LAST) or (0, GENESIS)
            sealed = []
            for row in tx.all(_UNSEALED):
                position, link = position + 1, next_link(link, row.digest)
                sealed.append({"which": row.id, "at": position, "to": link})
            tx.run_many(_SEAL, sealed)
        if len(sealed) < _SEAL_BATCH:
            return


def state(tx: Transaction) -> ChainState:
    position, link = tx.one(_LAST) or (0, None)
    return ChainState(position, link, tx.value(_COUNT_UNSEALED))
