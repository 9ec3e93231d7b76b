"""The operator's actions as JSON. Their previews say what each would touch."""

from functools import partial

from litestar import post
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.types import ControllerRouterHandler

from cc2.runtime.views import Consequences, consequences

from ..actions import ActionResponse, Cancel, Lift, Resume, Retire, Revoke, RollBack
from ..http import RequestContext, Text, for_both_kinds, kind_in
from . import answers
from .description import FAILURES
from .reads import read

act = partial(post, sync_to_thread=True, status_code=200, responses=FAILURES)


@read("/runs/{run_id:str}/cancel/preview", tags=["Runs"])
def preview_cancel(request: RequestContext, run_id: FromPath[str]) -> Consequences:
    """What cancelling would touch."""
    with request.store.read() as tx:
        return consequences.of_cancelling(tx, run_id)


@act("/runs/{run_id:str}/cancel", tags=["Runs"])
def cancel(request: RequestContext, run_id: FromPath[str], data: JSONBody[Cancel]) -> ActionResponse:
    """Ends one run."""
    return data.perform(request, run_id)


@act("/runs/{run_id:str}/resume", tags=["Runs"])
def resume(request: RequestContext, run_id: FromPath[str], data: JSONBody[Resume]) -> ActionResponse:
    """Asks any worker to resume a lost run."""
    return data.perform(request, run_id)


@read("/{name:str}/retire/preview", tags=["Agents"])
def preview_retire(request: RequestContext, name: FromPath[str]) -> Consequences:
    """What retiring would touch."""
    return consequences.of_retiring(request.registry, kind_in(request), name)


@act("/{name:str}/retire", tags=["Agents"])
def retire(request: RequestContext, name: FromPath[str], data: JSONBody[Retire]) -> ActionResponse:
    """Stops new runs, and publishes a generation."""
    return data.perform(request, name)


@read("/{name:str}/rollback/preview", tags=["Agents"])
def preview_rollback(request: RequestContext, name: FromPath[str], revision: FromQuery[str]) -> Consequences:
    """What rolling back would touch, and what it means."""
    return request.dashboard.solve(consequences.of_rolling_back, request.registry, kind_in(request), name, revision)


@act("/{name:str}/rollback", tags=["Agents"])
def rollback(request: RequestContext, name: FromPath[str], data: JSONBody[RollBack]) -> ActionResponse:
    """Makes an earlier revision live again, in a new generation."""
    return data.perform(request, name)


@read("/agents/{name:str}/revoke/preview", tags=["Agents"])
def preview_revoke(request: RequestContext, name: FromPath[str]) -> Consequences:
    """What revoking would touch."""
    with request.store.read() as tx:
        return consequences.of_revoking(tx, request.registry, name)


@act("/agents/{name:str}/revoke", tags=["Agents"])
def revoke(request: RequestContext, name: FromPath[str], data: JSONBody[Revoke]) -> ActionResponse:
    """Denies an agent, or one of its tools, from the next call on. Pinned runs too."""
    return data.perform(request, name)


@read("/agents/{name:str}/lift/preview", tags=["Agents"])
def preview_lift(request: RequestContext, name: FromPath[str], tool: Text = None) -> Consequences:
    """What lifting a revocation would touch."""
    with request.store.read() as tx:
        return consequences.of_lifting(tx, request.registry, name, tool)


@act("/agents/{name:str}/lift", tags=["Agents"])
def lift(request: RequestContext, name: FromPath[str], data: JSONBody[Lift]) -> ActionResponse:
    """Lifts one revocation."""
    return data.perform(request, name)


ROUTES: list[ControllerRouterHandler] = [
    *answers.ROUTES,
    preview_cancel,
    cancel,
    resume,
    *for_both_kinds(preview_retire, retire, preview_rollback, rollback),
    preview_revoke,
    revoke,
    preview_lift,
    lift,
]
