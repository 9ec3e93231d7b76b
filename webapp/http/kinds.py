"""Routes that agents and coalitions share, which differ only in the segment before the name."""

from litestar import Router
from litestar.handlers import HTTPRouteHandler

from cc2.runtime.registry import REVISED_KINDS, RevisedKind

from .context import RequestContext


def for_both_kinds(*handlers: HTTPRouteHandler) -> list[Router]:
    return [Router(f"/{kind}s", route_handlers=handlers) for kind in REVISED_KINDS]


def kind_in(request: RequestContext) -> RevisedKind:
    return "coalition" if "/coalitions/" in request.scope["path_template"] else "agent"
