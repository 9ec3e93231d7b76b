"""What the pages show, as JSON. A list gives `next`; pass it back as the cursor that its route names."""

from functools import partial
from typing import Annotated

from litestar import get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.types import ControllerRouterHandler

from cc2.runtime.runs import Run
from cc2.runtime.store import chain, verification
from cc2.runtime.views import (
    PAGE_SIZE,
    Page,
    ScopePage,
    agents,
    certificates,
    coalitions,
    comparisons,
    generations,
    inbox,
    overview,
    runs,
)

from ..http import Limit, Moment, RequestContext, Skip, Text, for_both_kinds, kind_in, optional_generation, parameters
from .description import FAILURES

read = partial(get, sync_to_thread=True, responses=FAILURES)


@read("/overview", tags=["Overview"])
def read_overview(request: RequestContext) -> overview.Overview:
    """The current generation, what waits for a person, recent denials by rule, and the workers."""
    with request.store.read() as tx:
        return overview.overview(tx, request.registry)


@read("/inbox", tags=["Inbox"])
def list_waiting(request: RequestContext, skip: Skip = None, limit: Limit = PAGE_SIZE) -> Page[inbox.WaitingCall]:
    """What waits for a person, oldest first."""
    with request.store.read() as tx:
        return inbox.listing(tx, request.registry, skip=skip or 0, limit=limit)


@read("/inbox/{call_id:str}", tags=["Inbox"])
def read_call(request: RequestContext, call_id: FromPath[str]) -> inbox.WaitingCall:
    """One call, by its step's id, with its rule, its totals and what today's revision would say."""
    with request.store.read() as tx:
        return inbox.one(tx, request.registry, call_id)


@read("/runs", tags=["Runs"])
def list_runs(
    request: RequestContext,
    run_state: Annotated[str | None, QueryParameter(name="state", description="A run's state, or live.")] = None,
    agent: Text = None,
    kind: Annotated[str | None, QueryParameter(description="Whether `agent` names an agent or a coalition.")] = None,
    revision: Text = None,
    generation: Text = None,
    thread: Text = None,
    run: Text = None,
    user: Text = None,
    since: Moment = None,
    until: Moment = None,
    before: Text = None,
    limit: Limit = PAGE_SIZE,
) -> Page[Run]:
    """Runs, newest first."""
    wanted = parameters.run_search(request.query_params)
    with request.store.read() as tx:
        return runs.listing(tx, state=parameters.given(run_state), limit=limit, **wanted)


@read("/runs/{run_id:str}", tags=["Runs"])
def read_run(request: RequestContext, run_id: FromPath[str], after: Skip = None) -> runs.RunDetail:
    """One run's pin, steps and facts."""
    with request.store.read() as tx:
        return runs.detail(tx, request.registry, run_id, after=after)


@read("/certificates", tags=["Certificates"])
def list_certificates(
    request: RequestContext,
    q: Text = None,
    agent: Text = None,
    revision: Text = None,
    outcome: Text = None,
    rule: Text = None,
    run: Text = None,
    user: Text = None,
    kind: Text = None,
    generation: Text = None,
    since: Moment = None,
    until: Moment = None,
    before: Text = None,
    limit: Limit = PAGE_SIZE,
) -> certificates.CertificatePage:
    """Certificates, newest first. The outcome `deny` takes in a person's denials, which are stored as `refused`."""
    with request.store.read() as tx:
        return certificates.search(tx, **parameters.certificate_search(request.query_params), limit=limit)


@read("/certificates/{certificate_id:str}", tags=["Certificates"])
def read_certificate(request: RequestContext, certificate_id: FromPath[str]) -> certificates.CertificateDetail:
    """One certificate: gate by gate, and as its CloudEvents event."""
    return certificates.detail(request.registry, certificate_id)


@read("/chain", tags=["Certificates"])
def read_chain(request: RequestContext) -> chain.ChainState:
    """The hash chain's length and head, as stored."""
    with request.store.read() as tx:
        return chain.state(tx)


