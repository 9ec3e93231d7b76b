"""The hash chain: each link is the SHA-256 of the link before it and of one certificate's digest.

SQLite has one writer at a time, so a certificate is linked as it is written. On PostgreSQL that would make every
thread wait for every other, so certificates are written unsealed and `seal` links them in batches.
"""

from dataclasses import dataclass

from ..hashing import GENESIS, next_link
from ..repositories import certificates
from ..transactions import Transaction, TransactionSource

LOCK = "chain"
_SEAL_BATCH = 1_000


@dataclass(frozen=True, slots=True)
class ChainState:
    """The chain's length and head as stored, with nothing hashed again. `head` is None while the chain is empty."""

    length: int
    head: str | None
    unsealed: int


def seal(store: TransactionSource, *, wait: bool = True) -> None:
    """Links the certificates committed so far. Without `wait`, it leaves them to a process that is already sealing."""
    while store.kind == "postgresql":
        with store.lookup() as tx:
            if not certificates.unsealed(tx, limit=1):
                return
        with store.write() as tx:
            if wait:
                tx.lock(LOCK, queued=True)
            elif not tx.try_lock(LOCK):
                return
            head, digests = certificates.head_and_unsealed(tx, limit=_SEAL_BATCH)
            position, link = head or (0, GENESIS)
            links = {}
            for identifier, digest in digests.items():
                link = links[identifier] = next_link(link, digest)
            certificates.seal(tx, links, after=position)
        if len(links) < _SEAL_BATCH:
            return


def state(tx: Transaction) -> ChainState:
    position, link = certificates.head(tx) or (0, None)
    return ChainState(position, link, certificates.count_unsealed(tx))
