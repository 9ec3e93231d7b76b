"""Access control: the token, the session cookie, allowed hosts and CSRF."""

import base64
import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from litestar.connection import ASGIConnection, Request
from litestar.datastructures import Cookie, MutableScopeHeaders
from litestar.enums import MediaType, ScopeType
from litestar.exceptions import PermissionDeniedException
from litestar.handlers import BaseRouteHandler
from litestar.response.base import ASGIResponse
from litestar.serialization import encode_json
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from ..settings import CSRF_FIELD, Settings

OPEN_PATH = "/healthz"
CSRF_HEADER = "x-csrftoken"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ANY_ADDRESS = {"0.0.0.0", "::"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {styles}; img-src 'self'; font-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY.format(styles="'self'"),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}

Connection = ASGIConnection[Any, Any, Any, Any]


def wants_json(path: str) -> bool:
    return path.startswith("/api/") or path == "/metrics"


class AccessMiddleware:
    """Checks the host and the token. It wraps the whole app, so unknown paths and static files need the token too."""

    def __init__(self, app: ASGIApp, settings: Settings, *, locked_page: str) -> None:
        self._app = app
        self._settings = settings
        self._session = settings.derived_secret("session")
        self._locked_page = locked_page
        # The style sheets need the token, so this one page carries its own style, allowed by its hash.
        style = locked_page.partition("<style>")[2].partition("</style>")[0]
        digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        self._locked_policy = _POLICY.format(styles=f"'sha256-{digest}'")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == ScopeType.HTTP:
            app = self._turn_away(ASGIConnection(scope)) or app
        await app(scope, receive, send_with_headers)

    def _turn_away(self, request: Connection) -> ASGIResponse | None:
        path = request.scope["path"]
        if path == OPEN_PATH:
            return None
        name, port = _split_host(request.headers.get("host", ""))
        if not self._serves(name):
            return _refusal(400, "This server does not answer to that host name. Start it with --allow-host NAME.")
        # Browsers send a host's cookies to all its ports.
        cookie = f"cc2_session_{port}"
        query = parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        if _same(dict(query).get("token", "").strip(), self._settings.token) and not wants_json(path):
            return self._sign_in(request, cookie, [pair for pair in query if pair[0] != "token"])
        if _has_bearer(request, self._settings) or _same(request.cookies.get(cookie, ""), self._session):
            return None
        if wants_json(path):
            return _refusal(401, "Send the token as Authorization: Bearer TOKEN.", {"www-authenticate": "Bearer"})
        headers = {"content-security-policy": self._locked_policy}
        return ASGIResponse(body=self._locked_page, status_code=401, media_type=MediaType.HTML, headers=headers)

    def _serves(self, name: str) -> bool:
        hosts = {host.lower() for host in self._settings.hosts}
        # Rebinding needs a name, so a server that listens everywhere may answer to any of its addresses.
        return name in _LOOPBACK or name in hosts or (bool(hosts & _ANY_ADDRESS) and _is_address(name))

    def _sign_in(self, request: Connection, cookie: str, query: list[tuple[str, str]]) -> ASGIResponse:
        path = "/" + quote(request.scope["raw_path"], safe="/%").lstrip("/")
        secure = request.headers.get("x-forwarded-proto") == "https"
        return ASGIResponse(
            status_code=303,
            headers={"location": f"{path}?{urlencode(query)}" if query else path},
            cookies=[Cookie(key=cookie, value=self._session, httponly=True, samesite="lax", secure=secure)],
        )


async def check_csrf(connection: Connection, _: BaseRouteHandler) -> None:
    """Refuses a change without the CSRF token, since a browser attaches the cookie to other sites' requests too."""
    settings: Settings = connection.app.state.dashboard.settings
    if not isinstance(connection, Request) or connection.method != "POST" or _has_bearer(connection, settings):
        return
    given = connection.headers.get(CSRF_HEADER) or (await connection.form()).get(CSRF_FIELD)
    if not isinstance(given, str) or not _same(given, settings.derived_secret("csrf")):
        raise PermissionDeniedException("The form's CSRF token is missing or out of date. Reload the page.")


def _has_bearer(request: Connection, settings: Settings) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and _same(token.strip(), settings.token)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _split_host(header: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{header}")
        return parts.hostname or "", parts.port or 80
    except ValueError:
        return "", 80


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> ASGIResponse:
    body = encode_json({"status_code": status, "detail": detail})
    return ASGIResponse(body=body, status_code=status, headers=dict(headers or {}))
