"""Threads as JSON."""

from typing import Annotated

from litestar.params import FromPath, FromQuery, QueryParameter

from cc2.runtime.views import PAGE_SIZE, Page, threads

from ..http import Limit, RequestContext, Text, given, thread_in
from .reads import read


@read("/threads", tags=["Threads"])
def list_threads(
    request: RequestContext,
    q: Annotated[str | None, QueryParameter(description="A part of the thread's id.")] = None,
    user: Text = None,
    agent: Text = None,
    before: Text = None,
    limit: Limit = PAGE_SIZE,
) -> Page[threads.ThreadSummary]:
    """Named threads, the one with the newest run first."""
    with request.store.read() as tx:
        return threads.listing(
            tx, containing=given(q), user=given(user), agent=given(agent), before=given(before), limit=limit
        )


@read("/threads/{thread_id:path}", tags=["Threads"])
def read_thread(
    request: RequestContext,
    thread_id: FromPath[str],
    after: Text = None,
    before: Text = None,
    at: Annotated[str | None, QueryParameter(description="A step or a run, which the page then holds.")] = None,
    last: FromQuery[bool] = False,
    limit: Limit = threads.ENTRIES_A_PAGE,
) -> threads.ThreadDetail:
    """What the user said, and each call with its result, verdict and answers, from the thread's start or its `last`."""
    with request.store.read() as tx:
        return threads.detail(tx, thread_in(request), after=after, before=before, at=at, from_end=last, limit=limit)


ROUTES = (list_threads, read_thread)
