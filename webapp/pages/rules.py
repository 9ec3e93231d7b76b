"""The Rules page: every clause with its counts, one clause in full, and the certificates behind a figure."""

from typing import Annotated

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter

from cc2.runtime.views import ClauseFilter, period

from ..http import Html, RequestContext, Skip, Text, parameters
from ..presentation import bar_chart


@get("/rules", sync_to_thread=True)
def rules_page(
    request: RequestContext,
    agent: Text = None,
    within: Annotated[str | None, QueryParameter(name="scope")] = None,
    show: Text = None,
    period: Text = None,
    skip: Skip = None,
) -> Html:
    given = parameters.given
    wanted = ClauseFilter(agent=given(agent), scope=given(within), show=given(show), period=given(period))
    with request.dashboard.rules() as rules:
        view = rules.listing(wanted, skip=skip or 0)
    return request.page("pages/rules.html", view=view, wanted=wanted, charts=bar_chart)


@get("/rules/{clause_id:str}", sync_to_thread=True)
def rule_page(
    request: RequestContext, clause_id: FromPath[str], period: Text = None, thorough: FromQuery[bool] = False
) -> Html:
    with request.dashboard.rules() as rules:
        view = rules.detail(clause_id, parameters.given(period), thorough=thorough)
    # A thorough reading takes too long to be done again at each change in the store.
    return request.page("pages/rule.html", view=view, charts=bar_chart, thorough=thorough, still=thorough)


@get("/rules/{clause_id:str}/{figure:str}", sync_to_thread=True)
def figure_page(
    request: RequestContext,
    clause_id: FromPath[str],
    figure: FromPath[str],
    since: Text = None,
    until: Text = None,
    before: Text = None,
) -> Html:
    start, end = period(since, until)
    with request.dashboard.rules() as rules:
        view = rules.behind(clause_id, figure, since=start, until=end, before=parameters.given(before))
    return request.page("pages/rule_figure.html", view=view, since=start, until=end)


ROUTES = (rules_page, rule_page, figure_page)
