"""The overview page, and the event stream that keeps every page live."""

from litestar import get
from litestar.response import ServerSentEvent

from cc2.runtime.views import overview

from ..http import Html, RequestContext


@get("/", sync_to_thread=True)
def overview_page(request: RequestContext) -> Html:
    with request.store.read() as tx:
        view = overview.overview(tx, request.registry)
    return request.page("pages/overview.html", view=view)


@get("/status", sync_to_thread=True)
def empty_frame(request: RequestContext) -> Html:
    return request.page("base.html", still=True)


@get("/events", opt={"unmeasured": True})
async def events(request: RequestContext) -> ServerSentEvent:
    return ServerSentEvent(request.dashboard.changes.events(), headers={"x-accel-buffering": "no"})


ROUTES = (overview_page, empty_frame, events)
