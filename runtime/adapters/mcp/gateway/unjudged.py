"""Resources, prompts and their completions. No rule judges them, so they are passed on only under a flag."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from mcp.server import Server, ServerRequestContext

from cc2.errors import Cc2Error

from ..connection import all_pages
from .upstreams import START_SECONDS, Upstream, Upstreams


class _Listing(NamedTuple):
    """One of the three lists: the `field` of its result, and the server's `capability` that offers it."""

    method: str
    field: str
    capability: str
    result: Callable[..., types.Result]


_RESOURCES = _Listing("resources/list", "resources", "resources", types.ListResourcesResult)
_TEMPLATES = _Listing("resources/templates/list", "resource_templates", "resources", types.ListResourceTemplatesResult)
_PROMPTS = _Listing("prompts/list", "prompts", "prompts", types.ListPromptsResult)


class Unjudged:
    """Adds their handlers to a server. `admit` raises for a client whose agent is retired or revoked."""

    def __init__(
        self, upstreams: Upstreams, server: Server[Any], admit: Callable[[ServerRequestContext[Any]], Awaitable[None]]
    ) -> None:
        self._upstreams, self._server, self._admit = upstreams, server, admit
        self._known: dict[_Listing, list[tuple[Upstream, Any]]] = {}

    def offer(self, *, resources: bool, prompts: bool) -> None:
        for listing in [_RESOURCES, _TEMPLATES] * resources + [_PROMPTS] * prompts:
            self._known[listing] = []
            self._handle(listing.method, types.PaginatedRequestParams, lambda _, one=listing: self._list(one))
        if resources:
            self._handle("resources/read", types.ReadResourceRequestParams, self._read)
        if prompts:
            self._handle("prompts/get", types.GetPromptRequestParams, self._get)
        if resources or prompts:
            self._handle("completion/complete", types.CompleteRequestParams, self._complete)

    def _handle(self, method: str, params_type: Any, answer: Callable[..., Awaitable[types.Result]]) -> None:
        async def handler(context: ServerRequestContext[Any], params: Any) -> types.Result:
            try:
                await self._admit(context)
                result = await answer(params)
            except Cc2Error as error:
                raise MCPError(types.INTERNAL_ERROR, str(error)) from None
            (result.meta or {}).pop(types.SERVER_INFO_META_KEY, None)
            # What takes a key to read must not be kept by a cache that others share.
            return result.model_copy(update={"cache_scope": "private"}) if hasattr(result, "cache_scope") else result

        self._server.add_request_handler(method, params_type, handler)

    async def _list(self, listing: _Listing) -> types.Result:
        async def items_of(client: Client) -> list[Any]:
            offered = getattr(client.server_capabilities, listing.capability)
            return await all_pages(getattr(client, f"list_{listing.field}"), listing.field) if offered else []

        async def listed_by(server: Upstream) -> list[tuple[Upstream, Any]]:
            with suppress(Cc2Error, MCPError, TimeoutError):
                async with asyncio.timeout(START_SECONDS):
                    return [(server, item) for item in await server.connection.ask(items_of)]
            return []

        lists = await asyncio.gather(*map(listed_by, self._upstreams.servers))
        found = self._known[listing] = [pair for pairs in lists for pair in pairs]
        items = [
            item.model_copy(update={"name": server.prefix + item.name}) if listing is _PROMPTS else item
            for server, item in found
        ]
        return listing.result(**{listing.field: items})

    async def _read(self, params: types.ReadResourceRequestParams) -> types.Result:
        server = await self._owner(params.uri, _RESOURCES, _TEMPLATES)
        return await server.connection.ask(lambda client: client.read_resource(params.uri))

    async def _get(self, params: types.GetPromptRequestParams) -> types.Result:
        server = await self._owner(params.name, _PROMPTS)
        name = params.name.removeprefix(server.prefix)
        return await server.connection.ask(lambda client: client.get_prompt(name, params.arguments))

    async def _complete(self, params: types.CompleteRequestParams) -> types.Result:
        if isinstance(ref := params.ref, types.PromptReference):
            server = await self._owner(ref.name, _PROMPTS)
            ref = ref.model_copy(update={"name": ref.name.removeprefix(server.prefix)})
        else:
            server = await self._owner(ref.uri, _TEMPLATES, _RESOURCES)
        earlier = params.context.arguments if params.context else None
        return await server.connection.ask(lambda client: client.complete(ref, params.argument.model_dump(), earlier))

    async def _owner(self, name: str, *listings: _Listing) -> Upstream:
        """The first server that lists it. A lone server is asked for anything, as a tool may link to more."""
        if listings[0] not in self._known:
            raise MCPError(types.INVALID_PARAMS, f"This gateway offers no {listings[0].capability}")
        if len(servers := self._upstreams.servers) == 1:
            return servers[0]
        for is_fresh in (False, True):
            for listing in listings:
                if is_fresh:
                    await self._list(listing)
                for server, item in self._known[listing]:
                    if _is_named(name, server, item):
                        return server
        raise MCPError(types.INVALID_PARAMS, f"No server lists {name[:256]}")


def _is_named(name: str, server: Upstream, item: types.Prompt | types.Resource | types.ResourceTemplate) -> bool:
    if isinstance(item, types.ResourceTemplate):
        return name.startswith(item.uri_template.partition("{")[0])
    return name == (server.prefix + item.name if isinstance(item, types.Prompt) else item.uri)
