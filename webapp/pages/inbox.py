"""The inbox of calls that wait for a person. Answers go by htmx, so that the other cards stay as they are."""

from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath
from litestar.response import Redirect

from cc2.errors import BadInput
from cc2.runtime.access import Role
from cc2.runtime.operations import answers
from cc2.runtime.runs import reads
from cc2.runtime.views import inbox

from ..actions import ActionRequest, Approve, Deny, Settle
from ..http import Html, RequestContext, Skip, needs
from ..presentation import link
from .forms import Form, read_action, read_json

_FACT = "fact:"


@get("/inbox", sync_to_thread=True)
def inbox_page(request: RequestContext, skip: Skip = None) -> Html:
    with request.store.read() as tx:
        page = inbox.listing(tx, request.registry, skip=skip or 0)
    return request.page("pages/inbox.html", page=page)


@get("/inbox/{call_id:str}", sync_to_thread=True)
def call_page(request: RequestContext, call_id: FromPath[str]) -> Html:
    with request.store.read() as tx:
        item = inbox.one(tx, request.registry, call_id)
    return request.page("pages/call.html", item=item)


@post("/inbox/{call_id:str}", sync_to_thread=True, opt=needs(Role.REVIEWER))
def answer(request: RequestContext, call_id: FromPath[str], data: Form) -> Response[Any]:
    done = _answer_in(data).perform(request, call_id)
    if not request.from_htmx:
        return Redirect(link("inbox", call_id, done=done.certificate), status_code=303)
    response = request.fragment("parts/done.html", done={"id": done.certificate, "sentence": done.sentence})
    response.headers["HX-Retarget"] = "#toasts"
    return response


@post("/inbox/{call_id:str}/forecast", sync_to_thread=True, opt=needs(Role.REVIEWER))
def forecast(request: RequestContext, call_id: FromPath[str], data: Form) -> Html:
    with request.store.read() as tx:
        verdict = answers.preview_approve(tx, request.registry, reads.step(tx, call_id), _arguments_in(data))
    return request.fragment("parts/forecast.html", verdict=verdict)


def _answer_in(form: dict[str, str]) -> ActionRequest:
    fields: dict[str, Any] = {name: form.get(name, "") for name in ("reason", "expected_version")}
    facts = {name.removeprefix(_FACT): value for name, value in form.items() if name.startswith(_FACT) and value}
    match form.get("answer"):
        case "approve":
            arguments = _arguments_in(form) if "arguments" in form else None
            return read_action(Approve, {**fields, "arguments": arguments, "facts": facts})
        case "deny":
            return read_action(Deny, fields)
        case "happened":
            result = read_json(form["result"], "The result") if form.get("result", "").strip() else None
            return read_action(Settle, {**fields, "happened": True, "result": result, "facts": facts})
        case "did_not_happen":
            return read_action(Settle, {**fields, "happened": False})
    raise BadInput("Choose an answer.")


def _arguments_in(form: dict[str, str]) -> dict[str, Any]:
    arguments = read_json(form.get("arguments", ""), "The arguments")
    if not isinstance(arguments, dict):
        raise BadInput('The arguments must be a JSON object, such as {"amount": 150}.')
    return arguments


ROUTES = (inbox_page, call_page, answer, forecast)
