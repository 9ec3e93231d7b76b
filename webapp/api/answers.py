"""Approving, denying and settling a call as JSON, and the forecast of an approval."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from litestar import Request, post
from litestar.params import FromPath, JSONBody
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from cc2.runtime.access import Role
from cc2.runtime.operations import Forecast, answers, exact_json
from cc2.runtime.runs import reads

from ..actions import ActionResponse, Approve, Deny, EditedArguments, ExpectedVersion, Settle
from ..http import RequestContext, needs
from .description import FAILURES


async def _require_exact(request: Request[Any, Any, Any]) -> None:
    """The framework's decoder rounds a long number, and takes the last of two equal keys."""
    exact_json("the body", (await request.body()).decode(errors="replace"))


answer = partial(
    post,
    sync_to_thread=True,
    status_code=200,
    responses=FAILURES,
    tags=["Inbox"],
    opt=needs(Role.REVIEWER),
    before_request=_require_exact,
)


@dataclass(frozen=True, slots=True)
class ApprovalResponse(ActionResponse):
    """An approval, with its call's `state` since. A call that has yet to be judged again has a `forecast`."""

    state: str
    forecast: Forecast | None


class ApprovalPreview(Struct, frozen=True):
    """The body of an approval. Its other fields are ignored."""

    arguments: EditedArguments = None
    expected_version: ExpectedVersion = None


@answer("/inbox/{call_id:str}/approve/preview")
def preview_approve(request: RequestContext, call_id: FromPath[str], data: JSONBody[ApprovalPreview]) -> Forecast:
    """What would become of the call if you approved it now, with edited arguments if they are given."""
    options: dict[str, Any] = {"reviewer": request.visitor.as_reviewer(), "expected_version": data.expected_version}
    with request.store.read() as tx:
        return answers.preview_approve(tx, request.registry, reads.named_step(tx, call_id), data.arguments, **options)


@answer("/inbox/{call_id:str}/approve")
def approve(request: RequestContext, call_id: FromPath[str], data: JSONBody[Approve]) -> ApprovalResponse:
    """Approves a waiting call, with edited arguments if they are given. The gate then judges it again."""
    with request.store.read() as tx:
        step_id = reads.named_step(tx, call_id).id
    done = data.perform(request, step_id)
    with request.store.read() as tx:
        step = reads.step(tx, step_id)
        return ApprovalResponse(
            done.sentence, done.certificate, step.state, answers.outlook(tx, request.registry, step)
        )


@answer("/inbox/{call_id:str}/deny")
def deny(request: RequestContext, call_id: FromPath[str], data: JSONBody[Deny]) -> ActionResponse:
    """Denies a waiting call."""
    return data.perform(request, call_id)


@answer("/inbox/{call_id:str}/settle")
def settle(request: RequestContext, call_id: FromPath[str], data: JSONBody[Settle]) -> ActionResponse:
    """Says whether a call that was cut off took effect."""
    return data.perform(request, call_id)


ROUTES: list[ControllerRouterHandler] = [preview_approve, approve, deny, settle]
