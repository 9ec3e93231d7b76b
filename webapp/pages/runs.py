"""Runs, one run, and cancelling or resuming it."""

from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath

from cc2.errors import BadInput, NotFound
from cc2.runtime.access import Role
from cc2.runtime.registry import revocations
from cc2.runtime.runs import reads
from cc2.runtime.views import consequences, runs, standing

from ..actions import Cancel, Resume
from ..http import Html, RequestContext, Skip, given, needs, run_search
from ..presentation import link
from .forms import Confirmation, Form


@get("/runs", sync_to_thread=True)
def runs_page(request: RequestContext) -> Html:
    state = given(request.query_params.get("state")) or "all"
    context: dict[str, Any] = {"state": state, "live": None}
    with request.store.read() as tx:
        context["counts"] = reads.live_counts(tx)
        context["revoked"] = revocations.active(tx)
        try:
            filters = run_search(request.query_params)
            context["page"] = runs.listing(tx, state=None if state == "all" else state, **filters)
            if state == "all" and filters["before"] is None:
                context["live"] = runs.listing(tx, state="live", **filters)
        except (BadInput, NotFound) as error:
            context |= {"problem": str(error), "status_code": 400}
    return request.page("pages/runs.html", **context)


@get("/runs/{run_id:str}", sync_to_thread=True)
def run_page(request: RequestContext, run_id: FromPath[str], after: Skip = None) -> Html:
    with request.store.read() as tx:
        view = runs.detail(tx, request.registry, run_id, after=after)
    return request.page("pages/run.html", view=view, standing=standing.of_run(request.registry, view.run))


def _confirmation(request: RequestContext, verb: str, run_id: str) -> Confirmation:
    def preview() -> consequences.Consequences:
        with request.store.read() as tx:
            return (consequences.of_cancelling if verb == "Cancel" else consequences.of_resuming)(tx, run_id)

    return Confirmation(request, verb=verb, subject="this run", back=link("runs", run_id), preview=preview)


@get("/runs/{run_id:str}/cancel", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_cancel(request: RequestContext, run_id: FromPath[str]) -> Html:
    return _confirmation(request, "Cancel", run_id).ask()


@post("/runs/{run_id:str}/cancel", sync_to_thread=True)
def cancel(request: RequestContext, run_id: FromPath[str], data: Form) -> Response[Any]:
    return _confirmation(request, "Cancel", run_id).perform(Cancel, run_id, data)


@get("/runs/{run_id:str}/resume", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_resume(request: RequestContext, run_id: FromPath[str]) -> Html:
    return _confirmation(request, "Resume", run_id).ask()


@post("/runs/{run_id:str}/resume", sync_to_thread=True)
def resume(request: RequestContext, run_id: FromPath[str], data: Form) -> Response[Any]:
    return _confirmation(request, "Resume", run_id).perform(Resume, run_id, data)


ROUTES = (runs_page, run_page, ask_to_cancel, cancel, ask_to_resume, resume)
