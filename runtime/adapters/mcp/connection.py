"""The connection to one MCP server. It is made again before a call if it has been lost, and no call is sent twice."""

import asyncio
import contextvars
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, Self, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from cc2.errors import Cc2Error
from cc2.runtime.calls import OutcomeUnknown
from cc2.runtime.observability import Redactor

from .servers import HttpServer, Server

T = TypeVar("T")

CONNECT_SECONDS = 60
MOST_ITEMS = 10_000
# The wait after each message that answers no request, so that a server which floods slows only itself.
UNASKED_PAUSE_SECONDS = 0.001

_LOG = logging.getLogger("cc2.mcp")

# The SDK gives these codes when an answer did not come, or could not be read.
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST)
# The statuses of the HTTP responses to the present task's requests, which the SDK's errors leave out.
_STATUSES: contextvars.ContextVar[list[int]] = contextvars.ContextVar("cc2_mcp_statuses")


class ServerUnavailable(Cc2Error):
    """The server could not be reached, or turned a request away. No tool ran."""


class NoClearAnswer(OutcomeUnknown):
    """The tool may have run. `answer` is the server's own error, if it sent one with a code that leaves that open."""

    def __init__(self, problem: str, answer: MCPError | None) -> None:
        super().__init__(problem)
        self.answer = answer


class ServerConnection:
    """An MCP server, connected for as long as this is entered. `tools` are those that it last listed.

    `on_change` is called when the server says that its tools have changed.
    """

    def __init__(self, name: str, server: Server, *, on_change: Callable[[], None] | None = None) -> None:
        self.name, self._server, self._on_change = name, server, on_change
        self.tools: list[types.Tool] = []
        self._sessions: list[_Session] = []
        self._redactor = Redactor()
        for value in server.private_values():
            self._redactor.add(value)

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def connect(self) -> None:
        """Connects unless it is connected. Raises `ServerUnavailable`."""
        await self._checked_session()

    async def list_tools(self) -> None:
        """Brings `tools` up to date."""
        known = self.tools
        session = await self._checked_session()
        if self.tools is known:
            self.tools = session.tools = await self.ask(_all_tools)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Makes a request that has no effect. Raises the server's own error, or else `ServerUnavailable`."""
        session = await self._checked_session()
        try:
            with anyio.fail_after(CONNECT_SECONDS):
                return await request(session.client)
        except Exception as error:
            if _is_servers_own(error):
                raise
            raise ServerUnavailable(self._problem(error, [])) from None

    async def call(
        self, tool: str, arguments: Mapping[str, Any], *, reconnect: bool = True, **options: Any
    ) -> types.CallToolResult:
        """Sends one call, with `Client.call_tool`'s options. Cancelling it tells the server to stop.

        Raises `OutcomeUnknown` if the tool may have run, and any other error only if it did not, or itself failed.
        Without `reconnect` it is sent at once or not at all, for a caller that has used `connect` before its verdict.
        """
        session = await self._checked_session() if reconnect else self._sessions[-1]
        if session.ended or not session.connected.done():
            raise ServerUnavailable(f'the connection to the MCP server "{self.name}" was lost before the call was sent')
        statuses: list[int] = []
        token = _STATUSES.set(statuses)
        try:
            return await session.client.call_tool(tool, dict(arguments), **options)
        except Exception as raised:
            error = raised
        finally:
            _STATUSES.reset(token)
        # Raised out here, as an error that has a lost connection in its context counts as an unknown outcome.
        problem = self._problem(error, statuses)
        # The newer protocol sends an error in a request with the status 400.
        if _is_servers_own(error) and _refusal(statuses) in (None, 400):
            raise error
        if _was_turned_away(error, statuses):
            raise ServerUnavailable(problem)
        raise NoClearAnswer(problem, None if _refusal(statuses) else _servers_generic_error(error))

    def _problem(self, error: BaseException, statuses: list[int]) -> str:
        return self._redactor.text(f'the MCP server "{self.name}": {_cause(error, statuses)}')

    async def _checked_session(self) -> "_Session":
        session = await self._session()
        if await session.is_alive():
            return session
        session.end()
        return await self._session()

    async def _session(self) -> "_Session":
        """The live session. Calls that find none share one attempt to connect."""
        if not self._sessions or self._sessions[-1].ended:
            # An older server may leave the newer greeting unanswered, which costs ten seconds each time.
            handshake = bool(self._sessions) and self._sessions[-1].has_handshake
            self._sessions = [session for session in self._sessions if not session.closed]
            self._sessions.append(_Session(self.name, self._server, self._on_change, handshake=handshake))
        session = self._sessions[-1]
        if (problem := await asyncio.shield(session.connected)) is not None:
            raise ServerUnavailable(
                self._redactor.text(f'could not connect to the MCP server "{self.name}": {problem}')
            )
        self.tools = session.tools
        return session


