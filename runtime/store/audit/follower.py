"""Keeps derived tables, such as the text index, up to date with the chain of certificates.

A verdict's transaction writes none of them. The follower adds a batch of certificates to a table and stores the
table's position in one transaction, so each is added once, however many processes follow and whenever one is killed.
A reader adds the `tail` that the table lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..repositories import certificates as repository
from ..repositories import derived_tables
from ..transactions import Transaction, TransactionSource
from . import chain, display
from .certificates import Certificate

# On SQLite, every other writer waits for a batch, which ends at this many certificates or characters.
BATCH, BATCH_CHARACTERS = 200, 500_000
_READ_AT_A_TIME = 20
# The most that a reader reads beyond a derived table.
MAX_TAIL = 500


@dataclass(frozen=True, slots=True)
class DerivedTable:
    """A table that is computed from certificates. `add` takes them in the chain's order.

    It is given only intact ones, unless it `takes_damaged`.
    """

    name: str
    add: Callable[[Transaction, Sequence[Certificate]], None]
    takes_damaged: bool = False


@dataclass(frozen=True, slots=True)
class Tail:
    """The intact certificates that a derived table lacks, oldest first.

    If there are too many to read, these are the newest, and `unread` counts the others. Whatever is computed from the
    table and the tail is then incomplete, and must say so.
    """

    certificates: list[Certificate]
    unread: int


def advance(store: TransactionSource, table: DerivedTable) -> bool:
    """Adds one batch to the table. True if more is left."""
    chain.seal(store, wait=False)
    with store.lookup() as tx:
        if derived_tables.position(tx, table.name) == _length(tx):
            return False
    with store.write() as tx:
        after, length = hold(tx, table), _length(tx)
        rows, reached = _next_batch(tx, after, length)
        if rows:
            table.add(tx, [Certificate(*row) for row in rows] if table.takes_damaged else _intact(tx, rows))
        derived_tables.save_position(tx, table.name, reached)
    return reached < length


def catch_up(store: TransactionSource, table: DerivedTable) -> None:
    while advance(store, table):
        pass


def hold(tx: Transaction, table: DerivedTable) -> int:
    """Keeps every follower from the table until this write transaction ends, and returns the table's position."""
    tx.lock(f"derived:{table.name}", queued=True)
    return derived_tables.position(tx, table.name)


def tail(tx: Transaction, table: DerivedTable) -> Tail:
    """Read the table in the same `Store.read` transaction, or a certificate may count twice."""
    reached, length = derived_tables.position(tx, table.name), _length(tx)
    after = max(reached, length - MAX_TAIL)
    unsealed = repository.newest_unsealed(tx, limit=MAX_TAIL)
    unread = after - reached + (repository.count_unsealed(tx) - MAX_TAIL if len(unsealed) == MAX_TAIL else 0)
    sealed = repository.sealed(tx, after=after, through=length, limit=MAX_TAIL)
    return Tail(_intact(tx, [*sealed, *unsealed[::-1]]), unread)


def _next_batch(tx: Transaction, after: int, length: int) -> tuple[list[repository.CertificateRow], int]:
    """With the position that it reaches. That is below `after` if the chain's tail was cut off, as new certificates
    will take those positions.
    """
    rows, characters = list[repository.CertificateRow](), 0
    while page := repository.sealed(tx, after=after, through=length, limit=_READ_AT_A_TIME):
        for row in page:
            rows.append(row)
            after, characters = row.position or length, characters + len(str(row.event))
            # On SQLite, a damaged position may be a fraction.
            if (len(rows) >= BATCH or characters >= BATCH_CHARACTERS) and isinstance(after, int):
                return rows, after
    return rows, length


def _length(tx: Transaction) -> int:
    head = repository.head(tx)
    return head.position if head else 0


def _intact(tx: Transaction, rows: Sequence[repository.CertificateRow]) -> list[Certificate]:
    return display.intact(tx, [Certificate(*row) for row in rows]) if rows else []
