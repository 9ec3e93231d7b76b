"""The inbox of calls that wait for a person. Answers go by htmx, so that the other cards stay as they are."""

import re
from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath

from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.access import Role
from cc2.runtime.operations import answers, exact_json
from cc2.runtime.runs import reads
from cc2.runtime.views import inbox

from ..actions import ActionRequest, ApproveAsShown, Deny, Settle
from ..http import Html, RequestContext, Skip, Text, needs
from ..presentation import link
from .forms import Form, read_action

_FACT = "fact:"
# A refresh names the cards that its reader is using in this header, each as `id:position`.
_KEEP_HEADER = "x-keep"
_MOST_KEPT = 25


@get("/inbox", sync_to_thread=True)
def inbox_page(request: RequestContext, skip: Skip = None) -> Html:
    kept = re.findall(r"(\w+):(\d{1,3})", request.headers.get(_KEEP_HEADER, ""), re.ASCII)[:_MOST_KEPT]
    with request.store.read() as tx:
        page = inbox.listing(tx, request.registry, skip=skip or 0, keep={step: int(at) for step, at in kept})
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
        return request.after_action(link("inbox", call_id), done.certificate)
    response = _toast(request, call_id, done.certificate)
    response.headers |= {"HX-Retarget": "#toasts", "HX-Reswap": "beforeend"}
    return response


@get("/inbox/{call_id:str}/outcome", sync_to_thread=True)
def outcome(request: RequestContext, call_id: FromPath[str], version: Skip = None, certificate: Text = None) -> Html:
    """The toast for an answered call, unless the call is still at that version."""
    return _toast(request, call_id, certificate, unless_version=version)


def _toast(request: RequestContext, call_id: str, certificate: str | None, unless_version: int | None = None) -> Html:
    with request.store.read() as tx:
        step = reads.step(tx, call_id)
        if step.version == unless_version:
            return Response(b"", status_code=204)
        outlook = answers.outlook(tx, request.registry, step)
    return request.fragment("parts/toast.html", step=step, outlook=outlook, certificate=certificate)


@post("/inbox/{call_id:str}/forecast", sync_to_thread=True, opt=needs(Role.REVIEWER))
def forecast(request: RequestContext, call_id: FromPath[str], data: Form) -> Html:
    reviewer = request.visitor.as_reviewer()
    try:
        with request.store.read() as tx:
            step, edited = reads.step(tx, call_id), _arguments_in(data)
            verdict = answers.preview_approve(tx, request.registry, step, edited, edit_mode="whole", reviewer=reviewer)
    except NotFound:
        raise
    except (BadInput, Refused) as refusal:
        return request.fragment("parts/forecast.html", refusal=str(refusal))
    return request.fragment("parts/forecast.html", refusal=None, verdict=verdict)


def _answer_in(form: dict[str, str]) -> ActionRequest:
    fields: dict[str, Any] = {name: form.get(name, "") for name in ("reason", "expected_version")}
    facts = {name.removeprefix(_FACT): value for name, value in form.items() if name.startswith(_FACT) and value}
    match form.get("answer"):
        case "approve":
            arguments = _arguments_in(form) if "arguments" in form else None
            return read_action(ApproveAsShown, {**fields, "arguments": arguments, "facts": facts})
        case "deny":
            return read_action(Deny, fields)
        case "happened":
            result = exact_json("the result", form["result"]) if form.get("result", "").strip() else None
            return read_action(Settle, {**fields, "happened": True, "result": result, "facts": facts})
        case "did_not_happen":
            return read_action(Settle, {**fields, "happened": False})
    raise BadInput("Choose an answer.")


def _arguments_in(form: dict[str, str]) -> dict[str, Any]:
    arguments = exact_json("the arguments", form.get("arguments", ""))
    if not isinstance(arguments, dict):
        raise BadInput('the arguments must be a JSON object, such as {"amount": 150}')
    return arguments


ROUTES = (inbox_page, call_page, answer, outcome, forecast)
