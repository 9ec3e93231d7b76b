"""The timeline of generations, with the runs that hold each."""

from dataclasses import dataclass
from typing import Literal

from ..composition.impact import Impact
from ..composition.inspection import Inspector
from ..registry import history
from ..registry.recent import Recent
from ..registry.records import Delta
from ..registry.registry import Registry
from ..running import reads
from ..running.records import Run
from ..store.transactions import Transaction
from . import runs
from .paging import PAGE_SIZE, Page

TIMELINE_PAGE = 12
_RUNS_SHOWN = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """An older generation drains while live runs hold it, and is then closed. `runs` holds the first few."""

    generation: history.Generation
    state: Literal["current", "draining", "closed"]
    held_by: int
    runs: list[Run]
    impact: Impact


@dataclass(frozen=True, slots=True, kw_only=True)
class GenerationDetail:
    entry: Entry
    changes: Page[Delta]
    change_count: int


class Timeline:
    """What a generation changed never changes, and working it out can take the whole program, so it is kept."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._impacts: Recent[Impact] = Recent(256)
        self._deltas: Recent[list[Delta]] = Recent(16)

    def page(self, tx: Transaction, *, before: int | None = None, limit: int = TIMELINE_PAGE) -> Page[Entry]:
        """Newest first. The first page goes on with older generations that still drain."""
        holders = reads.holders(tx)
        found = history.generations(tx, before=before, limit=limit)
        oldest = found[-1].number if found else 1
        if before is None:
            draining = sorted((number for number in holders if 0 < number < oldest), reverse=True)
            found += [history.generation(tx, number) for number in draining[:limit]]
        entries = [self._entry(tx, each, holders, _RUNS_SHOWN) for each in found]
        return Page(entries, str(oldest) if oldest > 1 else None)

    def detail(self, tx: Transaction, number: int, *, skip: int = 0) -> GenerationDetail:
        entry = self._entry(tx, history.generation(tx, number), reads.holders(tx), PAGE_SIZE)
        deltas = self._deltas.get(number, lambda: history.deltas(tx, number))
        end = skip + PAGE_SIZE
        changes = Page(deltas[skip:end], str(end) if end < len(deltas) else None)
        return GenerationDetail(entry=entry, changes=changes, change_count=len(deltas))

    def _entry(self, tx: Transaction, generation: history.Generation, holders: dict[int, int], shown: int) -> Entry:
        number = generation.number
        held_by = holders.get(number, 0)
        return Entry(
            generation=generation,
            state="current" if number == self._registry.current(tx) else "draining" if held_by else "closed",
            held_by=held_by,
            runs=runs.listing(tx, state="live", generation=number, limit=shown).items if held_by else [],
            impact=self._impacts.get(number, lambda: Inspector(self._registry).impact(tx, number)),
        )
