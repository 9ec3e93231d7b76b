"""Past calls in memory, indexed as they are added."""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from ...model import lineage
from ..past import Audience, CallIndex, CallLookup, CallRecord, CallStatus, Sums, microseconds
from .indexing import entry_of
from .timeline import CallTimeline, Row

# An index's id, and the agent whose calls these are, or None for everyone's.
_Whose: TypeAlias = tuple[str, str | None]
_Places: TypeAlias = list[tuple[CallTimeline, Row]]


class _Entries:
    """The entries that some calls have in one index, by shape and key, and by shape alone."""

    __slots__ = ("by_key", "by_shape")

    def __init__(self) -> None:
        self.by_key: dict[tuple[str, str, bool], CallTimeline] = {}
        self.by_shape: dict[str, CallTimeline] = {}

    def timelines(self, row: Row) -> tuple[CallTimeline, CallTimeline]:
        if (key := row.entry[:3]) not in self.by_key:
            self.by_key[key] = CallTimeline()
        if row.entry.shape not in self.by_shape:
            self.by_shape[row.entry.shape] = CallTimeline()
        return self.by_key[key], self.by_shape[row.entry.shape]

    def sure(self, lookup: CallLookup) -> CallTimeline | None:
        return self.by_key.get((lookup.shape, lookup.key, True))

    def doubtful(self, lookup: CallLookup) -> list[CallTimeline]:
        found = [timeline for shape, timeline in self.by_shape.items() if shape != lookup.shape and timeline]
        return [*found, unsure] if (unsure := self.by_key.get((lookup.shape, lookup.key, False))) else found


class _UnendedCall(NamedTuple):
    """A call that may yet end or restart, and where it stands in the indexes that ignore outcomes and in the others."""

    record: CallRecord
    charged: _Places
    by_outcome: _Places


class _ThreadLog:
    def __init__(self) -> None:
        self.entries: dict[_Whose, _Entries] = {}
        self.said: list[Any] = []
        self.open: dict[str, _UnendedCall] = {}