class _Session:
    """One life of a connection. A task of its own holds it, as the SDK must be left by the task that entered it."""

    client: Client
    tools: list[types.Tool]

    def __init__(self, name: str, server: Server, on_change: Callable[[], None] | None, *, handshake: bool) -> None:
        self._name, self._server, self._on_change = name, server, on_change
        # None once it is connected, or else why it could not be.
        self.connected: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        # Whether it speaks a protocol before 2026-07-28.
        self.has_handshake = False
        self._has_sent_noise = False
        self._ending = asyncio.Event()
        self._last_lines: deque[str] = deque(maxlen=3)
        self._scope = anyio.CancelScope()
        self._holder = asyncio.create_task(self._hold(handshake), name="cc2-mcp", context=contextvars.Context())

    @property
    def ended(self) -> bool:
        return self._ending.is_set()

    @property
    def closed(self) -> bool:
        return self._holder.done()

    def end(self) -> None:
        self._ending.set()
        if not self.connected.done():
            self._scope.cancel()

    async def close(self) -> None:
        self.end()
        # Not awaited itself, as the end of `asyncio.run` may have cancelled it.
        await asyncio.wait([self._holder])

    async def is_alive(self) -> bool:
        """Whether the server still knows this session. A restarted one says so only when it is sent a request."""
        if not (self.has_handshake and isinstance(self._server, HttpServer)):
            return True
        try:
            await self.client.session.send_request(types.PingRequest(), types.EmptyResult, CONNECT_SECONDS)
        except MCPError as error:
            return error.code == types.METHOD_NOT_FOUND
        except ValueError:
            # An answer of the wrong shape is still an answer.
            return True
        return True

    async def _hold(self, handshake: bool) -> None:
        statuses: list[int] = []
        _STATUSES.set(statuses)
        problem = "it was closed"
        try:
            with self._scope:
                # Some older servers exit or fail on the newer greeting, and a server may be upgraded when it restarts.
                for mode in ("legacy", "auto") if handshake else ("auto", "legacy"):
                    statuses.clear()
                    try:
                        await self._serve(mode)
                    except Exception as error:
                        last_words = " ".join("".join(self._last_lines).split())
                        problem = _cause(error, statuses) + (f". Its last output: {last_words}" if last_words else "")
                        if not (self.connected.done() or isinstance(_innermost(error), TimeoutError)):
                            continue
                    break
        finally:
            self._ending.set()
            if not self.connected.done():
                self.connected.set_result(problem)

    async def _serve(self, mode: str) -> None:
        self._last_lines.clear()
        options = {"mode": mode, "cache": None} | {
            name: value.total_seconds() if isinstance(value, timedelta) else value
            for name, value in (self._server.session_kwargs or {}).items()
        }
        with anyio.fail_after(CONNECT_SECONDS) as limit:
            async with Client(self._transport(), **options) as self.client:  # type: ignore[arg-type]
                self.tools = await _all_tools(self.client)
                self.has_handshake = self.client.session.initialize_result is not None
                limit.deadline = float("inf")
                self.connected.set_result(None)
                async with anyio.create_task_group() as group:
                    group.start_soon(self._listen)
                    await self._ending.wait()
                    group.cancel_scope.cancel()

    async def _listen(self) -> None:
        """In the newer protocol, a server announces a change only to a client that has asked to hear of it."""
        offered = self.client.server_capabilities.tools
        if self._on_change and not self.has_handshake and offered and offered.list_changed:
            with suppress(Exception):
                async with self.client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._on_change()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        """The server's streams, watched for their end, of which the SDK tells only the requests that are waiting."""
        server = self._server
        opening = server.open(_note_status) if isinstance(server, HttpServer) else server.open(self._last_lines)
        async with opening as (incoming, outgoing), anyio.create_task_group() as group:
            sender, receiver = anyio.create_memory_object_stream[Any]()

            async def forward() -> None:
                async with sender:
                    try:
                        async for message in incoming:
                            await sender.send(message)
                            await self._after(message if isinstance(message, Exception) else message.message)
                    except (anyio.ClosedResourceError, anyio.BrokenResourceError):
                        pass
                if self.connected.done():
                    self._ending.set()

            group.start_soon(forward)
            yield receiver, outgoing
            group.cancel_scope.cancel()

    async def _after(self, message: types.JSONRPCMessage | Exception) -> None:
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            return
        if isinstance(message, Exception):
            if not self._has_sent_noise:
                _LOG.warning('the MCP server "%s" sends text that is not a message, which is ignored', self._name)
            self._has_sent_noise = True
        elif self._on_change and message.method == "notifications/tools/list_changed":
            self._on_change()
        await anyio.sleep(UNASKED_PAUSE_SECONDS)


