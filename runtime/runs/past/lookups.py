"""Answers the gate's lookups from the store, inside the transaction that will also charge the call."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from cc2.compiler.semantics import Audience, CallIndex, CallLookup, CallRecord, Sums, entry_of
from cc2.errors import Refused, StoreError
from cc2.runtime.store import Key, Transaction
from cc2.runtime.store.repositories import call_indexes
from cc2.runtime.store.repositories.call_indexes import SharedIndexRow
from cc2.runtime.store.repositories.registry import registry_state

from ..stored import recorded_key
from .entries import StoredIndex, calls_in
from .locks import KeyLocks, StartOver
from .records import StoredCall
from .shared import Build, Drop, IndexDefinition, agents_in, definition_in, life_left
from .threads import StoredThread

# A call that is dated further ahead than this, in seconds, was made under a wrong clock, and holds no other back.
LONGEST_STEP_BACK = 90 * 24 * 3600
# Each takes a lock, and PostgreSQL has room for some thousands in all.
MOST_KEYS = 200


class Reader(NamedTuple):
    """Who looks up calls: an agent on a thread, about to call `tool`. A callee is named by its path.

    `callers` are the agents that have made calls on the thread. `restarted` is the earlier charge of this same call.
    `audiences` remembers the agents in each audience, and the generation at which they were found.
    """

    thread: StoredThread
    callers: Collection[str]
    audiences: dict[Audience, tuple[int, tuple[str, ...] | None]]
    agent: str = ""
    tool: str = ""
    restarted: CallRecord | None = None


class StoredCalls:
    """The `PastCalls` of one write transaction. What it has answered stays true until that transaction ends.

    It locks each key that it reads or writes. Any method may raise `StartOver`.
    """

    def __init__(self, tx: Transaction, reader: Reader, locks: KeyLocks) -> None:
        self._tx, self._reader, self._locks = tx, reader, locks
        tx.lock(registry_state.LOCK, shared=True, queued=True)
        locks.begin(tx)
        until = tx.now() + LONGEST_STEP_BACK
        self._status, covering = call_indexes.status_and_covering(tx, reader.agent.split("/"), reader.tool, until=until)
        self._covering = {row.id: row for row in covering}
        self._read: dict[str, SharedIndexRow] = {}
        self._sources: dict[tuple[str, str | None, Audience | None], list[StoredIndex]] = {}
        # The time of the newest call on any thread.
        self.latest_at = self._status.latest_at

    # What the gate asks

    def sums(self, lookup: CallLookup) -> Sums | None:
        # A coalition's member may count its own calls on the thread, and every member's elsewhere.
        leaves_some_out = lookup.others and lookup.actor and set(self._reader.callers) - {lookup.actor}
        if lookup.bound or lookup.index.reads_outcome or leaves_some_out:
            return None
        since, total = lookup.since or 0, Sums()
        with _starting_over_on_failure():
            for index in self._indexes(lookup):
                total = total.plus(index.sums(self._tx, lookup))
        if (own := self._reader.restarted) and own.index >= since:
            entry = entry_of(lookup.index, own)
            if entry and entry.sure and (entry.shape, entry.key) == (lookup.shape, lookup.key):
                return total.minus(Sums.of(entry.amount))
        return total

    def matches(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._calls(lookup, newest_first, sure=True)

    def doubts(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._calls(lookup, newest_first, sure=False)

    def said(self, thread: str) -> Sequence[Any]:
        return self._said

    @cached_property
    def _said(self) -> list[Any]:
        with _starting_over_on_failure():
            return self._reader.thread.said(self._tx)

    def _calls(self, lookup: CallLookup, newest_first: bool, *, sure: bool) -> Iterator[CallRecord]:
        tx, restarted = self._tx, self._reader.restarted
        with _starting_over_on_failure():
            streams = [
                calls_in(tx, entries, newest_first=newest_first, own_thread=lookup.thread)
                for index in self._indexes(lookup)
                for entries in (index.matches if sure else index.doubts)(tx, lookup)
            ]
            for call in heapq.merge(*streams, key=attrgetter("index"), reverse=newest_first):
                is_own = restarted is not None and (call.id, call.at) == (restarted.id, restarted.at)
                if not is_own and (call.thread != lookup.thread or call.counts_for(lookup.actor)):
                    yield call

    def _indexes(self, lookup: CallLookup) -> list[StoredIndex]:
        """The indexes that together hold the lookup's calls, each once, with its key locked in them."""
        wanted = (lookup.index.id, lookup.actor, lookup.others)
        if wanted not in self._sources:
            self._sources[wanted] = self._find_indexes(lookup)
        if lookup.others is not None:
            if self._locks.count > MOST_KEYS:
                raise Refused(f"one verdict may read at most {MOST_KEYS} keys across threads")
            shared = self._sources[wanted][0]
            self._lock_key(shared, self._read[shared.id], lookup.shape, lookup.key)
        return self._sources[wanted]

    def _find_indexes(self, lookup: CallLookup) -> list[StoredIndex]:
        if lookup.others is None:
            return [self._thread_index(lookup.index, lookup.actor)]
        agents = self._agents_in(lookup.others)
        found = [self._shared_index(IndexDefinition(lookup.index, agents), lookup.shape)]
        if agents is not None and not set(agents).issuperset(self._reader.callers):
            found.append(self._thread_index(lookup.index, lookup.actor, but=agents))
        return found

    def _agents_in(self, audience: Audience) -> tuple[str, ...] | None:
        generation, known = self._status.generation, self._reader.audiences.get(audience)
        if known is None or known[0] != generation:
            known = self._reader.audiences[audience] = generation, agents_in(self._tx, audience, generation)
        return known[1]

    def _thread_index(self, index: CallIndex, only: str | None = None, but: Collection[str] = ()) -> StoredIndex:
        self._locks.take(self._tx, [self._reader.thread.lock])
        return self._reader.thread.stored_index(self._tx, index, only=only, but=but)

    def _shared_index(self, definition: IndexDefinition, shape: str) -> StoredIndex:
        tx, index = self._tx, definition.stored(self._key)
        row = self._covering.get(index.id) or call_indexes.find_shared(tx, index.id)
        if row is None or row.filled_to is not None:
            raise StartOver(first=Build(definition, self._key, shape))
        self._read[row.id] = row
        if life_left(row, tx.now()) < 1 / 2 and tx.try_lock(f"life of {row.id}"):
            call_indexes.mark_read(tx, row.id, tx.now())
        return index

    @cached_property
    def _key(self) -> Key | None:
        """The store's key, on every thread, since an encrypted thread shares its limits with the others."""
        return recorded_key(self._tx, self._status.fingerprint)

    def _lock_key(self, index: StoredIndex, row: SharedIndexRow, shape: str, key: str) -> None:
        """Keys of different shapes may be equal for all that is known, so one of an unusual shape locks them all."""
        if index.shape(shape) == row.shape:
            self._locks.take(self._tx, [index.bucket(shape, key)], shared=[index.id])
        else:
            self._locks.take(self._tx, [index.id])

    # What the transaction writes

    def update_thread_indexes(self, indexes: Iterable[CallIndex]) -> None:
        for index in indexes:
            self._thread_index(index)

    def lock_for(self, call: StoredCall, *, outcomes_only: bool = False) -> list[StoredIndex]:
        """The shared indexes that must take in the reader's call, with the keys locked that it has or has had."""
        tx, found = self._tx, []
        for row in self._covering.values():
            if row.fingerprint != self._status.fingerprint or (
                row.id not in self._read and life_left(row, tx.now()) < 0
            ):
                raise StartOver(first=Drop(row))
            definition = definition_in(row.definition)
            left_to_build = row.filled_to is not None and (call.record.at or 0) > row.filled_to
            if left_to_build or (outcomes_only and not definition.index.reads_outcome):
                continue
            found.append(index := definition.stored(self._key))
            for entry in index.entries_of(call):
                self._lock_key(index, row, entry.shape, entry.key)
                # While no other verdict is under way, since each goes by the shape that it read at its start.
                if entry.sure and index.shape(entry.shape) != row.shape and tx.try_lock(registry_state.LOCK):
                    call_indexes.set_shape(tx, row.id, index.shape(entry.shape))
        return found


@contextmanager
def _starting_over_on_failure() -> Iterator[None]:
    """The gate turns an error into a denial. A store that fails must instead be tried again, or stop the run."""
    try:
        yield
    except StoreError as error:
        raise StartOver(failure=error) from None