class CallLog:
    """The `PastCalls` of tests, of replays and of a thread in memory. It answers lookups in `indexes` only.

    A log of every thread is given `agents`, the scope path of each by its name. Any other refuses a lookup across
    threads. Calls of other threads that are dated after `until`, in microseconds, are left out.
    """

    def __init__(self, indexes: Iterable[CallIndex], *, agents: Mapping[str, str] | None = None) -> None:
        self._indexes = {index.id: index for index in indexes if agents is not None or not index.across}
        self._scopes = agents or {}
        self._audiences: dict[Audience, list[str]] = {}
        self._threads: dict[str, _ThreadLog] = {}
        self._of_agents: dict[_Whose, _Entries] = {}
        # For each agent, the names such as `lead/builder` under which its delegated calls are kept.
        self._paths: dict[str | None, set[str]] = {}
        self._count = 0
        self.until: int | None = None

    def add(self, call: CallRecord) -> None:
        """Adds the newest call, in any status, and gives it its `index`."""
        self._count += 1
        if self._indexes:
            call = call._replace(index=self._count)
            for agent in (*call.callers, call.agent) if call.callers else ():
                self._paths.setdefault(agent, set()).add(_path_of(call))
            charged = self._place(call, (index for index in self._indexes.values() if not index.reads_outcome))
            self._place_by_outcome(call, charged)

    def restart(self, thread: str, call_id: str, at: float | None) -> None:
        """Makes a call that has not ended the newest, with that time."""
        if opened := self._thread(thread).open.pop(call_id, None):
            for timeline, row in (*opened.charged, *opened.by_outcome):
                timeline.remove(row)
            self.add(opened.record._replace(at=at))

    def end(self, thread: str, call_id: str, status: CallStatus, result: Any = None) -> None:
        """Records the outcome of a call, if it is running or its outcome was unknown."""
        if opened := self._thread(thread).open.pop(call_id, None):
            for timeline, row in opened.by_outcome:
                timeline.remove(row)
            self._place_by_outcome(opened.record._replace(status=status, result=result), opened.charged)

    def say(self, thread: str, text: Any) -> None:
        self._thread(thread).said.append(text)

    def forget(self, thread: str) -> None:
        """Drops all of a finished thread that no other thread can read. Its name must not be used again."""
        self._threads.pop(thread, None)

    def said(self, thread: str) -> Sequence[Any]:
        return self._thread(thread).said

    def sums(self, lookup: CallLookup) -> Sums:
        total = None
        for entries, until in self._sources(lookup):
            if timeline := entries.sure(lookup):
                part = timeline.sums(lookup.since, until, lookup.bound)
                total = total.plus(part) if total else part
        # An agent's calls on this thread are among the thread's and among the agent's.
        for agent in self._agents(lookup.others) if lookup.others else ():
            twice = self._thread(lookup.thread).entries.get((lookup.index.id, agent))
            if total and twice and (timeline := twice.sure(lookup)):
                total = total.minus(timeline.sums(lookup.since, self.until, lookup.bound))
        return total or Sums()

    def matches(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        found = ((entries.sure(lookup), until) for entries, until in self._sources(lookup))
        streams = [each.calls(lookup.since, until, lookup.bound, newest_first) for each, until in found if each]
        return _merged(streams, lookup, newest_first)

    def doubts(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        streams = [
            each.calls(lookup.since, until, None, newest_first)
            for entries, until in self._sources(lookup)
            for each in entries.doubtful(lookup)
        ]
        return _merged(streams, lookup, newest_first) if streams else iter(())

    def _thread(self, name: str) -> _ThreadLog:
        return self._threads.get(name) or self._threads.setdefault(name, _ThreadLog())

    def _agents(self, audience: Audience) -> list[str]:
        if audience not in self._audiences:
            below = (name for name, path in self._scopes.items() if set(lineage(path)).intersection(audience.scopes))
            self._audiences[audience] = sorted({*audience.agents, *below})
        return self._with_paths(self._audiences[audience])

    def _with_paths(self, agents: list[str]) -> list[str]:
        return sorted(set(agents).union(*(self._paths.get(each, ()) for each in agents))) if self._paths else agents

    def _sources(self, lookup: CallLookup) -> list[tuple[_Entries, int | None]]:
        index = lookup.index.id
        if index not in self._indexes:
            raise LookupError(
                "the calls of other threads are not at hand" if lookup.others else "no such index is kept"
            )
        own, names = self._thread(lookup.thread).entries, self._with_paths([lookup.actor]) if lookup.actor else [None]
        found: list[tuple[_Entries, int | None]] = [(own[index, name], None) for name in names if (index, name) in own]
        for agent in self._agents(lookup.others) if lookup.others else ():
            found += [(entries, self.until)] if (entries := self._of_agents.get((index, agent))) else []
        return found

    def _place_by_outcome(self, call: CallRecord, charged: _Places) -> None:
        placed = self._place(call, (index for index in self._indexes.values() if index.reads_outcome))
        if call.status in ("running", "unknown"):
            self._thread(call.thread).open[call.id] = _UnendedCall(call, charged, placed)

    def _place(self, call: CallRecord, indexes: Iterable[CallIndex]) -> _Places:
        own, placed, path = self._thread(call.thread).entries, [], _path_of(call)
        time = math.inf if call.at is None else microseconds(call.at)
        for index in indexes:
            if (entry := entry_of(index, call)) is None:
                continue
            row = Row(time, call.index, call, entry)
            homes = [(own, None), (own, path), *([(self._of_agents, path)] if index.across else [])]
            for home, agent in homes:
                entries = home.get((index.id, agent)) or home.setdefault((index.id, agent), _Entries())
                for timeline in entries.timelines(row):
                    timeline.add(row)
                    placed.append((timeline, row))
        return placed


def _path_of(call: CallRecord) -> str:
    return "/".join((*call.callers, call.agent))


def _merged(streams: list[Iterator[CallRecord]], lookup: CallLookup, newest_first: bool) -> Iterator[CallRecord]:
    """One stream in order, with each call once, and without those of this thread that are not the actor's."""
    previous = None
    for call in (
        streams[0] if len(streams) == 1 else heapq.merge(*streams, key=attrgetter("index"), reverse=newest_first)
    ):
        if call is not previous and (call.counts_for(lookup.actor) or call.thread != lookup.thread):
            yield call
        previous = call
