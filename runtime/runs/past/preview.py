"""Answers the gate's lookups in a read transaction, for a verdict that is only shown to a person."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Any

from cc2.compiler.semantics import MAX_SCANNED, MICROSECONDS, CallLookup, CallRecord, Sums, entry_of
from cc2.errors import Refused
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import call_events, call_indexes, secrets
from cc2.runtime.store.repositories.threads import EventRow

from ..stored import recorded_key
from .entries import StoredIndex, calls_in
from .records import as_seen_from, read_calls
from .shared import IndexDefinition, agents_in
from .threads import StoredThread

_LATEST = 100


class PreviewedCalls:
    """A `PastCalls` that writes and locks nothing. It uses a shared index that is there, and otherwise reads the calls.

    `callers` are the agents that have made calls on the thread. `refusal` is set once a lookup has been refused.
    """

    def __init__(self, tx: Transaction, generation: int, callers: Collection[str]) -> None:
        self._tx, self._generation, self._callers = tx, generation, callers
        self.refusal: Refused | None = None

    def sums(self, lookup: CallLookup) -> Sums | None:
        index = None if lookup.bound or lookup.index.reads_outcome else self._index(lookup)
        return None if index is None else index.sums(self._tx, lookup)

    def matches(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._calls(lookup, newest_first, sure=True)

    def doubts(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._calls(lookup, newest_first, sure=False)

    def said(self, thread: str) -> Sequence[Any]:
        return StoredThread(thread, None).said(self._tx)

    def _index(self, lookup: CallLookup) -> StoredIndex | None:
        """The shared index that holds just the lookup's calls, if there is one."""
        if lookup.others is None or lookup.actor is not None:
            return None
        tx, agents = self._tx, agents_in(self._tx, lookup.others, self._generation)
        if agents is not None and not set(agents).issuperset(self._callers):
            return None
        index = IndexDefinition(lookup.index, agents).stored(recorded_key(tx, secrets.key_fingerprint(tx)))
        row = call_indexes.find_shared(tx, index.id)
        return index if row is not None and row.filled_to is None else None

    def _calls(self, lookup: CallLookup, newest_first: bool, *, sure: bool) -> Iterator[CallRecord]:
        if (index := self._index(lookup)) is not None:
            ranges = (index.matches if sure else index.doubts)(self._tx, lookup)
            streams = (calls_in(self._tx, each, newest_first=newest_first, own_thread="") for each in ranges)
            yield from heapq.merge(*streams, key=attrgetter("index"), reverse=newest_first)
            return
        for call in sorted(self._every_call(lookup), key=attrgetter("index"), reverse=newest_first):
            entry = entry_of(lookup.index, call)
            if entry is None or (entry.shape == lookup.shape and entry.key != lookup.key):
                continue
            if sure == (entry.sure and entry.shape == lookup.shape):
                yield call

    def _every_call(self, lookup: CallLookup) -> list[CallRecord]:
        tx, tools, since = self._tx, lookup.index.tools, lookup.since or 0
        own = call_events.on_thread(tx, lookup.thread, tools, since=0, most=MAX_SCANNED)
        rows = [row for row in own if lookup.actor is None or row.counts_for([lookup.actor])]
        others = []
        if lookup.others is not None:
            agents = agents_in(tx, lookup.others, self._generation)
            others = call_events.starts_after(tx, since / MICROSECONDS - 1, agents, tools, most=MAX_SCANNED)
            rows += (
                row for row in others if row.thread != lookup.thread and (agents is None or row.counts_for(agents))
            )
        if max(len(own), len(others)) >= MAX_SCANNED:
            self.refusal = Refused("this rule reads too many calls to be judged before the call is approved")
            raise self.refusal
        calls = [
            call for call in read_calls(tx, {row.call for row in rows if row.call}).values() if not call.superseded
        ]
        return [call for call in as_seen_from(tx, "", calls) if call.index >= since]


class EarlierCalls(PreviewedCalls):
    """The calls that began before a moment. Where no index has them it reads just the latest, and is then `partial`."""

    def __init__(self, tx: Transaction, generation: int, before: float) -> None:
        super().__init__(tx, generation, ())
        self._before, self.partial = before, False

    def _calls(self, lookup: CallLookup, newest_first: bool, *, sure: bool) -> Iterator[CallRecord]:
        return (call for call in super()._calls(lookup, newest_first, sure=sure) if (call.at or 0) < self._before)

    def _every_call(self, lookup: CallLookup) -> list[CallRecord]:
        tx, since, others = self._tx, lookup.since or 0, lookup.others
        agents = None if others is None else agents_in(tx, others, self._generation)
        thread = lookup.thread if others is None else None
        rows = call_events.starts_before(tx, self._before, thread, lookup.index.tools, most=_LATEST)
        if len(rows) == _LATEST and (rows[-1].at or 0) * MICROSECONDS >= since:
            self.partial = True

        def counts(row: EventRow) -> bool:
            names = agents if row.thread != lookup.thread else None if lookup.actor is None else [lookup.actor]
            return names is None or row.counts_for(names)

        found = read_calls(tx, {row.call for row in rows if row.call and counts(row)}).values()
        calls = as_seen_from(tx, "", [call for call in found if not call.superseded])
        return [call for call in calls if call.index >= since]
