"""The request class that every handler gets."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from litestar import MediaType, Request, Response
from litestar.exceptions import PermissionDeniedException

from cc2.errors import NotFound
from cc2.runtime.registry import Registry
from cc2.runtime.store import Store, certificates
from cc2.runtime.views import overview

from ..presentation import link

if TYPE_CHECKING:
    from ..dashboard import Dashboard

Html = Response[bytes]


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

    def reviewer(self, claimed: str) -> str:
        """The reviewer's name for a certificate. With an identity header, only the proxy's word counts."""
        header = self.dashboard.settings.identity_header
        if header is None:
            return claimed
        names = self.headers.getall(header, [])
        if len(names) != 1 or not names[0].strip():
            raise PermissionDeniedException(f"The proxy must name the reviewer in one {header} header.")
        return names[0].encode("latin-1").decode(errors="replace").strip()

    def here(self, **changes: object) -> str:
        """This page's address with some parameters changed. None removes one."""
        return link(*self.segments, **{**dict(self.query_params.items()), "done": None, **changes})

    def page(self, template: str, *, still: bool = False, status_code: int = 200, **context: Any) -> Html:
        """Renders a whole page.

        Reads the store, so call it off the event loop. A `still` page is not fetched again on each change.
        """
        with self.store.read() as tx:
            context["status"] = overview.status(tx, self.registry)
            if done := self.query_params.get("done"):
                with suppress(NotFound):
                    context["done"] = certificates.get(tx, done)
        return self.fragment(template, status_code=status_code, still=still or status_code != 200, **context)

    def fragment(self, template: str, *, status_code: int = 200, **context: Any) -> Html:
        """Renders a template without reading the store."""
        watcher = self.dashboard.watcher
        frame = {"request": self, "section": self.segments[0], "watched": watcher and watcher.latest}
        blank = {"status": None, "done": None, "still": True, "problem": None}
        text = self.dashboard.templates.get_template(template).render(frame | blank | context)
        return Response(text.encode(errors="backslashreplace"), status_code=status_code, media_type=MediaType.HTML)
