"""The hash chain: each link is the SHA-256 of the link before it and of one certificate's digest.

SQLite has one writer at a time, so a certificate is linked as it is written. On PostgreSQL that would make every
thread wait for every other, so certificates are written unsealed and `seal` links them in batches.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

from sqlalchemy import ARRAY, BigInteger, String, bindparam, func, select, update

from ..backends.base import StoreKind
from ..repositories import blobs
from ..statements import Insert, Statement
from ..tables import CERTIFICATES
from ..transactions import Transaction

GENESIS = "0" * 64
KEPT_IN_MEMORY = 2_000
_TRIM_EVERY = 100
_SEAL_BATCH = 1_000

_column = CERTIFICATES.c
_NEWEST = (
    select(_column.position, _column.link)
    .where(_column.position.is_not(None))
    .order_by(_column.position.desc())
    .limit(1)
)
_LAST = Statement(_NEWEST)
_WAITING = select(_column.id, _column.digest).where(_column.position.is_(None)).order_by(_column.id)
_FIRST_UNSEALED, _UNSEALED = Statement(_WAITING.limit(1)), Statement(_WAITING.limit(_SEAL_BATCH))
_COUNT_UNSEALED = Statement(select(func.count()).where(_column.position.is_(None)))
_IDS, _LINKS = bindparam("ids", type_=ARRAY(String)), bindparam("links", type_=ARRAY(String))
_NEW = func.unnest(_IDS, _LINKS).table_valued("id", "link", with_ordinality="number").render_derived()
_SEAL = Statement(
    update(CERTIFICATES)
    .where(_column.id == _NEW.c.id)
    .values(position=bindparam("after", type_=BigInteger) + _NEW.c.number, link=_NEW.c.link)
)

# Each SQLite connection has `next_link` as a function.
APPEND = Insert(
    CERTIFICATES,
    computed={
        "position": func.coalesce(_NEWEST.with_only_columns(_column.position).scalar_subquery(), 0) + 1,
        "link": func.next_link(
            func.coalesce(_NEWEST.with_only_columns(_column.link).scalar_subquery(), GENESIS), bindparam("digest")
        ),
    },
)
TRIM_IN_MEMORY = f"""
    CREATE TRIGGER cc2_trim AFTER INSERT ON {CERTIFICATES.name} WHEN new.position % {_TRIM_EVERY} = 0
    BEGIN DELETE FROM {CERTIFICATES.name} WHERE position <= new.position - {KEPT_IN_MEMORY}; END
"""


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


def seal(store: Transactions, *, wait: bool = True) -> None:
    """Links the certificates committed so far. Only other sealers wait for it, or else leave the work to it."""
    while store.kind == "postgresql":
        with store.read() as tx:
            if not tx.one(_FIRST_UNSEALED):
                return
        with store.write() as tx:
            if wait:
                tx.lock("chain")
            elif not tx.try_lock("chain"):
                return
            position, link = tx.one(_LAST) or (0, GENESIS)
            rows = tx.all(_UNSEALED)
            links = list(accumulate((row.digest for row in rows), next_link, initial=link))[1:]
            tx.send(_SEAL, ids=[row.id for row in rows], links=links, after=position)
        if len(rows) < _SEAL_BATCH:
            return


def state(tx: Transaction) -> ChainState:
    position, link = tx.one(_LAST) or (0, None)
    return ChainState(position, link, tx.value(_COUNT_UNSEALED))
