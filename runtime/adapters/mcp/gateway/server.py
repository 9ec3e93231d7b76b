"""The gateway as an MCP server: what it lists, what it passes on, and when it says that its tools have changed."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple, Self

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.dispatcher import ProgressFnT

from cc2.errors import Cc2Error
from cc2.runtime.registry import AgentRetired, AgentRevoked, Registry
from cc2.runtime.runs import Guards
from cc2.runtime.store import Store

from ..config_file import NamedServer
from .calls import ClientCall, GatewayCalls
from .clients import GatewayClient, callable_among, live_agent
from .unjudged import Unjudged
from .upstreams import Upstreams

# In a request's `_meta`, which the host writes and the model does not.
CALL_ID = "cc2/call-id"
# How often it looks for a publish, a revocation, or a change in a server's tools.
WATCH_SECONDS = 1.0
# A call's progress is dropped while its client has this many reports still to read.
MOST_UNREAD_REPORTS = 100

Context = ServerRequestContext[Any, Any]


class GatewayOptions(NamedTuple):
    """The options of `cc2 gateway` that both transports have. Times are in seconds."""

    wait: float
    timeout: float
    resources: bool = False
    prompts: bool = False


class Gateway:
    """The servers, and the guards in front of them, for as long as this is entered. Entering waits for no server."""

    def __init__(self, registry: Registry, servers: Sequence[NamedServer], options: GatewayOptions) -> None:
        self._registry, self._servers, self._options = registry, servers, options
        self.store: Store = registry.store
        self.guards = Guards(registry)
        self._changes = InMemorySubscriptionBus()
        self._subscriptions = ListenHandler(self._changes)

    async def __aenter__(self) -> Self:
        self._upstreams, options = Upstreams(self._servers), self._options
        self._calls = GatewayCalls(self.store, self.guards, self._upstreams, wait=options.wait, timeout=options.timeout)
        # What clients were last given or told of, and None until one has listed the tools.
        self._listed: tuple[int, int] | None = None
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await self._calls.close()
        await self._upstreams.close()

    def end_subscriptions(self) -> None:
        self._subscriptions.close()

    def mcp_server(self, client_of: Callable[[Context], GatewayClient]) -> Server[Any]:
        """`client_of` is the transport's word on who made a request."""

        async def list_tools(context: Context, _: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=await self._tools_for(client_of(context).agent))

        async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
            meta: Any = context.meta or {}
            if not isinstance(call_id := meta.get(CALL_ID), str | None):
                raise MCPError(types.INVALID_PARAMS, f"{CALL_ID} must be a string")
            progress = _progress_to(context) if meta.get("progress_token") is not None else None
            call = ClientCall(client_of(context), params.name, params.arguments or {}, call_id, progress)
            return await self._calls.answer(call)

        async def require_live(context: Context) -> None:
            await self.store.alookup(live_agent, self._registry, client_of(context).agent)

        server = _AnnouncingServer(
            "cc2",
            version=version("cc2"),
            get_tool_input_schema=self._input_schema,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
            on_subscriptions_listen=self._subscriptions,
        )
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._announce_to)
        unjudged = Unjudged(self._upstreams, server, require_live)
        unjudged.offer(resources=self._options.resources, prompts=self._options.prompts)
        return server

    async def _tools_for(self, agent: str) -> list[types.Tool]:
        await self._upstreams.refresh()
        if len(problems := self._upstreams.problems()) == len(self._servers):
            raise MCPError(types.INTERNAL_ERROR, "; ".join(problems))
        try:
            self._listed = self._listed or await self._edition()
            tools = self._upstreams.tools
            names = await self.store.alookup(callable_among, self._registry, agent, tools)
        except (AgentRevoked, AgentRetired):
            return []
        except Cc2Error as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return [tools[name][1].listed.model_copy(update={"name": name}) for name in names]

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        found = self._upstreams.tools.get(name)
        return None if found is None else found[1].listed.input_schema

    async def _edition(self) -> tuple[int, int]:
        return self._upstreams.version, await self.store.alookup(self._registry.edition)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for each in self._upstreams.servers:
                if each.stale:
                    each.refresh()
            with suppress(Cc2Error):
                if self._listed and self._listed != (edition := await self._edition()):
                    self._listed = edition
                    await self._changes.publish(ToolsListChanged())

    async def _announce_to(self, context: Context, _: object) -> None:
        """A client of an older protocol does not subscribe. This runs until the SDK ends it with the session."""
        changed = asyncio.Event()
        unsubscribe = self._changes.subscribe(lambda _: changed.set())
        try:
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                while await changed.wait():
                    changed.clear()
                    await context.session.send_tool_list_changed()
        finally:
            unsubscribe()


class _AnnouncingServer(Server[Any]):
    """The SDK's server, which says in every protocol that it announces changes to its tools, and to nothing else."""

    def get_capabilities(self, *args: Any, **options: Any) -> types.ServerCapabilities:
        found = super().get_capabilities(*args, **options)
        found.tools = types.ToolsCapability(list_changed=True)
        found.prompts = found.prompts and types.PromptsCapability()
        found.resources = found.resources and types.ResourcesCapability()
        return found


def _progress_to(context: Context) -> ProgressFnT:
    unread = 0

    async def report(progress: float, total: float | None, message: str | None) -> None:
        nonlocal unread
        if unread < MOST_UNREAD_REPORTS:
            unread += 1
            try:
                await context.session.report_progress(progress, total, message)
            finally:
                unread -= 1

    return report
