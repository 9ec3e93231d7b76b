"""The entries of `mcp_servers`: how to reach each server, and the SDK's transport for it."""

import os
import re
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anyio.to_thread
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from cc2.errors import BadInput

from .message_limits import MAX_MESSAGE_BYTES, limit_response, limited_encoding

_VARIABLE = re.compile(r"\$\{([^}]+)\}")
_CREDENTIAL_NAME = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|URL|URI|DSN", re.IGNORECASE)
# The wait after each line of a server's log, so that one which floods cannot fill a disk or starve the others.
_LOG_PAUSE_SECONDS = 0.001

ResponseHook: TypeAlias = Callable[[httpx2.Response], Awaitable[None]]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, coerce_numbers_to_str=True)

    # Options of the SDK's `Client`.
    session_kwargs: dict[str, Any] | None = None


class StdioServer(_Entry):
    """A server that runs as a child process."""

    command: str | Path
    args: list[str | Path] = []
    env: dict[str, str] | None = None
    cwd: str | Path | None = None
    encoding: str = "utf-8"
    encoding_error_handler: Literal["strict", "ignore", "replace"] | None = None
    # Whether it gets this process's whole environment but for cc2's own variables, and not just PATH and the like.
    inherit_env: bool = False

    def private_values(self) -> list[str]:
        """Text that may be a credential, and so is masked in errors."""
        inherited = (value for name, value in self._inherited().items() if _CREDENTIAL_NAME.search(name))
        return [*self._environment().values(), *inherited]

    @asynccontextmanager
    async def open(self, last_lines: deque[str]) -> AsyncIterator[Any]:
        """Starts the process. Its standard error goes to ours, and to `last_lines`."""
        parameters = StdioServerParameters(
            command=str(self.command),
            args=list(map(str, self.args)),
            env=self._inherited() | self._environment(),
            encoding=limited_encoding(self.encoding),
            **self.model_dump(include={"cwd", "encoding_error_handler"}, exclude_none=True),
        )
        reading, writing = os.pipe()
        closed = threading.Event()
        copier = threading.Thread(
            target=_copy_lines, args=(reading, last_lines, closed), name="cc2-mcp-stderr", daemon=True
        )
        copier.start()
        try:
            with os.fdopen(writing, "w") as log:
                async with stdio_client(parameters, log) as streams:
                    yield streams
        finally:
            try:
                await anyio.to_thread.run_sync(copier.join, 1)
            finally:
                closed.set()

    def _inherited(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if self.inherit_env and not name.startswith("CC2_")}

    def _environment(self) -> dict[str, str]:
        return {
            name: _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), value)
            for name, value in (self.env or {}).items()
        }


def _copy_lines(descriptor: int, last_lines: deque[str], closed: threading.Event) -> None:
    with os.fdopen(descriptor, errors="replace") as pipe:
        while line := pipe.readline(1000):
            last_lines.append(line)
            print(line, end="", file=sys.stderr)
            if closed.wait(_LOG_PAUSE_SECONDS):
                return


class HttpServer(_Entry):
    """A server at an address, over Streamable HTTP or the older transport with server-sent events."""

    url: str = Field(pattern=r"^(?i:https?)://")
    older_transport: bool = False
    headers: dict[str, str] | None = None
    auth: httpx2.Auth | None = None
    timeout: timedelta = timedelta(seconds=30)
    # None leaves it to the tool's own time limit.
    sse_read_timeout: timedelta | None = None
    terminate_on_close: bool = True
    httpx_client_factory: Callable[..., Any] | None = None

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        try:
            httpx2.URL(url)
        except httpx2.InvalidURL:
            raise ValueError("it is not a valid address") from None
        return url

    def private_values(self) -> list[str]:
        """Text that may be a credential, and so is masked in errors."""
        url, values = httpx2.URL(self.url), (self.headers or {}).values()
        return [url.password, *url.params.values(), *(value.rpartition(" ")[2] for value in values)]

    @asynccontextmanager
    async def open(self, on_response: ResponseHook) -> AsyncIterator[Any]:
        read = None if self.sse_read_timeout is None else self.sse_read_timeout.total_seconds()
        http: httpx2.AsyncClient = (self.httpx_client_factory or httpx2.AsyncClient)(
            headers=self.headers, auth=self.auth, timeout=httpx2.Timeout(self.timeout.total_seconds(), read=read)
        )
        http.event_hooks["response"] += [on_response, limit_response]
        if self.older_transport:
            async with sse_client(
                self.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams:
                yield streams
            return
        async with (
            http,
            streamable_http_client(
                self.url,
                http_client=http,
                terminate_on_close=self.terminate_on_close,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


Server: TypeAlias = StdioServer | HttpServer


def read_server(name: str, entry: object) -> Server:
    """The server that an entry describes. Its transport is `transport` or, as in clients' files, `type`."""
    if not isinstance(entry, Mapping):
        raise BadInput(f'the MCP server "{name}" must be a map with a `command` or a `url`')
    fields = dict(entry)
    transport = fields.pop("transport", fields.pop("type", "stdio" if "command" in fields else "http"))
    try:
        if transport == "stdio":
            return StdioServer.model_validate(fields)
        if transport in ("http", "streamable_http", "streamable-http", "sse"):
            return HttpServer.model_validate(fields | {"older_transport": transport == "sse"})
    except ValidationError as error:
        # Pydantic's own text quotes its input, which may hold a credential.
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
        raise BadInput(f'the entry of the MCP server "{name}" is not valid ({faults})') from None
    raise BadInput(f'the MCP server "{name}" has the transport {transport}. Use stdio, streamable_http or sse')
