"""The way in: allowed hosts, signing in and out, and the headers of every answer."""

import base64
import hashlib
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from jinja2 import Template
from litestar.connection import ASGIConnection
from litestar.datastructures import Cookie, MutableScopeHeaders
from litestar.enums import MediaType, ScopeType
from litestar.exceptions import PermissionDeniedException
from litestar.response.base import ASGIResponse
from litestar.serialization import encode_json
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from cc2.errors import StoreError
from cc2.runtime.access import Role
from cc2.runtime.store import Store

from ..settings import Settings
from .visitors import Connection, Credentials

OPEN_PATH = "/healthz"
SIGN_IN_PATH = "/sign-in"

_MAX_SIGN_IN_BYTES = 16_384
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_ANY_ADDRESS = {"0.0.0.0", "::"}
_POLICY = (
    "default-src 'none'; script-src {scripts}; style-src {styles}; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY.format(scripts="'self'", styles="'self'"),
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def wants_json(path: str) -> bool:
    return path.startswith("/api/") or path == "/metrics"


def session_cookie(request: Connection) -> str:
    """The cookie's name. Browsers send a host's cookies to all its ports."""
    return f"cc2_session_{_split_host(request.headers.get('host', ''))[1]}"


class AccessMiddleware:
    """Checks the host, and finds the visitor. It wraps the whole app, so even static files need one."""

    def __init__(self, app: ASGIApp, store: Store, settings: Settings, *, locked_page: Template) -> None:
        self._app, self._settings, self._locked_page = app, settings, locked_page
        self._credentials = Credentials(store, settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == ScopeType.HTTP and scope["path"] != OPEN_PATH:
            request: Connection = ASGIConnection(scope, receive)
            try:
                app = await self._turn_away(request) or app
            except PermissionDeniedException as error:
                app = self._refusal(request, 403, error.detail)
            except StoreError:
                app = self._refusal(request, 503, "The store is unavailable, so your key cannot be checked.")
        await app(scope, receive, send_with_headers)

    async def _turn_away(self, request: Connection) -> ASGIResponse | None:
        """The answer to a request that goes no further. Otherwise its visitor is put in the scope."""
        if not self._serves(_split_host(request.headers.get("host", ""))[0]):
            return _problem(400, "This server does not answer to that host name. Start it with --allow-host NAME.")
        path = request.scope["path"]
        if path == SIGN_IN_PATH and request.scope.get("method") == "POST":
            form = await _small_form(request)
            return await self._sign_in(request, form.get("token", ""), form.get("next", "/"))
        if "token" in (query := dict(_query(request))) and not wants_json(path):
            return await self._sign_in(request, query["token"], _address(request))
        visitor = await self._credentials.visitor(request, request.cookies.get(session_cookie(request), ""))
        if visitor is None:
            wanted = "Send the token or a key in force as Authorization: Bearer KEY."
            return self._refusal(request, 401, wanted if wants_json(path) else "")
        request.scope["user"] = visitor
        return None

    def _serves(self, name: str) -> bool:
        hosts = {host.lower() for host in self._settings.hosts}
        # Rebinding needs a name, so a server that listens everywhere may answer to any of its addresses.
        return name in _LOOPBACK or name in hosts or (bool(hosts & _ANY_ADDRESS) and _is_address(name))

    async def _sign_in(self, request: Connection, token: str, address: str) -> ASGIResponse:
        # One slash and no backslash, so that it stays on this site.
        address = "/" + quote(address, safe="/%?&=+").lstrip("/")
        visitor = await self._credentials.holder_of(token)
        if visitor is None:
            return self._locked(401, "That is not the token, or a key in force.", address)
        if visitor.role is Role.AGENT:
            return self._locked(403, "That is an agent's key, which cannot open the dashboard.", address)
        cookie = Cookie(
            key=session_cookie(request),
            value=self._credentials.session_of(visitor),
            httponly=True,
            samesite="lax",
            secure=request.headers.get("x-forwarded-proto") == "https",
        )
        return ASGIResponse(status_code=303, headers={"location": address}, cookies=[cookie])

    def _refusal(self, request: Connection, status: int, message: str) -> ASGIResponse:
        if wants_json(request.scope["path"]):
            return _problem(status, message, {"www-authenticate": "Bearer"} if status == 401 else None)
        return self._locked(status, message, _address(request))

    def _locked(self, status: int, message: str, address: str) -> ASGIResponse:
        """The page that asks for a key. Static files need one, so its own style and script are allowed by hash."""
        page = self._locked_page.render(message=message, address=address, action=SIGN_IN_PATH)
        style, script = (_hash_source(re.findall(f"(?s)<{tag}>(.*?)</{tag}>", page)[0]) for tag in ("style", "script"))
        headers = {"content-security-policy": _POLICY.format(scripts=script, styles=style)}
        return ASGIResponse(body=page, status_code=status, media_type=MediaType.HTML, headers=headers)


def _query(request: Connection) -> list[tuple[str, str]]:
    return parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)


def _address(request: Connection) -> str:
    """The path and query that were asked for, less any token."""
    path = "/" + quote(request.scope["raw_path"], safe="/%").lstrip("/")
    query = urlencode([pair for pair in _query(request) if pair[0] != "token"])
    return f"{path}?{query}" if query else path


async def _small_form(request: Connection) -> dict[str, str]:
    """Litestar's own reading of a body needs a route, and this comes before any."""
    body, more = b"", True
    while more and len(body) <= _MAX_SIGN_IN_BYTES:
        message = await request.receive()
        body += message["body"] if message["type"] == "http.request" else b""
        more = bool(message.get("more_body"))
    return dict(parse_qsl(body[:_MAX_SIGN_IN_BYTES].decode("latin-1")))


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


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


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> ASGIResponse:
    body = encode_json({"status_code": status, "detail": detail})
    return ASGIResponse(body=body, status_code=status, headers=dict(headers or {}))
