"""Clauses with their counts: the list, one clause in full, and the certificates behind a figure."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cc2.compiler.model import lineage
from cc2.errors import BadInput, NotFound
from cc2.runtime.counts import (
    ANSWERS,
    END_OF_TIME,
    VERDICTS,
    ClauseCounts,
    ClauseRow,
    HeldClause,
    PlanClauses,
    is_other_check,
)
from cc2.runtime.registry import bindings
from cc2.runtime.runs import PinCache
from cc2.runtime.store import Transaction

from ..activity import certificates as shown_certificates
from ..excerpts import Excerpt, around
from ..paging import PAGE_SIZE, paged
from .catalog import ClauseCatalog, LiveClause
from .limits import Effort, LimitReader, LimitUsage
from .periods import ChartPeriod, chart_period

FIGURES = (*VERDICTS, *ANSWERS)
LIMITS_PAGE_SIZE = 5
_IN_A_LIST, _IN_FULL = Effort(keys=5, threads=6, calls=500), Effort(keys=20, threads=24, calls=2_000)
_THOROUGH = Effort(keys=200, threads=2_000, calls=100_000)
_LATEST = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class ClauseFilter:
    """Which clauses to list: those that bind an `agent` or a coalition, or apply in a `scope`, and of one group."""

    agent: str | None = None
    scope: str | None = None
    show: str | None = None
    period: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ClauseFigures:
    """What a clause made of the `calls` that it judged in a period.

    `verdicts` add up to `calls`, and `answers` to the verdict `escalated`. `over_time` has each verdict's calls in each
    interval of the period. `calls_ever` are those in any period.
    """

    calls: int
    verdicts: dict[str, int]
    answers: dict[str, int]
    over_time: dict[str, list[int]]
    calls_ever: int
    never_fired: bool
    last_fired: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ClauseSummary:
    """A clause. `figures` is null while certificates are `unread`, and `limits` unless they were asked for.

    A `removed` clause is not in the current generation, though it still judges the runs that are pinned to it.
    A `check` is no clause, but something else that has stopped or escalated a call. What it allowed is not counted.
    """

    id: str
    text: str
    message: str | None
    holder_kind: Literal["scope", "agent", "coalition"]
    holder: str
    behavior: str | None
    mode: Literal["enforced", "observed", "removed", "check"]
    has_limits: bool
    first_published: float | None
    figures: ClauseFigures | None
    limits: list[LimitUsage] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ClauseListing:
    """One page of clauses, those that fired last first. `groups` counts the clauses for each value of `show`.

    `unread` certificates have yet to be counted, and `damaged` ones could not be.
    """

    items: list[ClauseSummary]
    next: str | None
    groups: dict[str, int | None]
    period: ChartPeriod
    unread: int
    damaged: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ClauseDetail:
    """One clause in full. `latest` has the last few certificates in which it fired in the period."""

    clause: ClauseSummary
    source: Excerpt | None
    latest: list[shown_certificates.CertificateSummary]
    period: ChartPeriod
    unread: int
    damaged: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FigureCertificates:
    """A certificate for each of the `total` calls in a figure, newest call first."""

    clause: ClauseSummary
    figure: str
    total: int | None
    items: list[shown_certificates.CertificateSummary]
    next: str | None
    unread: int


class _Known(NamedTuple):
    """A clause that is published, or has judged a call, or both."""

    id: str
    holder_kind: str
    holder: str
    live: LiveClause | None
    row: ClauseRow | None

    @property
    def last_fired(self) -> float | None:
        return self.row.last_fired if self.row else None


# Takes a clause's id, the clause, and its path if it is published.
_Keeps = Callable[[str, HeldClause | ClauseRow, str | None], bool]
_GROUPS = ("all", "never-fired", "observing", "limits", "checks", "removed")


class ClauseReader:
    """The views of the Rules page, in one read transaction."""

    def __init__(self, tx: Transaction, catalog: ClauseCatalog, pins: PinCache) -> None:
        self._tx, self._catalog, self._pins, self._registry = tx, catalog, pins, catalog.registry
        self._counts, self._live, self._generation = ClauseCounts(tx), catalog.live(tx), self._registry.current(tx)

    def listing(self, wanted: ClauseFilter, *, skip: int = 0, limit: int = PAGE_SIZE) -> ClauseListing:
        if (show := wanted.show or "all") not in _GROUPS:
            raise BadInput(f"{show} is not a group of clauses. Write one of {', '.join(_GROUPS)}.")
        fired, live = self._counts.last_fired(), self._live
        current, others = list(live), sorted(fired.keys() - live.keys())
        filters = ((wanted.agent, self._binding), (wanted.scope, self._applying_in))
        for keeps in (test(name) for name, test in filters if name):
            current = [each for each in current if keeps(each, live[each].held, live[each].path)]
            others = [each for each, row in sorted(self._counts.clauses(set(others)).items()) if keeps(each, row, None)]
        checks = list(filter(is_other_check, others))
        removed = [each for each in others if not is_other_check(each)]
        groups = {
            "all": current + checks + removed,
            "never-fired": [each for each in current if fired.get(each) is None],
            "observing": [each for each in current if live[each].held.observed],
            "limits": [each for each in current if live[each].limits],
            "checks": checks,
            "removed": removed,
        }
        if unread := self._counts.unread:
            del groups["never-fired"], groups["checks"]
        # Removed ones come last.
        shown = sorted(
            groups.get(show, ()),
            key=lambda each: (fired.get(each) or 0) - END_OF_TIME * (each not in live and not is_other_check(each)),
            reverse=True,
        )
        effort, over = _IN_A_LIST if show == "limits" else None, self._period(wanted.period)
        end = skip + (min(limit, LIMITS_PAGE_SIZE) if effort else limit)
        return ClauseListing(
            items=self._summaries(self._known(*shown[skip:end]), over, effort),
            next=str(end) if len(shown) > end else None,
            groups={name: len(groups[name]) if name in groups else None for name in _GROUPS},
            period=over,
            unread=unread,
            damaged=self._counts.damaged,
        )

    def detail(self, clause: str, period_name: str | None = None, *, thorough: bool = False) -> ClauseDetail:
        """A `thorough` one reads far more calls and threads for the keys of its limits, which can take seconds."""
        [known], over, end = self._known(clause), self._period(period_name), (END_OF_TIME, "")
        fired = (self._counts.newest(clause, one, since=over.since, before=end, most=_LATEST) for one in VERDICTS[1:])
        latest = sorted((mark.certificate for marks in fired for mark in marks), reverse=True)[:_LATEST]
        return ClauseDetail(
            clause=self._summaries([known], over, _THOROUGH if thorough else _IN_FULL)[0],
            source=self._source(known),
            latest=[] if self._counts.unread else self._certificates(latest),
            period=over,
            unread=self._counts.unread,
            damaged=self._counts.damaged,
        )

    def behind(
        self,
        clause: str,
        figure: str,
        *,
        since: float | None = None,
        until: float | None = None,
        before: str | None = None,
        limit: int = PAGE_SIZE,
    ) -> FigureCertificates:
        """Each call is dated by its verdict, even where the certificate that is listed is that of its answer."""
        if figure not in FIGURES:
            raise BadInput(f"{figure} is not a figure. Write one of {', '.join(FIGURES)}.")
        about, counts = self._summaries(self._known(clause), None, None)[0], self._counts
        if counts.unread:
            return FigureCertificates(
                clause=about, figure=figure, total=None, items=[], next=None, unread=counts.unread
            )
        start, end = (
            min(max(int(time), 0), END_OF_TIME) for time in (since or 0, END_OF_TIME if until is None else until)
        )
        place = min((end, ""), _place_in(before)) if before else (end, "")
        marks = counts.newest(clause, figure, since=start, before=place, most=limit + 1)
        page = paged(marks, limit, lambda mark: f"{mark.time:.6f}-{mark.certificate}")
        items = self._certificates([mark.answer or mark.certificate for mark in page.items])
        total = counts.total(clause, figure, since=start, until=end)
        return FigureCertificates(clause=about, figure=figure, total=total, items=items, next=page.next, unread=0)

    def _known(self, *clauses: str) -> list[_Known]:
        rows, found = self._counts.clauses(clauses), []
        for clause in clauses:
            live, row = self._live.get(clause), rows.get(clause)
            if (either := live.held if live else row) is None:
                raise NotFound(f"there is no clause {clause}")
            found.append(_Known(clause, either.holder_kind, either.holder, live, row))
        return found

    def _period(self, name: str | None) -> ChartPeriod:
        now = self._tx.now()
        return chart_period(name or "all", now, min(now, self._counts.first_judged() or now))

    def _binding(self, name: str) -> _Keeps:
        """Those that it holds or has held, and those that bind it, or a coalition's members, in this generation."""
        program, plans, bound = self._registry.program(self._tx, self._generation), PlanClauses(self._tx), set[str]()
        members = [name, *(program.coalitions[name].agents if name in program.coalitions else ())]
        for view in filter(None, (self._registry.agent(self._tx, each, self._generation) for each in members)):
            bound.update(each.held.id for each in plans.of(view.digest, self._generation, view.verdict_plan))
        teams = {("coalition", team.name) for team in program.coalitions.values() if name in team.agents}
        holders = {("agent", name), ("coalition", name), *teams}
        return lambda clause, held, _: clause in bound or (held.holder_kind, held.holder) in holders

    def _applying_in(self, scope: str) -> _Keeps:
        """Those of the scopes above the path, and of the scopes and agents at or below it."""
        agents, above = self._registry.program(self._tx, self._generation).agents, lineage(scope)
        below = above[-1].rstrip("/") + "/"

        def applies(_: str, held: HeldClause | ClauseRow, path: str | None) -> bool:
            if held.holder_kind == "scope":
                return held.holder in above or held.holder.startswith(below)
            if path is None and held.holder_kind == "agent" and held.holder in agents:
                path = agents[held.holder].scope
            return path is not None and f"{path}/".startswith(below)

        return applies

    def _summaries(
        self, shown: Sequence[_Known], over: ChartPeriod | None, effort: Effort | None
    ) -> list[ClauseSummary]:
        figures = self._figures(shown, over) if over and not self._counts.unread else {}
        return [self._summary(each, figures.get(each.id), effort) for each in shown]

    def _summary(self, known: _Known, figures: ClauseFigures | None, effort: Effort | None) -> ClauseSummary:
        live, tx = known.live, self._tx
        either = live.held if live else known.row
        assert either is not None
        kind: Literal["scope", "agent", "coalition"] = known.holder_kind  # type: ignore[assignment]
        limits = LimitReader(tx, self._pins, self._counts, live, self._generation, effort) if live and effort else None
        check = is_other_check(known.id)
        return ClauseSummary(
            id=known.id,
            text=either.text,
            message=live.held.clause.message if live else None,
            holder_kind=kind,
            holder=known.holder,
            behavior=either.behavior,
            mode="check" if check else "removed" if live is None else "observed" if live.held.observed else "enforced",
            has_limits=bool(live and live.limits),
            first_published=None if check else self._catalog.first_published(tx, known.id, kind, known.holder),
            figures=figures,
            limits=limits.read() if limits else None,
        )

    def _figures(self, shown: Sequence[_Known], over: ChartPeriod) -> dict[str, ClauseFigures]:
        ids = {each.id for each in shown}
        series = {clause: {figure: [0] * over.intervals for figure in FIGURES} for clause in ids}
        for (clause, figure, number), calls in self._counts.by_interval(
            ids, since=over.since, width=over.seconds
        ).items():
            # A call that was dated by a clock ahead of this one falls in the last interval.
            series[clause][figure][min(number, over.intervals - 1)] += calls
        ever = None if over.name == "all" else self._counts.by_interval(ids, since=0)

        def figures(known: _Known) -> ClauseFigures:
            verdicts, answers = ({name: sum(series[known.id][name]) for name in names} for names in (VERDICTS, ANSWERS))
            calls = sum(verdicts.values())
            return ClauseFigures(
                calls=calls,
                verdicts=verdicts,
                answers=answers,
                over_time={name: series[known.id][name] for name in VERDICTS},
                calls_ever=calls if ever is None else sum(ever[known.id, name, 0] for name in VERDICTS),
                never_fired=known.last_fired is None,
                last_fired=known.last_fired,
            )

        return {each.id: figures(each) for each in shown}

    def _source(self, known: _Known) -> Excerpt | None:
        if known.live is None or (span := known.live.held.clause.span) is None:
            return None
        holder = bindings.at(self._tx, known.holder_kind, known.holder, self._generation)  # type: ignore[arg-type]
        return around(self._tx, span.file, span.line, holder.files) if holder else None

    def _certificates(self, ids: Sequence[str]) -> list[shown_certificates.CertificateSummary]:
        return shown_certificates.summaries(self._tx, ids)


def _place_in(cursor: str) -> tuple[float, str]:
    if not (found := re.fullmatch(r"([0-9]{1,12}\.[0-9]{6})-(\w+)", cursor)):
        raise BadInput(f"{cursor} is not the `next` of a page")
    return float(found[1]), found[2]
