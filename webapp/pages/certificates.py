"""Certificates, the chain, and the source files that certificates cite."""

import json
from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath
from litestar.response import Redirect

from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.access import Role
from cc2.runtime.store import certificates as stored
from cc2.runtime.store import chain, display, within_size_limit
from cc2.runtime.views import certificates, excerpts

from ..http import Html, RequestContext, Skip, Text, certificate_search, needs

_OUTCOMES = (
    "allow deny escalate approved refused settled published admissible revoked lifted cancelled lost woken failed "
    "recorded applied rejected erased"
)
_LINES_A_PAGE = 1_000


@get("/certificates", sync_to_thread=True)
def certificates_page(request: RequestContext) -> Html:
    given = request.query_params
    # A search of the text may read many certificates, which is too much to repeat on each change.
    context: dict[str, Any] = {"outcomes": _OUTCOMES.split(), "still": bool(given.get("q"))}
    with request.store.read() as tx:
        context["chain"] = chain.state(tx)
        try:
            context["page"] = certificates.search(tx, **certificate_search(given))
        except (BadInput, NotFound) as error:
            context |= {"problem": str(error), "status_code": 400}
    return request.page("pages/certificates.html", **context)


@get("/certificates/{certificate_id:str}", sync_to_thread=True)
def certificate_page(request: RequestContext, certificate_id: FromPath[str]) -> Html:
    view = certificates.detail(request.registry, certificate_id)
    template = "pages/damaged_certificate.html" if view.summary.damage else "pages/certificate.html"
    return request.page(template, still=True, view=view)


@get("/certificates/{certificate_id:str}/event", sync_to_thread=True)
def download_event(request: RequestContext, certificate_id: FromPath[str]) -> Response[str]:
    with request.store.read() as tx:
        (certificate,) = display.checked(tx, [stored.get(tx, certificate_id)])
    if certificate.damage:
        raise Refused(f"the certificate {certificate.id} was altered or damaged: {certificate.damage}")
    events = within_size_limit(certificate.event)
    suffix, media_type = ("jsonl", "application/jsonl") if events[1:] else ("json", "application/cloudevents+json")
    headers = {"content-disposition": f'attachment; filename="{certificate.id}.{suffix}"'}
    return Response("".join(json.dumps(event) + "\n" for event in events), media_type=media_type, headers=headers)


@get("/chain", sync_to_thread=True)
def chain_page(request: RequestContext) -> Html:
    return request.page("pages/chain.html", still=True, section="certificates", view=request.dashboard.chain.view())


@post("/chain", opt=needs(Role.VIEWER))
async def verify_whole_chain(request: RequestContext) -> Redirect:
    request.dashboard.chain.start()
    return Redirect("/chain", status_code=303)


@get("/sources/{digest:str}", sync_to_thread=True)
def source_page(request: RequestContext, digest: FromPath[str], path: Text = None, line: Skip = None) -> Html:
    first = (max(line or 1, 1) - 1) // _LINES_A_PAGE * _LINES_A_PAGE + 1
    with request.store.read() as tx:
        excerpt = excerpts.line_range(tx, path or "source", digest, first, first + _LINES_A_PAGE - 1, lit=line)
    return request.page("pages/source.html", still=True, excerpt=excerpt, more=len(excerpt.lines) == _LINES_A_PAGE)


ROUTES = (certificates_page, certificate_page, download_event, chain_page, verify_whole_chain, source_page)
