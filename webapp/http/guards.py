"""The checks that every route makes of a visitor: their role, and that a change comes from this site's own page."""

from litestar.connection import Request
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import BaseRouteHandler

from cc2.runtime.access import Role

from ..settings import CSRF_FIELD
from .visitors import Connection, Visitor, csrf_token, same_secret

CSRF_HEADER = "x-csrftoken"


def needs(role: Role | None) -> dict[str, Role | None]:
    """A route's `opt`, to name the role that it needs. Without one, a read needs a viewer and a change an operator."""
    return {"role": role}


def role_for(handler: BaseRouteHandler, method: str) -> Role | None:
    role: Role | None = handler.opt.get("role", Role.VIEWER if method in ("GET", "HEAD") else Role.OPERATOR)
    return role


async def check_role(connection: Connection, handler: BaseRouteHandler) -> None:
    if (needed := role_for(handler, str(connection.scope.get("method")))) is None:
        return
    visitor: Visitor = connection.user
    if not visitor.role.includes(needed):
        raise PermissionDeniedException(f"This needs the role {needed}, and yours is {visitor.role}.")


async def check_csrf(connection: Connection, _: BaseRouteHandler) -> None:
    """Refuses a change without the CSRF token, since a browser attaches the cookie to other sites' requests too."""
    if not isinstance(connection, Request) or connection.method != "POST":
        return
    visitor: Visitor = connection.user
    # A proxy may add the bearer token to a browser's request, which always names its origin.
    if visitor.by_bearer and "origin" not in connection.headers:
        return
    given = connection.headers.get(CSRF_HEADER) or (await connection.form()).get(CSRF_FIELD)
    if not isinstance(given, str) or not same_secret(
        given, csrf_token(visitor, connection.app.state.dashboard.settings)
    ):
        raise PermissionDeniedException("The form's CSRF token is missing or out of date. Reload the page.")
