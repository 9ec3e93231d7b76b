"""Calls in the order of their times, from which any span is summed or listed without reading the others."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from ...model import RELATIONS
from ..past import CallRecord, Entry, Sums
from ..values import Amount

Bound: TypeAlias = tuple[str, Amount]

# A span of fewer calls than this is read one by one.
_SMALLEST_BLOCK = 16


class Row(NamedTuple):
    """A call in a timeline. `time` is in microseconds, and is infinite for a call that has none."""

    time: float
    order: int
    call: CallRecord
    entry: Entry


class _Block(NamedTuple):
    """A span's ranks in ascending order, and the sums of the first n calls in that order."""

    ranks: list[Amount]
    running: list[Sums]

    def sums(self, bound: Bound) -> Sums:
        operator, limit = bound
        below = self.running[(bisect_left if operator in ("<", ">=") else bisect_right)(self.ranks, limit)]
        return below if operator in ("<", "<=") else self.running[-1].minus(below)


class CallTimeline:
    """A sorted list of calls with running sums.

    A bound on the rank is answered as in a merge sort tree: the span is cut into aligned blocks whose lengths are
    powers of two, and each block is sorted by rank when it is first needed.
    """

    __slots__ = ("_blocks", "_in_order", "_rows", "_running")

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._running = [Sums()]
        self._blocks: dict[tuple[int, int], _Block] = {}
        # Whether the order by time is also the order in which the calls were made. A clock may be set back.
        self._in_order = True

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, row: Row) -> None:
        rows = self._rows
        if not rows or (rows[-1].time <= row.time and rows[-1].order < row.order):
            rows.append(row)
            return
        place = bisect_left(rows, row[:2])
        if (place and rows[place - 1].order > row.order) or (place < len(rows) and rows[place].order < row.order):
            self._in_order = False
        self._forget_from(place)
        rows.insert(place, row)

    def remove(self, row: Row) -> None:
        place = bisect_left(self._rows, row[:2])
        self._forget_from(place)
        del self._rows[place]

    def sums(self, since: int | None, until: int | None, bound: Bound | None) -> Sums:
        start, stop = self._span(since, until)
        if bound is None:
            running = self._running
            for row in self._rows[len(running) - 1 : stop]:
                running.append(running[-1].plus(Sums.of(row.entry.amount)))
            return running[stop].minus(running[start])
        total = Sums()
        for first, size in _aligned(start, stop):
            total = total.plus(self._bounded_sums(first, size, bound))
        return total

    def calls(
        self, since: int | None, until: int | None, bound: Bound | None, newest_first: bool
    ) -> Iterator[CallRecord]:
        start, stop = self._span(since, until)
        if bound is None:
            places = iter(range(stop - 1, start - 1, -1) if newest_first else range(start, stop))
        else:
            places = self._bounded_places(list(_aligned(start, stop)), bound, newest_first)
        if not self._in_order:
            places = iter(sorted(places, key=lambda place: self._rows[place].order, reverse=newest_first))
        return (self._rows[place].call for place in places)

    def _span(self, since: int | None, until: int | None) -> tuple[int, int]:
        start = 0 if since is None else bisect_left(self._rows, (since,))
        return start, len(self._rows) if until is None else max(start, bisect_left(self._rows, (until + 1,)))

    def _forget_from(self, place: int) -> None:
        if place < len(self._rows):
            del self._running[place + 1 :]
            self._blocks = {span: block for span, block in self._blocks.items() if sum(span) <= place}

    def _bounded_sums(self, first: int, size: int, bound: Bound) -> Sums:
        if size < _SMALLEST_BLOCK:
            holds, total = RELATIONS[bound[0]], Sums()
            for row in self._rows[first : first + size]:
                total = total.plus(Sums.of(row.entry.amount)) if holds(row.entry.rank, bound[1]) else total
            return total
        if (block := self._blocks.get((first, size))) is None:
            entries = sorted((row.entry for row in self._rows[first : first + size]), key=lambda entry: entry.rank or 0)
            running = accumulate((Sums.of(entry.amount) for entry in entries), Sums.plus, initial=Sums())
            block = self._blocks[first, size] = _Block([entry.rank or 0 for entry in entries], list(running))
        return block.sums(bound)

    def _bounded_places(self, spans: list[tuple[int, int]], bound: Bound, newest_first: bool) -> Iterator[int]:
        for first, size in reversed(spans) if newest_first else spans:
            if size == 1:
                yield from [first] if RELATIONS[bound[0]](self._rows[first].entry.rank, bound[1]) else []
            elif self._bounded_sums(first, size, bound).calls:
                half = size // 2
                yield from self._bounded_places([(first, half), (first + half, half)], bound, newest_first)


def _aligned(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Cuts a span into blocks, as (first place, length), each of which starts at a multiple of its length."""
    while start < stop:
        size = 1 << (stop - start).bit_length() - 1
        size = min(size, start & -start) if start else size
        yield start, size
        start += size
