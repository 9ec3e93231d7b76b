"""Erasing and pruning, behind a page that shows what they would take and what they would spare."""

from typing import Any

from litestar import get, post

from cc2.errors import BadInput
from cc2.runtime.access import Role
from cc2.runtime.operations import ErasureIncomplete

from ..erasures import Erase, ErasureRequest, Prune
from ..http import Html, RequestContext, needs
from .forms import Form, read_action

_FIELDS = ("user", "tenant", "thread", "older_than")


def _named(request: RequestContext) -> dict[str, str]:
    return {name: value for name in _FIELDS if (value := request.query_params.get(name))}


def _asked(request: RequestContext, **more: Any) -> ErasureRequest:
    if len(named := _named(request)) != 1:
        raise BadInput("Fill in just one of the fields.")
    return read_action(Prune if "older_than" in named else Erase, named | more)


def _page(request: RequestContext, status_code: int = 200, **context: Any) -> Html:
    # It stays still, so that what the reader confirms is what they read.
    context = {"report": None, "named": _named(request), **context}
    return request.page("pages/erase.html", still=True, status_code=status_code, **context)


def _preview(request: RequestContext, problem: str | None = None) -> Html:
    try:
        report = _asked(request, reason="a preview", dry_run=True).perform(request)
    except BadInput as error:
        return _page(request, 400, problem=str(error))
    return _page(request, 400 if problem else 200, report=report, problem=problem)


@get("/erase", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_erase(request: RequestContext) -> Html:
    return _preview(request) if _named(request) else _page(request)


@post("/erase", sync_to_thread=True)
def erase(request: RequestContext, data: Form) -> Html:
    """It answers with the result itself, since no certificate lists the runs that were spared."""
    try:
        return _page(request, report=_asked(request, reason=data.get("reason", "")).perform(request))
    except BadInput as error:
        return _preview(request, str(error))
    except ErasureIncomplete as error:
        return _page(request, 503, report=error.report, problem=str(error))


ROUTES = (ask_to_erase, erase)
