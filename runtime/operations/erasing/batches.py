"""The small transactions in which an erasure writes, so that live calls go on between them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from cc2.runtime.store import Store, Transaction
from cc2.runtime.store.repositories.erasing import erased_threads

T = TypeVar("T")

THREADS = 25
CERTIFICATES = 100
ROWS = 250
# Taking a certificate out of the text index takes time by its length.
CERTIFICATE_CHARACTERS = 1_000_000
# Writers that wait for a SQLite file only look now and then whether it is free.
_SHORTEST_PAUSE_SECONDS = 0.005


def in_batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def certificate_batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """The ids of certificates with these lengths, in batches that are limited in number and in length."""
    batch, length = [], 0
    for identifier, size in sizes.items():
        batch.append(identifier)
        if (length := length + size) >= CERTIFICATE_CHARACTERS or len(batch) >= CERTIFICATES:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


@contextmanager
def writing(store: Store) -> Iterator[Transaction]:
    """One batch. Erasures that run at once take turns, and on SQLite other writers get a third of the time."""
    with store.write() as tx:
        began = time.monotonic()
        tx.lock(erased_threads.LOCK)
        yield tx
    if store.kind == "sqlite":
        time.sleep(max(_SHORTEST_PAUSE_SECONDS, (time.monotonic() - began) / 2))
