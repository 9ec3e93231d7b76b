"""The servers behind the gateway, and which of them has each tool. One that fails takes only its own tools with it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence

from mcp import MCPError, types

from ..config_file import NamedServer
from ..connection import ServerConnection, ServerUnavailable
from ..tools import McpTool, why_ungovernable

# How long a request waits for a slow server, if another is ready: when the gateway starts, and when it asks again.
START_SECONDS, REFRESH_SECONDS = 15.0, 2.0

_LOG = logging.getLogger("cc2.mcp")


class Upstream:
    """One server. `problem` is why its last listing failed, and `stale` says that it has announced a change."""

    def __init__(self, named: NamedServer) -> None:
        self.name, self.prefix = named.name, named.prefix
        # The client checks a result against its schema, as it would with no gateway.
        options = {"validate_tool_results": False} | (named.server.session_kwargs or {})
        server = named.server.model_copy(update={"session_kwargs": options})
        self.connection = ServerConnection(named.name, server, on_change=self._mark_stale)
        self.has_answered = self.stale = False
        self.problem = ""
        self.listing = asyncio.create_task(self._list())
        self.patient_until = time.monotonic() + START_SECONDS

    def refresh(self) -> None:
        """Asks for its tools again, and starts it again if it has died."""
        if self.listing.done():
            self.stale, self.listing = False, asyncio.create_task(self._list())
            self.patient_until = time.monotonic() + REFRESH_SECONDS

    def _mark_stale(self) -> None:
        self.stale = True

    async def _list(self) -> None:
        try:
            await self.connection.list_tools()
        except (ServerUnavailable, MCPError) as error:
            named = isinstance(error, ServerUnavailable)
            problem = str(error) if named else f'the MCP server "{self.name}" did not list its tools: {error}'
            if problem != self.problem:
                _LOG.warning("%s", problem)
            self.problem = problem
        else:
            self.has_answered, self.problem = True, ""


class Upstreams:
    """All the servers, which it starts in the background."""

    def __init__(self, servers: Sequence[NamedServer]) -> None:
        self.servers = [Upstream(named) for named in servers]
        self._version = 0
        self._lists: list[list[types.Tool]] = [[] for _ in servers]
        self._tools: dict[str, tuple[Upstream, McpTool]] = {}
        self._withheld: dict[str, str] = {}

    async def close(self) -> None:
        for each in self.servers:
            each.listing.cancel()
        await asyncio.gather(*(each.connection.close() for each in self.servers))

    @property
    def tools(self) -> dict[str, tuple[Upstream, McpTool]]:
        """By the name that is offered and judged, as the servers last listed them."""
        self._catch_up()
        return self._tools

    @property
    def version(self) -> int:
        """It goes up whenever the tools change."""
        self._catch_up()
        return self._version

    async def refresh(self) -> None:
        for each in self.servers:
            each.refresh()
        await self._wait_for(self.servers)

    async def find(self, name: str) -> McpTool:
        """The tool, with its server connected. Raises `ServerUnavailable` with a sentence for the model."""
        if name in self.tools:
            # A server that is still starting may have a tool of the same name.
            await self._wait_for([each for each in self.servers if not (each.has_answered or each.problem)])
        else:
            await self.refresh()
        if found := self.tools.get(name):
            await found[0].connection.connect()
        if found := self.tools.get(name):
            return found[1]
        absent = "; ".join([f"no server has a tool named {name[:256]}", *self.problems()])
        raise ServerUnavailable(self._withheld.get(name, absent))

    def problems(self) -> list[str]:
        absent = (each for each in self.servers if not each.has_answered)
        return [each.problem or f'the MCP server "{each.name}" is still starting' for each in absent]

    async def _wait_for(self, servers: Sequence[Upstream]) -> None:
        for each in servers:
            while not each.listing.done():
                left = each.patient_until - time.monotonic()
                if left <= 0 and any(other.has_answered for other in self.servers):
                    break
                await asyncio.wait([each.listing], timeout=left if left > 0 else REFRESH_SECONDS)

    def _catch_up(self) -> None:
        known, self._lists = self._lists, [each.connection.tools for each in self.servers]
        if self._lists != known:
            self._index()

    def _index(self) -> None:
        candidates: defaultdict[str, list[tuple[Upstream, types.Tool]]] = defaultdict(list)
        for each in self.servers:
            for listed in each.connection.tools:
                candidates[each.prefix + listed.name].append((each, listed))
        known, self._tools, self._withheld = self._withheld, {}, {}
        for name, [(owner, listed), *others] in candidates.items():
            why = why_ungovernable(name)
            if others:
                why = f'"{owner.name}" and "{others[0][0].name}" both list it. Give one of the servers a "prefix"'
            if not why:
                self._tools[name] = (owner, McpTool(owner.connection, listed, owner.prefix))
                continue
            self._withheld[name] = f"the tool {name[:256]} is not offered, as {why}"
            if name not in known:
                _LOG.warning("%s", self._withheld[name])
        self._version += 1
