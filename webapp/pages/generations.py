"""Generations, the diff of two, and the scope tree of one."""

from litestar import get
from litestar.params import FromPath, FromQuery
from litestar.response import Redirect

from cc2.errors import BadInput
from cc2.runtime.views import comparisons

from ..http import Html, RequestContext, Skip, Text, given, optional_generation, parameters
from ..presentation import link


@get("/generations", sync_to_thread=True)
def generations_page(request: RequestContext, before: Skip = None) -> Html:
    with request.store.read() as tx:
        page = request.dashboard.timeline.page(tx, before=before)
    return request.page("pages/generations.html", page=page)


@get("/generations/{number:str}", sync_to_thread=True)
def generation_page(request: RequestContext, number: FromPath[str], skip: Skip = None) -> Html:
    with request.store.read() as tx:
        view = request.dashboard.timeline.detail(tx, parameters.generation(number), skip=skip or 0)
    return request.page("pages/generation.html", view=view)


@get("/generations/diff", sync_to_thread=True)
def generation_diff_page(
    request: RequestContext,
    old: Text = None,
    new: Text = None,
    skip: Skip = None,
    pick: FromQuery[list[str] | None] = None,
) -> Html | Redirect:
    if pick and len(pick) == 2:
        return Redirect(link("generations", "diff", old=pick[1], new=pick[0]))
    if not (old and new):
        raise BadInput("Tick two generations to compare them.")
    before, after = parameters.generation(old), parameters.generation(new)
    view = request.dashboard.solve(comparisons.of_generations, request.registry, before, after, skip=skip or 0)
    return request.page("pages/generation_diff.html", still=True, view=view, old=before, new=after)


@get("/scopes", sync_to_thread=True)
def scopes_page(
    request: RequestContext, generation: Text = None, path: Text = None, q: Text = None, skip: Skip = None
) -> Html:
    number = optional_generation(generation)
    with request.store.read() as tx:
        view = request.dashboard.scopes.view(tx, number, path=path or None, containing=given(q) or "", skip=skip)
    return request.page("pages/scopes.html", view=view)


ROUTES = (generations_page, generation_page, generation_diff_page, scopes_page)