@read("/chain/verification", tags=["Certificates"])
def verify_chain(request: RequestContext, head: Text = None) -> verification.Verification:
    """Hashes every certificate again. The chain is intact when there are no faults."""
    return verification.verify(request.store, head=head)


@read("/agents", tags=["Agents"])
def list_agents(
    request: RequestContext, q: Text = None, after: Text = None, limit: Limit = PAGE_SIZE
) -> Page[agents.AgentListItem]:
    """Live and retired agents, by name."""
    with request.store.read() as tx:
        return agents.listing(tx, "agent", containing=q or "", after=after, limit=limit)


@read("/agents/{name:str}", tags=["Agents"])
def read_agent(request: RequestContext, name: FromPath[str], revision: Text = None) -> agents.AgentDetail:
    """An agent's revisions, floors and pinned runs, with one revision explained."""
    with request.store.read() as tx:
        return agents.detail(tx, request.registry, name, revision)


@read("/{name:str}/diff", tags=["Agents"])
def diff_revisions(
    request: RequestContext, name: FromPath[str], old: FromQuery[str], new: FromQuery[str]
) -> comparisons.ComparisonView:
    """How two revisions differ in meaning, structure and source."""
    return request.dashboard.solve(comparisons.of_revisions, request.registry, kind_in(request), name, old, new)


@read("/coalitions", tags=["Coalitions"])
def list_coalitions(
    request: RequestContext, after: Text = None, limit: Limit = PAGE_SIZE
) -> Page[coalitions.CoalitionListItem]:
    """Published and refused coalitions, with their proofs."""
    with request.store.read() as tx:
        return coalitions.listing(tx, after=after, limit=limit)


@read("/coalitions/{name:str}", tags=["Coalitions"])
def read_coalition(
    request: RequestContext, name: FromPath[str], revision: Text = None, refused: FromQuery[bool] = False
) -> coalitions.CoalitionDetail:
    """A coalition's gates, pipeline or strategy, and counterexamples."""
    with request.store.read() as tx:
        return coalitions.detail(tx, request.registry, name, revision, refused=refused)


@read("/scopes", tags=["Generations"])
def read_scopes(
    request: RequestContext, generation: Text = None, path: Text = None, q: Text = None, skip: Skip = None
) -> ScopePage:
    """The scope tree of a generation."""
    number = optional_generation(generation)
    with request.store.read() as tx:
        return request.dashboard.scopes.view(tx, number, path=path, containing=q or "", skip=skip)


@read("/generations", tags=["Generations"])
def list_generations(
    request: RequestContext, q: Text = None, kind: Text = None, before: Skip = None, limit: Limit = PAGE_SIZE
) -> Page[generations.TimelineEntry]:
    """The timeline, newest first. `q` is the name of an agent or coalition, for what changed it, or any text."""
    with request.store.read() as tx:
        if q and q.strip():
            return request.dashboard.timeline.search(tx, q.strip(), kind=kind or None, before=before, limit=limit)
        return request.dashboard.timeline.page(tx, before=before, limit=limit)


@read("/generations/{number:str}", tags=["Generations"])
def read_generation(request: RequestContext, number: FromPath[str], skip: Skip = None) -> generations.GenerationDetail:
    """What one generation changed, and the runs that hold it."""
    with request.store.read() as tx:
        return request.dashboard.timeline.detail(tx, parameters.generation(number), skip=skip or 0)


@read("/generations/diff", tags=["Generations"])
def diff_generations(
    request: RequestContext, old: FromQuery[str], new: FromQuery[str], skip: Skip = None
) -> comparisons.ComparisonView:
    """How two generations differ."""
    before, after = parameters.generation(old), parameters.generation(new)
    return request.dashboard.solve(comparisons.of_generations, request.registry, before, after, skip=skip or 0)


ROUTES: list[ControllerRouterHandler] = [
    read_overview,
    list_waiting,
    read_call,
    list_runs,
    read_run,
    list_certificates,
    read_certificate,
    read_chain,
    verify_chain,
    list_agents,
    read_agent,
    *for_both_kinds(diff_revisions),
    list_coalitions,
    read_coalition,
    read_scopes,
    list_generations,
    read_generation,
    diff_generations,
]
