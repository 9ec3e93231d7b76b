"""Deletes what was kept of erased calls for limits across threads, once no window reaches it."""

import itertools

from cc2.compiler.semantics import MAX_WINDOW_DAYS

from ..store import Store
from ..store.repositories.erasing import erased_threads, rows

# How often a worker does a batch.
SWEEP_SECONDS = 3
_ROWS = 250
# A day more than any rule can look back, for clocks that differ.
_LONGEST_WINDOW = (MAX_WINDOW_DAYS + 1) * 24 * 3600


def delete_expired(store: Store, *, batches: int | None = None) -> None:
    """Deletes all of it, or that many batches. Mostly it only reads."""
    for _ in itertools.islice(itertools.count(), batches):
        with store.lookup() as tx:
            found = rows.expired(tx, longest_window=_LONGEST_WINDOW, most=_ROWS)
        if not any(found):
            return
        with store.write() as tx:
            tx.lock(erased_threads.LOCK)
            rows.delete_expired(tx, found)
