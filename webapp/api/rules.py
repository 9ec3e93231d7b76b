"""The Rules page as JSON."""

from typing import Annotated

from litestar.params import FromPath, QueryParameter

from cc2.runtime.views import PAGE_SIZE, ClauseDetail, ClauseFilter, ClauseListing, FigureCertificates, period

from ..http import Limit, Moment, RequestContext, Skip, Text, parameters
from .reads import read

_Show = Annotated[str | None, QueryParameter(description="all, never-fired, observing, limits, checks or removed.")]
_Period = Annotated[str | None, QueryParameter(description="all, 1h, 24h, 7d, 30d or 90d.")]
_Thorough = Annotated[bool, QueryParameter(description="Read further back for the keys of a `partial` limit.")]


@read("/rules", tags=["Rules"])
def list_rules(
    request: RequestContext,
    agent: Text = None,
    within: Annotated[str | None, QueryParameter(name="scope", description="A path such as /care.")] = None,
    show: _Show = None,
    period: _Period = None,
    skip: Skip = None,
    limit: Limit = PAGE_SIZE,
) -> ClauseListing:
    """Clauses, with the calls that each allowed, stopped and escalated, and how its escalations were answered."""
    given = parameters.given
    wanted = ClauseFilter(agent=given(agent), scope=given(within), show=given(show), period=given(period))
    with request.dashboard.rules() as rules:
        return rules.listing(wanted, skip=skip or 0, limit=limit)


@read("/rules/{clause_id:str}", tags=["Rules"])
def read_rule(
    request: RequestContext, clause_id: FromPath[str], period: _Period = None, thorough: _Thorough = False
) -> ClauseDetail:
    """One clause, with its counts over time and how much of each of its limits is used, by key."""
    with request.dashboard.rules() as rules:
        return rules.detail(clause_id, parameters.given(period), thorough=thorough)


@read("/rules/{clause_id:str}/{figure:str}", tags=["Rules"])
def list_behind_figure(
    request: RequestContext,
    clause_id: FromPath[str],
    figure: FromPath[str],
    since: Moment = None,
    until: Moment = None,
    before: Text = None,
    limit: Limit = PAGE_SIZE,
) -> FigureCertificates:
    """A certificate for each call in one of a clause's verdicts or answers, such as stopped or approved."""
    start, end = period(since, until)
    with request.dashboard.rules() as rules:
        return rules.behind(clause_id, figure, since=start, until=end, before=parameters.given(before), limit=limit)


ROUTES = (list_rules, read_rule, list_behind_figure)
