"""Agents and coalitions, and the diff of two revisions of either."""

from typing import Any

from litestar import get
from litestar.params import FromPath, FromQuery
from litestar.response import Redirect

from cc2.errors import BadInput
from cc2.runtime.registry import RevisedKind, history, proofs
from cc2.runtime.views import agents, coalitions, comparisons, generation_search

from ..http import Html, RequestContext, Text, for_both_kinds, given, kind_in
from ..presentation import link


@get("/agents", sync_to_thread=True)
def agents_page(request: RequestContext, q: Text = None, after: Text = None) -> Html:
    with request.store.read() as tx:
        page = agents.listing(tx, "agent", containing=given(q) or "", after=after)
    return request.page("pages/agents.html", page=page)


@get("/agents/{name:str}", sync_to_thread=True)
def agent_page(request: RequestContext, name: FromPath[str], revision: Text = None) -> Html:
    with request.store.read() as tx:
        view = agents.detail(tx, request.registry, name, revision or None)
    return request.page("pages/agent.html", view=view)


@get("/coalitions", sync_to_thread=True)
def coalitions_page(request: RequestContext, after: Text = None) -> Html:
    with request.store.read() as tx:
        page = coalitions.listing(tx, after=after)
    return request.page("pages/coalitions.html", page=page)


@get("/coalitions/{name:str}", sync_to_thread=True)
def coalition_page(request: RequestContext, name: FromPath[str], revision: Text = None, refused: Text = None) -> Html:
    with request.store.read() as tx:
        view = coalitions.detail(tx, request.registry, name, revision or None, refused=bool(refused))
    return request.page("pages/coalition.html", view=view)


@get("/named/{name:str}", sync_to_thread=True)
def whichever_has_the_name(
    request: RequestContext, name: FromPath[str], revision: Text = None, certificate: Text = None
) -> Redirect:
    """Redirects to the agent or coalition of that name. If there are both, the certificate tells which it is about."""
    with request.store.read() as tx:
        refusal = proofs.last_refused(tx, name)
        kinds = generation_search.kinds_named(tx, name)
        if not kinds and not refusal:
            return Redirect(link("certificates", agent=name))
        kind: RevisedKind = "agent" if "agent" in kinds else "coalition"
        if kind == "agent" and certificate and (refusal or len(kinds) > 1):
            kind = agents.kind_certified(tx, certificate)
        published = revision in [each.revision for each in history.revisions(tx, kind, name)]
    if kind == "coalition" and refusal and revision and not published:
        return Redirect(link("coalitions", name, refused=1))
    return Redirect(link(f"{kind}s", name, revision=revision if published else None))


@get("/{name:str}/diff", sync_to_thread=True)
def revision_diff_page(
    request: RequestContext,
    name: FromPath[str],
    old: Text = None,
    new: Text = None,
    pick: FromQuery[list[str] | None] = None,
) -> Html | Redirect:
    kind = kind_in(request)
    if pick and len(pick) == 2:
        return Redirect(link(f"{kind}s", name, "diff", old=pick[1], new=pick[0]))
    if not (old and new):
        raise BadInput("Tick two revisions to compare them.")
    view = request.dashboard.solve(comparisons.of_revisions, request.registry, kind, name, old, new)
    with request.store.read() as tx:
        revisions = [each.revision for each in history.revisions(tx, kind, name)]
    context: dict[str, Any] = {"kind": kind, "name": name, "old": old, "new": new, "revisions": revisions}
    return request.page("pages/revision_diff.html", still=True, view=view, **context)


ROUTES = (
    agents_page,
    agent_page,
    coalitions_page,
    coalition_page,
    whichever_has_the_name,
    *for_both_kinds(revision_diff_page),
)
