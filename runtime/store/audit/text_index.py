"""The index by which certificates are searched: adding to it, and taking erased data out of it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..repositories import certificate_search, derived_tables
from ..repositories import text_index as repository
from ..transactions import Transaction, TransactionSource
from . import follower
from .certificates import Certificate
from .search_terms import terms_of
from .verification import edited

# Between transactions, so that a writer in another process that waits for SQLite's lock gets it.
_PAUSE_SECONDS = 0.005


def _add(tx: Transaction, certificates: Sequence[Certificate]) -> None:
    if tx.kind != "memory":
        repository.add(tx, _terms(tx, certificates))
        repository.note_times(
            tx, {int(each.position or 0): each.time for each in certificates if type(each.time) is float}
        )


# A damaged certificate is indexed as it stands, so that a filter does not hide it.
TEXT_INDEX = follower.DerivedTable("text_index", _add, takes_damaged=True)


@contextmanager
def rewriting(tx: Transaction, positions: Iterable[int | None]) -> Iterator[None]:
    """Indexes anew the certificates that the block rewrites. Their runs must still name their users when it begins.

    On SQLite the old terms stay in the file until `compact`.
    """
    reached = 0 if tx.kind == "memory" else follower.hold(tx, TEXT_INDEX)
    indexed = [position for position in positions if position is not None and position <= reached]
    if tx.kind == "sqlite":
        before = _at(tx, indexed)
        if any(map(edited, before)):
            # What it said when it was indexed is not known, and FTS5 removes only the terms that it is given.
            repository.clear(tx)
            derived_tables.save_position(tx, TEXT_INDEX.name, 0)
            indexed = []
        else:
            repository.remove(tx, _terms(tx, before))
    yield
    repository.add(tx, _terms(tx, _at(tx, indexed)))


def compact(store: TransactionSource) -> None:
    """Rewrites SQLite's index without the terms that were removed, in small transactions."""
    begin = True
    while store.kind == "sqlite":
        with store.write() as tx:
            if not repository.merge(tx, begin=begin):
                return
        begin = False
        time.sleep(_PAUSE_SECONDS)


def _at(tx: Transaction, positions: Sequence[int]) -> list[Certificate]:
    return [Certificate(*row) for row in certificate_search.at_positions(tx, positions)]


def _terms(tx: Transaction, certificates: Sequence[Certificate]) -> dict[int, set[int]]:
    users = certificate_search.users_of(tx, {each.run for each in certificates})
    # On SQLite, a damaged position may be a fraction.
    placed = [each for each in certificates if isinstance(each.position, int)]
    return {each.position or 0: terms_of(each, users.get(each.run)) for each in placed}
