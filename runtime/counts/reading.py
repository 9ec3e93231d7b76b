"""Reads marks and their counts: those in the table, as changed by the certificates that it has yet to take in."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from ..store import Transaction, follower
from ..store.repositories import clause_counts
from ..store.repositories.clause_counts import ClauseRow, Mark
from .marking import UNANSWERED, VERDICTS, changes_from
from .table import DAMAGED, KEPT, TABLE

# Later than any certificate, and a whole number of days.
END_OF_TIME = 86_400 * 10**7
_AT_A_TIME = 100


class ClauseCounts:
    """The counts as one read transaction sees them. They lack `unread` certificates, and are whole only if that is 0.

    Times are whole seconds since 1970. `since` is included and `until` is not.
    """

    def __init__(self, tx: Transaction) -> None:
        tail = follower.tail(tx, TABLE)
        self._tx, self._tail, self.unread = tx, changes_from(tx, tail.certificates), tail.unread

    def clauses(self, ids: Collection[str]) -> dict[str, ClauseRow]:
        """Those of them that have judged a call."""
        newer = {name: row for name, row in self._tail.clauses.items() if name in ids}
        return clause_counts.clauses(self._tx, ids) | newer

    def last_fired(self) -> dict[str, float | None]:
        """For every clause that has judged a call."""
        return clause_counts.last_fired(self._tx) | {name: row.last_fired for name, row in self._tail.clauses.items()}

    def first_judged(self) -> float | None:
        """When any clause first judged a call."""
        times = (clause_counts.first_judged(self._tx), *(row.first_judged for row in self._tail.clauses.values()))
        return min(filter(None, times), default=None)

    @property
    def damaged(self) -> int:
        """The number of certificates that were damaged before they could be counted."""
        return self.by_interval([DAMAGED.clause], since=0).total()

    def by_interval(
        self, clauses: Collection[str], *, since: int, until: int = END_OF_TIME, width: int = END_OF_TIME
    ) -> Counter[tuple[str, str, int]]:
        """The calls by clause, figure and the number of their interval of `width` seconds.

        The ends of the intervals must be those of a span whose counts are still kept.
        """
        span = self._span(since, until, width)
        assert span is not None
        rows = clause_counts.sums(self._tx, clauses, span=span, since=since, until=until, width=width)
        found = Counter({(clause, figure, number): calls for clause, figure, number, calls in rows})

        def count(marks: Collection[Mark], change: int, figure: str | None = None) -> None:
            for mark in marks:
                if mark.clause in clauses and since <= mark.time < until:
                    found[mark.clause, figure or mark.figure, (int(mark.time) - since) // width] += change

        count(self._tail.removed, -1)
        count(self._tail.added, 1)
        if unanswered := [key for key, calls in found.items() if key[1] == UNANSWERED and calls]:
            for key in unanswered:
                found[key[0], "cancelled", key[2]] = found.pop(key)
            waiting = self._waiting({key[0] for key in unanswered})
            count(waiting, 1, "waiting")
            count(waiting, -1, "cancelled")
        return +found

    def total(self, clause: str, figure: str, *, since: int, until: int) -> int:
        if self._span(since, until, END_OF_TIME) is not None:
            return self.by_interval([clause], since=since, until=until)[clause, figure, 0]
        added, removed = self._differences(clause, figure)
        change = sum(
            sign for marks, sign in ((added, 1), (removed, -1)) for each in marks if since <= each.time < until
        )
        return change + clause_counts.count_marks(self._tx, clause, _stored_as(figure), since=since, until=until)

    def newest(self, clause: str, figure: str, *, since: int, before: tuple[float, str], most: int) -> list[Mark]:
        """The marks of a figure, newest first. `before` is the time and the certificate of the last one seen."""
        added, removed = self._differences(clause, figure)
        stored = clause_counts.newest_marks(
            self._tx, clause, _stored_as(figure), since=since, before=before, most=most + len(removed)
        )
        found = (each for each in {*stored, *added} - removed if since <= each.time and _place(each) < before)
        return sorted(found, key=_place, reverse=True)[:most]

    def latest_steps(self, clause: str, *, threads: int, calls: int) -> tuple[dict[str, str], bool]:
        """A step on each of the threads where the clause last judged a call, by thread, and whether those are all.

        They are found among its latest `calls`. Where there are too many, up to half are threads where it fired, as
        those are the likeliest to be at a limit.
        """
        fired, _ = self._threads_of(clause, VERDICTS[1:], threads // 2, calls)
        latest, whole = self._threads_of(clause, VERDICTS, threads, calls)
        return dict(islice((fired | latest).items(), threads)), whole and not self.unread

    def _threads_of(self, clause: str, figures: Sequence[str], most: int, calls: int) -> tuple[dict[str, str], bool]:
        marks = heapq.merge(*(self._marks(clause, figure) for figure in figures), key=_place, reverse=True)
        found: dict[str, str] = {}
        allowed = islice(marks, calls)
        while len(found) <= most and (batch := list(islice(allowed, _AT_A_TIME))):
            steps = [each.step for each in batch if each.step]
            threads = clause_counts.threads_of(self._tx, steps)
            for step in filter(threads.__contains__, steps):
                found.setdefault(threads[step], step)
        return dict(islice(found.items(), most)), len(found) <= most and next(marks, None) is None

    def _marks(self, clause: str, figure: str) -> Iterator[Mark]:
        before: tuple[float, str] = END_OF_TIME, ""
        while True:
            yield from (page := self.newest(clause, figure, since=0, before=before, most=_AT_A_TIME))
            if len(page) < _AT_A_TIME:
                return
            before = _place(page[-1])

    def _span(self, since: int, until: int, width: int) -> int | None:
        """The longest span whose counts add up to these intervals."""
        age = self._tx.now() - since
        fitting = (
            span for span, kept in KEPT.items() if age < kept and not (since % span or until % span or width % span)
        )
        return next(fitting, None)

    def _differences(self, clause: str, figure: str) -> tuple[set[Mark], set[Mark]]:
        """The marks that the figure has and the table lacks, and those that the table has and the figure lacks."""
        if figure == "waiting":
            return self._waiting([clause]), set()
        wanted = clause, _stored_as(figure)
        added, removed = (
            {each for each in marks if each[:2] == wanted} for marks in (self._tail.added, self._tail.removed)
        )
        waiting = self._waiting([clause]) if figure == "cancelled" else set()
        return added - waiting, removed | (waiting - added)

    def _waiting(self, clauses: Collection[str]) -> set[Mark]:
        new = [each for each in self._tail.added if each.figure == UNANSWERED and each.clause in clauses]
        steps = clause_counts.waiting_among(self._tx, {each.step for each in new if each.step})
        stored = set(clause_counts.marks_of_waiting_steps(self._tx, clauses, UNANSWERED)) - self._tail.removed
        return stored.union(each for each in new if each.step in steps)


def _stored_as(figure: str) -> str:
    return UNANSWERED if figure == "cancelled" else figure


def _place(mark: Mark) -> tuple[float, str]:
    return mark.time, mark.certificate
