"""The timeline of generations, with the runs that hold each."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from cc2.runtime.composition import Impact, Inspector
from cc2.runtime.registry import Delta, LruCache, Registry, history
from cc2.runtime.runs import Run, reads
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import reports

from ..activity import runs
from ..paging import PAGE_SIZE, Page
from . import generation_search

TIMELINE_PAGE = 6
_RUNS_SHOWN = 3


@dataclass(frozen=True, slots=True)
class PinningRun:
    """A live run that keeps a generation open."""

    id: str
    agent: str
    revision: str
    state: str
    ready: bool
    started_at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class TimelineEntry:
    """A generation in the timeline.

    An older generation drains while live runs hold it, and is then closed. `oldest` are the first few. What a
    search finds has no `impact`, and has the `causes` by which it reached the agent or coalition that was asked for.
    """

    generation: history.GenerationRecord
    state: Literal["current", "draining", "closed"]
    held_by: int
    oldest: list[PinningRun]
    impact: Impact | None
    causes: list[Delta]


@dataclass(frozen=True, slots=True, kw_only=True)
class GenerationDetail:
    """A generation with its changes and live runs."""

    entry: TimelineEntry
    runs: Page[Run]
    changes: Page[Delta]
    change_count: int


class Timeline:
    """Pages of generations. It caches each one's changes, which are fixed and may take the whole program to compute."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._impacts: LruCache[Impact] = LruCache(256)
        self._deltas: LruCache[list[Delta]] = LruCache(16)

    def page(self, tx: Transaction, *, before: int | None = None, limit: int = TIMELINE_PAGE) -> Page[TimelineEntry]:
        """Newest first. The first page goes on with older generations that still drain."""
        holders = reads.holders(tx)
        found = history.generations(tx, before=before, limit=limit)
        oldest = found[-1].number if found else 1
        if before is None:
            draining = sorted((number for number in holders if 0 < number < oldest), reverse=True)
            found += history.generations_among(tx, draining[:limit])
        return Page(self._entries(tx, found, holders), str(oldest) if oldest > 1 else None)

    def search(
        self, tx: Transaction, text: str, *, kind: str | None = None, before: int | None = None, limit: int = PAGE_SIZE
    ) -> Page[TimelineEntry]:
        found = generation_search.search(tx, self._registry, text, kind=kind, before=before, limit=limit)
        causes = {each.generation.number: each.causes for each in found.items}
        entries = self._entries(tx, [each.generation for each in found.items], reads.holders(tx), causes)
        return Page(entries, found.next)

    def detail(self, tx: Transaction, number: int, *, skip: int = 0) -> GenerationDetail:
        (entry,) = self._entries(tx, [history.generation(tx, number)], reads.holders(tx))
        held = runs.listing(tx, state="live", generation=number)
        deltas = self._deltas.get(number, lambda: history.deltas(tx, number))
        end = skip + PAGE_SIZE
        changes = Page(deltas[skip:end], str(end) if end < len(deltas) else None)
        return GenerationDetail(entry=entry, runs=held, changes=changes, change_count=len(deltas))

    def _entries(
        self,
        tx: Transaction,
        found: list[history.GenerationRecord],
        holders: dict[int, int],
        causes: Mapping[int, list[Delta]] | None = None,
    ) -> list[TimelineEntry]:
        current, oldest = self._registry.current(tx), defaultdict(list)
        for row in reports.oldest_live_runs(tx, _RUNS_SHOWN):
            oldest[row.generation].append(
                PinningRun(row.id, row.agent, row.revision, row.state, bool(row.ready), row.started_at)
            )
        return [
            TimelineEntry(
                generation=each,
                state="current" if each.number == current else "draining" if each.number in holders else "closed",
                held_by=holders.get(each.number, 0),
                oldest=oldest[each.number],
                impact=None if causes else self._impact(tx, each.number),
                causes=causes[each.number] if causes else [],
            )
            for each in found
        ]

    def _impact(self, tx: Transaction, number: int) -> Impact:
        return self._impacts.get(number, partial(Inspector(self._registry).impact, tx, number))
