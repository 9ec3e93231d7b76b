"""The request class that every handler gets."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from litestar import MediaType, Request, Response
from litestar.exceptions import PermissionDeniedException
from litestar.response import Redirect

from cc2.errors import NotFound
from cc2.runtime.registry import Registry
from cc2.runtime.store import Store, certificates, display
from cc2.runtime.views import overview

from ..presentation import PAGE_READER, PageReader, link
from .visitors import Visitor, csrf_token

if TYPE_CHECKING:
    from ..dashboard import Dashboard

Html = Response[bytes]

# Holds the certificate of the action that this browser has just taken, until one page has shown it.
_DONE_COOKIE = "cc2_done"
_DONE_SECONDS = 60


class RequestContext(Request[Any, Any, Any]):
    """A request, with the store, the registry and the rendering of pages."""

    @property
    def dashboard(self) -> "Dashboard":
        dashboard: Dashboard = self.app.state.dashboard
        return dashboard

    @property
    def store(self) -> Store:
        return self.dashboard.store

    @property
    def registry(self) -> Registry:
        return self.dashboard.registry

    @property
    def from_htmx(self) -> bool:
        return "hx-request" in self.headers

    @property
    def segments(self) -> list[str]:
        return str(self.scope["path"]).split("/")[1:]

    @property
    def visitor(self) -> Visitor:
        visitor: Visitor = self.user
        return visitor

    def reviewer(self, claimed: str) -> str:
        """The name for a certificate. Only the holder of the token, with no proxy in front, may state their own."""
        proxy = self.dashboard.settings.proxy
        if self.visitor.name is None and proxy is not None:
            raise PermissionDeniedException(f"The proxy must name the reviewer in one {proxy.name_header} header.")
        return self.visitor.name or claimed

    def here(self, **changes: object) -> str:
        """This page's address with some parameters changed. None removes one."""
        return link(*self.segments, **{**dict(self.query_params.items()), "done": None, **changes})

    def after_action(self, address: str, certificate: str) -> Redirect:
        """Sends the browser to a page that says what it has just done. Opened again or by others, it says nothing."""
        response = Redirect(f"{address}{'&' if '?' in address else '?'}done={certificate}", status_code=303)
        response.set_cookie(_DONE_COOKIE, certificate, max_age=_DONE_SECONDS, httponly=True)
        return response

    def page(self, template: str, *, still: bool = False, status_code: int = 200, **context: Any) -> Html:
        """Renders a whole page.

        Reads the store, so call it off the event loop. A `still` page is not fetched again on each change.
        """
        done = self.query_params.get("done", "")
        with self.store.read() as tx:
            context["status"] = overview.status(tx, self.registry)
            if just_done := bool(done) and done == self.cookies.get(_DONE_COOKIE):
                with suppress(NotFound):
                    (shown,) = display.checked(tx, [certificates.get(tx, str(done))])
                    context["done"] = None if shown.damage else shown
        response = self.fragment(template, status_code=status_code, still=still or status_code != 200, **context)
        if just_done:
            response.delete_cookie(_DONE_COOKIE)
        return response

    def fragment(self, template: str, *, status_code: int = 200, **context: Any) -> Html:
        """Renders a template without reading the store."""
        watcher = self.dashboard.watcher
        frame = {"request": self, "section": self.segments[0], "watched": watcher and watcher.latest}
        blank = {"status": None, "done": None, "still": True, "problem": None}
        visitor = self.visitor
        token = PAGE_READER.set(
            PageReader(visitor.role, visitor.as_reviewer(), csrf_token(visitor, self.dashboard.settings))
        )
        try:
            text = self.dashboard.templates.get_template(template).render(frame | blank | context)
        finally:
            PAGE_READER.reset(token)
        return Response(text.encode(errors="backslashreplace"), status_code=status_code, media_type=MediaType.HTML)
