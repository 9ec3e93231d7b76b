"""The gateway over Streamable HTTP, as an ASGI app. Each request needs an agent's key, which says who is calling."""

import logging
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from mcp import types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from cc2.errors import StoreError
from cc2.runtime.access import AccessKey, Role, WayIn, WrongWayIn, active_key, looks_like_key, require_way_in

from .clients import GatewayClient
from .refusals import MAX_REQUEST_BYTES, TOO_LARGE, error_message
from .server import Context, Gateway

THREAD_HEADER = "Cc2-Thread"
LONGEST_THREAD_NAME = 200

_LOG = logging.getLogger("cc2.mcp")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CLIENT = "cc2.client"


class _TurnedAway(Exception):
    """A request goes no further. It is answered with this status and a JSON-RPC error."""

    def __init__(self, status: int, text: str) -> None:
        error = error_message(types.INTERNAL_ERROR if status >= 500 else types.INVALID_REQUEST, text)
        headers = {"WWW-Authenticate": 'Bearer realm="cc2"'} if status == 401 else None
        self.response = Response(error.model_dump_json(exclude_unset=True), status, headers, "application/json")


class HttpGateway:
    """The app, which serves inside `running()`. It answers to loopback and `hosts`, and with `agent` only for that."""

    path = "/mcp"

    def __init__(self, gateway: Gateway, *, hosts: Sequence[str], agent: str | None) -> None:
        self._store, self._agent = gateway.store, agent
        names = [f"[{host}]" if host.count(":") > 1 and host[0] != "[" else host for host in (*_LOOPBACK, *hosts)]
        places = [name + port for name in names for port in ("", ":*")]
        origins = [f"{scheme}://{place}" for place in places for scheme in ("http", "https")]
        self._places = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=places, allowed_origins=origins)
        )
        self._sessions = StreamableHTTPSessionManager(
            gateway.mcp_server(_client_of), max_request_body_size=MAX_REQUEST_BYTES
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._sessions.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unless_too_large(message: Message) -> None:
            # The SDK's own answer is plain text.
            if message.get("status") == 413:
                raise _TurnedAway(413, TOO_LARGE)
            await send(message)

        try:
            request = Request(scope)
            if refusal := await self._places.validate_request(request):
                raise _TurnedAway(refusal.status_code, f"{bytes(refusal.body).decode()}. See --allow-host")
            if scope["path"].rstrip("/") != self.path:
                raise _TurnedAway(404, f"The gateway is at {self.path}")
            key = await self._key_of(request)
            assert key.agent is not None
            client = GatewayClient(key.agent, key.thread(_thread_name(request)), key.name, key.tenant_id, key.id)
            # The SDK lets only this user go on with a session that they have opened.
            user = AuthenticatedUser(AccessToken(token=key.id, client_id=key.id, scopes=[]))
            await self._sessions.handle_request(
                {**scope, "user": user, _CLIENT: client}, receive, send_unless_too_large
            )
        except _TurnedAway as refused:
            await refused.response(scope, receive, send)

    async def _key_of(self, request: Request) -> AccessKey:
        try:
            key = await self._agents_key(request)
            await require_way_in(self._store, key, WayIn.GATEWAY)
        except WrongWayIn as error:
            raise _TurnedAway(403, str(error)) from None
        except StoreError as error:
            # The error names the store, and nobody has been let in yet.
            _LOG.warning("%s", error)
            raise _TurnedAway(503, "The gateway cannot read its store, so nothing is allowed") from None
        return key

    async def _agents_key(self, request: Request) -> AccessKey:
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        is_key = scheme.lower() == "bearer" and looks_like_key(text := text.strip())
        key = await self._store.alookup(active_key, text) if is_key else None
        if key is None:
            raise _TurnedAway(401, "Send an agent's key that is in force, as `Authorization: Bearer KEY`")
        if key.role is not Role.AGENT or self._agent not in (None, key.agent):
            wanted = "an agent" if self._agent is None else f"the agent {self._agent}"
            raise _TurnedAway(403, f"The gateway takes only the key of {wanted}")
        return key


def _thread_name(request: Request) -> str | None:
    given = [
        value.encode("latin-1").decode(errors="surrogateescape") for value in request.headers.getlist(THREAD_HEADER)
    ]
    if len(given) > 1 or not all(0 < len(name) <= LONGEST_THREAD_NAME and name.isprintable() for name in given):
        raise _TurnedAway(400, f"{THREAD_HEADER} takes one name, of 1 to {LONGEST_THREAD_NAME} printable characters")
    return given[0] if given else None


def _client_of(context: Context) -> GatewayClient:
    assert context.request is not None
    client: GatewayClient = context.request.scope[_CLIENT]
    return client
