"""The locks that a verdict takes on the keys that it reads and writes, in a way that cannot deadlock."""

from collections.abc import Iterable
from typing import Protocol

from cc2.errors import StoreError
from cc2.runtime.store import Transaction


class Preparation(Protocol):
    """Work that takes transactions of its own."""

    def step(self, tx: Transaction) -> bool:
        """Does the next part, and says whether that was the last."""


class StartOver(BaseException):
    """The verdict cannot be given in this transaction. It is no `Exception`, which the gate would turn into a denial.

    It is to be tried again, after the work `first` if there is any, unless the store has had a `failure`.
    """

    def __init__(self, *, first: Preparation | None = None, failure: StoreError | None = None) -> None:
        self.first, self.failure = first, failure


class KeyLocks:
    """The locks of one verdict, over all of its attempts.

    Which keys a verdict needs shows only as it is judged. So an attempt never waits for one on the way: if a lock is
    taken, it starts over. The next attempt begins by waiting for all that are known, in one order.
    """

    def __init__(self) -> None:
        # Whether each is shared.
        self._wanted: dict[str, bool] = {}

    @property
    def count(self) -> int:
        return len(self._wanted)

    def begin(self, tx: Transaction) -> None:
        for name, shared in sorted(self._wanted.items()):
            tx.lock(name, shared=shared, queued=True)

    def take(self, tx: Transaction, names: Iterable[str], *, shared: Iterable[str] = ()) -> None:
        new = {name: True for name in shared if name not in self._wanted}
        new |= {name: False for name in names if self._wanted.get(name, True)}
        self._wanted |= new
        if new and not tx.try_locks(new):
            raise StartOver