async def all_pages(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """The items of every page of a listing, which has them in `field`."""
    items: list[Any] = []
    cursor = None
    while len(items) <= MOST_ITEMS:
        page = await list_page(cursor=cursor)
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            return items
    raise ValueError(f"it lists more than {MOST_ITEMS:,} {field}")


async def _all_tools(client: Client) -> list[types.Tool]:
    try:
        return await all_pages(client.list_tools, "tools")
    except MCPError:
        # A server may have only resources or prompts.
        if client.server_capabilities.tools is None:
            return []
        raise


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST" or (response.request.method == "GET" and not _STATUSES.get([])):
        _STATUSES.get([]).append(response.status_code)


def _refusal(statuses: list[int]) -> int | None:
    return statuses[-1] if statuses and statuses[-1] >= 300 else None


def _innermost(error: BaseException) -> BaseException:
    if isinstance(error, BaseExceptionGroup):
        return _innermost(error.exceptions[0])
    return error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error


def _cause(error: BaseException, statuses: list[int]) -> str:
    error = _innermost(error)
    if isinstance(error, TimeoutError):
        return f"it gave no answer in {CONNECT_SECONDS} s"
    if status := _refusal(statuses):
        return f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}" + (
            f" ({error})" if status in (307, 308, 400) else ""
        )
    return str(error) if isinstance(error, MCPError) else f"{type(error).__name__}: {error}".removesuffix(": ")


def _was_turned_away(error: BaseException, statuses: list[int]) -> bool:
    """Whether the request was certainly not acted on. A proxy's 408 or 5xx says nothing of the server behind it."""
    if statuses:
        return all(300 <= status < 500 and status != 408 for status in statuses)
    return isinstance(_innermost(error), httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)


def _servers_generic_error(error: BaseException) -> MCPError | None:
    """An error that the server sent with a code which the SDK also uses, and many servers give to any failure."""
    if not isinstance(error, MCPError) or isinstance(error, ConnectionClosedError | RequestTimeoutError):
        return None
    is_generic = error.code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)
    return error if is_generic and error.__cause__ is None else None


def _is_servers_own(error: BaseException) -> bool:
    """Whether the server itself answered with this error."""
    return isinstance(error, MCPError) and error.code not in _NO_ANSWER
