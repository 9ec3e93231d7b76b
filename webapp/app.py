"""Builds the Litestar app: every route, behind the access checks."""

from litestar import Litestar, Response, Router, get, post
from litestar.datastructures import CacheControlHeader, State
from litestar.plugins.prometheus import PrometheusConfig
from litestar.response import Redirect
from litestar.static_files import create_static_files_router
from litestar.types import ASGIApp, ControllerRouterHandler

from cc2.errors import StoreError
from cc2.runtime.access import Role
from cc2.runtime.store import StoreReplaced

from .api import OPENAPI, HiddenFields, Json, Metrics, agent_calls, openapi_document, operations, reads, reference_page
from .api import erasing as erasing_api
from .api import playground as playground_api
from .api import rules as rules_api
from .api import threads as threads_api
from .dashboard import Dashboard
from .http import OPEN_PATH, AccessMiddleware, RequestContext, check_csrf, check_role, errors, needs, session_cookie
from .pages import (
    agents,
    certificates,
    erasing,
    generations,
    inbox,
    lifecycle,
    overview,
    playground,
    rules,
    runs,
    threads,
)
from .presentation import PACKAGE
from .settings import MAX_BODY_BYTES

_PAGES = (overview, inbox, runs, threads, certificates, rules, agents, lifecycle, erasing, generations, playground)


@get(OPEN_PATH, sync_to_thread=True, include_in_schema=False, opt=needs(None))
def health(request: RequestContext) -> Response[dict[str, str]]:
    """The health check. It needs no token, so it says only whether the store answers."""
    try:
        with request.store.read() as tx:
            request.registry.current(tx)
    except StoreReplaced:
        return Response({"status": "the store's file was deleted or replaced"}, status_code=503)
    except StoreError:
        return Response({"status": "the store is unavailable"}, status_code=503)
    return Response({"status": "ok"})


@post("/sign-out", opt=needs(Role.VIEWER))
async def sign_out(request: RequestContext) -> Redirect:
    answer = Redirect("/", status_code=303)
    answer.delete_cookie(session_cookie(request))
    return answer


def create_app(dashboard: Dashboard) -> ASGIApp:
    pages: list[ControllerRouterHandler] = [
        sign_out,
        reference_page,
        openapi_document,
        Metrics,
        *(route for module in _PAGES for route in module.ROUTES),
    ]
    static = create_static_files_router(
        "/static", [PACKAGE / "static"], cache_control=CacheControlHeader(private=True, max_age=600)
    )
    measuring = PrometheusConfig(app_name="cc2", prefix="cc2_http", group_path=True, exclude_opt_key="unmeasured")
    app = Litestar(
        [
            health,
            static,
            Router("/", route_handlers=pages, include_in_schema=False),
            Router(
                "/api",
                route_handlers=[
                    *reads.ROUTES,
                    *threads_api.ROUTES,
                    *rules_api.ROUTES,
                    *operations.ROUTES,
                    *erasing_api.ROUTES,
                    *playground_api.ROUTES,
                    *agent_calls.ROUTES,
                ],
                response_class=Json,
            ),
        ],
        state=State({"dashboard": dashboard}),
        request_class=RequestContext,
        request_max_body_size=MAX_BODY_BYTES,
        guards=[check_role, check_csrf],
        exception_handlers={Exception: errors.respond_to},
        middleware=[measuring.middleware],
        openapi_config=OPENAPI,
        plugins=[HiddenFields()],
        logging_config=None,
    )
    locked_page = dashboard.templates.get_template("locked.html")
    return AccessMiddleware(app, dashboard.store, dashboard.settings, locked_page=locked_page)
