"""Turns an exception into an error page, a line in its form, or JSON."""

import logging
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge

from cc2.errors import BadInput, Cc2Error, NotFound, StoreError
from cc2.runtime.calls import NotAnApprover

from ..playground import Busy
from ..settings import MAX_BODY_BYTES
from .access import wants_json
from .context import RequestContext

_STATUSES = ((NotAnApprover, 403), (NotFound, 404), (BadInput, 400), (StoreError, 503), (Busy, 429), (Cc2Error, 409))
_TITLES = {
    403: "Not allowed",
    404: "Not found",
    409: "Refused",
    413: "Too large",
    500: "Something went wrong",
    503: "The store is unavailable",
}


def describe(error: Exception) -> tuple[int, str]:
    """The status code, and a message that is fit to show."""
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return status, str(error)
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        return 400, "; ".join(f"{each.get('key', 'body')}: {each['message']}" for each in error.extra)
    if isinstance(error, RecursionError):
        return 400, "The request is nested too deeply."
    if isinstance(error, RequestEntityTooLarge):
        return 413, f"The request is too large: it may hold {MAX_BODY_BYTES:,} bytes."
    if isinstance(error, HTTPException) and error.status_code < 500:
        return error.status_code, "There is nothing at this address." if error.status_code == 404 else error.detail
    logging.getLogger("cc2.webapp").error("a request failed", exc_info=error)
    return 500, "The dashboard failed to answer. The server's log has the cause."


def respond_to(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    assert isinstance(request, RequestContext)
    status, message = describe(error)
    message = message.encode(errors="backslashreplace").decode()
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if wants_json(request.scope["path"]):
        return Response({"status_code": status, "detail": message}, status_code=status, headers=headers)
    if request.from_htmx and request.method == "POST":
        response = request.fragment("parts/refusal.html", status_code=status, message=message)
        response.headers["HX-Reswap"] = "innerHTML"
        return response
    title = _TITLES.get(status, "That request cannot be answered")
    response = request.fragment("pages/error.html", status_code=status, title=title, message=message)
    response.headers.update(headers)
    return response
