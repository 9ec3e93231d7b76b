"""Generations, the diff of two, and the scope tree of one."""

from typing import Any

from litestar import get
from litestar.params import FromPath, FromQuery
from litestar.response import Redirect

from cc2.errors import BadInput, NotFound
from cc2.runtime.views import comparisons, generation_search

from ..http import Html, RequestContext, Skip, Text, given, optional_generation, parameters
from ..presentation import link


@get("/generations", sync_to_thread=True)
def generations_page(request: RequestContext, q: Text = None, kind: Text = None, before: Skip = None) -> Html:
    timeline, text, kind = request.dashboard.timeline, given(q), given(kind)
    with request.store.read() as tx:
        page = timeline.search(tx, text, kind=kind, before=before) if text else timeline.page(tx, before=before)
        kinds = generation_search.kinds_named(tx, text, kind) if text else []
    return request.page("pages/generations.html", page=page, wanted=text, kinds=kinds)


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
    wanted: dict[str, Any] = {"path": path or None, "containing": given(q) or "", "skip": skip}
    try:
        with request.store.read() as tx:
            view = request.dashboard.scopes.view(tx, optional_generation(generation), or_nearest=True, **wanted)
    except NotFound as error:
        return request.page("pages/scopes.html", view=None, problem=str(error), status_code=404)
    return request.page("pages/scopes.html", view=view)


ROUTES = (generations_page, generation_page, generation_diff_page, scopes_page)
