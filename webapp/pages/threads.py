"""The list of threads, and one thread."""

from litestar import get
from litestar.params import FromPath

from cc2.runtime.views import threads

from ..http import Html, RequestContext, Text, given, thread_in


@get("/threads", sync_to_thread=True)
def threads_page(
    request: RequestContext, q: Text = None, user: Text = None, agent: Text = None, before: Text = None
) -> Html:
    with request.store.read() as tx:
        page = threads.listing(tx, containing=given(q), user=given(user), agent=given(agent), before=given(before))
    return request.page("pages/threads.html", page=page)


@get("/threads/{thread_id:path}", sync_to_thread=True)
def thread_page(
    request: RequestContext, thread_id: FromPath[str], after: Text = None, before: Text = None, at: Text = None
) -> Html:
    """It opens at the thread's end, and so follows a live thread, unless the address says `first`."""
    from_end = "first" not in request.query_params
    with request.store.read() as tx:
        view = threads.detail(tx, thread_in(request), after=after, before=before, at=at, from_end=from_end)
    return request.page("pages/thread.html", view=view, marked=at)


ROUTES = (threads_page, thread_page)
