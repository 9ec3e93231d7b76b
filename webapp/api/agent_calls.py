"""The routes for an agent's key: a program in any language asks for verdicts, and starts runs."""

import time
from dataclasses import dataclass
from typing import Annotated, Any

from litestar import get, post
from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.params import FromPath, HeaderParameter, JSONBody, QueryParameter
from litestar.types import ControllerRouterHandler
from msgspec import Meta, Struct

from cc2.errors import BadInput, NotFound
from cc2.runtime.access import AccessKey, Role, WayIn, WrongWayIn, active_key_by_id, require_way_in
from cc2.runtime.calls import OutcomeUnknown, StepState, ToolEnd, ToolRaised, ToolReturn
from cc2.runtime.runs import GuardCore, GuardDecision, GuardOutcome, QueuedRun, StartRequest, enqueue, reads

from ..http import RequestContext, needs
from .description import FAILURES

MAX_WAIT_SECONDS = 60


async def _check_way_in(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """It comes after the check of the role, so the visitor has an agent's key."""
    try:
        await require_way_in(connection.app.state.dashboard.store, connection.user.key, WayIn.HTTP)
    except WrongWayIn as error:
        raise PermissionDeniedException(str(error)) from None


_OPTIONS: dict[str, Any] = {
    "opt": needs(Role.AGENT),
    "guards": [_check_way_in],
    "responses": FAILURES,
    "tags": ["For an agent's key"],
}

_Id = Annotated[str, Meta(min_length=1, max_length=200)]
_Wait = Annotated[float, QueryParameter(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for a person.")]


class AgentsRequest(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """Whom a call or a run is for. `thread_id` names one of the key's own threads. The user defaults to its name."""

    agent: _Id | None = None
    thread_id: _Id | None = None
    user_id: _Id | None = None
    tenant_id: _Id | None = None


class Authorize(AgentsRequest, kw_only=True, frozen=True):
    """A call that is about to be made. `call_id` is the caller's own, and `said` is what the user has just written."""

    tool: Annotated[str, Meta(min_length=1, max_length=200, examples=["refund"])]
    arguments: Annotated[dict[str, Any], Meta(examples=[{"order": "A1", "amount": 40}])] = {}
    call_id: _Id | None = None
    said: str | list[str] = []


class Complete(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """How an allowed call ended. `unknown` goes with an `error` after which the call may still have taken effect."""

    result: Any = None
    facts: dict[str, bool | float] = {}
    error: str | None = None
    unknown: bool = False

    def as_end(self) -> ToolEnd:
        if self.error is None and not self.unknown:
            return ToolReturn(self.result, self.facts)
        if self.error is None or self.result is not None or self.facts:
            raise BadInput("Give either a result and facts, or an error. `unknown` goes with an error.")
        return ToolRaised(OutcomeUnknown(self.error)) if self.unknown else ToolReturn(self.error, failed=True)


class StartRun(AgentsRequest, kw_only=True, frozen=True):
    """A run of the key's agent or coalition. With no `thread_id` it has a new thread."""

    input: Any = None
    event: _Id | None = None
    facts: dict[str, bool | float] | None = None
    idempotency_key: _Id | None = None


@dataclass(frozen=True, slots=True)
class CallAnswer:
    """The answer about a call. Run it only if `outcome` is `allow`, which is given once, and with these `arguments`."""

    id: str
    outcome: GuardOutcome
    state: StepState
    call_id: str
    tool: str
    arguments: dict[str, Any]
    message: str
    result: Any
    error: str | None
    rule: str | None
    certificate: str | None
    run_id: str
    timeout: float | None

    @classmethod
    def of(cls, decision: GuardDecision) -> "CallAnswer":
        return cls(id=decision.step, **{name: getattr(decision, name) for name in cls.__slots__ if name != "id"})


@post("/calls", status_code=200, **_OPTIONS)
async def authorize(request: RequestContext, data: JSONBody[Authorize], wait: _Wait = 0) -> CallAnswer:
    """Judges a call and stores the verdict. Ask again with the same `call_id` once a person has approved it."""
    key = _key_for(request, data)
    guard = request.dashboard.guards.live(
        str(key.agent),
        thread_id=_thread(key, data.thread_id),
        user_id=data.user_id or key.name,
        tenant_id=key.tenant_id or data.tenant_id,
        key_name=key.name,
    )
    for text in [data.said] if isinstance(data.said, str) else data.said:
        await guard.asaid(text)
    deadline = time.monotonic() + wait
    while True:
        decision = await guard.aauthorize(data.tool, data.arguments, call_id=data.call_id)
        if decision.outcome != "escalate" or (left := deadline - time.monotonic()) <= 0:
            return CallAnswer.of(decision)
        await guard.alook(decision.call_id, wait=left)
        if not await request.store.alookup(active_key_by_id, key.id):
            raise NotAuthorizedException("The key expired or was revoked while the call waited.")


@get("/calls/{id:str}", **_OPTIONS)
async def await_answer(request: RequestContext, id: FromPath[str], wait: _Wait = 0) -> CallAnswer:
    """Where a call stands, once a person has answered it or `wait` is over. It never allows a call."""
    guard, call_id = await _guard_of(request, id)
    return CallAnswer.of(await guard.alook(call_id, wait=wait))


@post("/calls/{id:str}/result", status_code=200, **_OPTIONS)
async def complete(request: RequestContext, id: FromPath[str], data: JSONBody[Complete]) -> CallAnswer:
    """Stores how an allowed call ended."""
    guard, call_id = await _guard_of(request, id)
    return CallAnswer.of(await guard.acomplete(call_id, data.as_end()))


@post("/runs", status_code=202, sync_to_thread=True, **_OPTIONS)
def start_run(
    request: RequestContext,
    data: JSONBody[StartRun],
    header_key: Annotated[str | None, HeaderParameter(name="Idempotency-Key")] = None,
) -> QueuedRun:
    """Queues a run for any worker. The same request under the same key is the same run, and says where it stands."""
    key = _key_for(request, data)
    if len(given := {header_key, data.idempotency_key} - {None}) != 1:
        raise BadInput("Give one idempotency key, in the Idempotency-Key header or as `idempotency_key`.")
    start = StartRequest(
        name=str(key.agent),
        input=data.input,
        thread_id=data.thread_id and _thread(key, data.thread_id),
        event=data.event,
        facts=data.facts,
        user_id=data.user_id or key.name,
        tenant_id=key.tenant_id or data.tenant_id,
        key_name=key.name,
    )
    return enqueue(request.registry, request.dashboard.pins, start, caller=key.id, idempotency_key=str(*given))


def _thread(key: AccessKey, name: str | None) -> str:
    """The id of the key's thread, or of its own thread of that name."""
    return f"api:{key.id}" if name is None else f"api:{key.id}/{name}"


def _key_for(request: RequestContext, data: AgentsRequest) -> AccessKey:
    key = request.visitor.key
    assert key is not None
    if data.agent not in (None, key.agent):
        raise PermissionDeniedException(f"This key acts only for {key.agent}.")
    if key.tenant_id is not None and data.tenant_id not in (None, key.tenant_id):
        raise PermissionDeniedException(f"This key acts only for the tenant {key.tenant_id}.")
    return key


async def _guard_of(request: RequestContext, step_id: str) -> tuple[GuardCore, str]:
    """The guard that judged one of the key's calls, and the call's id there. Another key's call is not found."""
    key = _key_for(request, AgentsRequest())
    missing = NotFound(f"This key has made no call {step_id}. Use the `id` that POST /api/calls gave.")
    try:
        step = await request.store.alookup(reads.step, step_id)
    except NotFound:
        raise missing from None
    run = await request.store.alookup(reads.run, step.run)
    if (
        run.agent != key.agent
        or str(run.thread_id).partition("/")[0] != _thread(key, None)
        or key.tenant_id not in (None, run.tenant_id)
    ):
        raise missing
    guard = request.dashboard.guards.live(
        run.agent, thread_id=str(run.thread_id), user_id=run.user_id, tenant_id=run.tenant_id
    )
    return guard, step.call_id


ROUTES: list[ControllerRouterHandler] = [authorize, await_answer, complete, start_run]
