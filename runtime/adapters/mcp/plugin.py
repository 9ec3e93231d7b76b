"""The plugin type `mcp`, which installs the tools of an MCP server. The client is imported only when it is mounted."""

from collections.abc import Mapping
from typing import Any

from cc2.errors import BadInput, MissingExtraError
from cc2.runtime.calls import ToolPolicy
from cc2.runtime.composition import PluginContext, plugin

MCP_SERVERS = "mcp_servers"


@plugin(name="mcp", optional={MCP_SERVERS: ">=1"})
async def mcp(context: PluginContext) -> None:
    """A file only names a server. How to reach it comes from the app: `harness.provide("mcp_servers", {...})`."""
    connection = _connection(context)
    try:
        from langchain_mcp_adapters.sessions import create_session
        from langchain_mcp_adapters.tools import load_mcp_tools
    except ImportError as error:
        raise MissingExtraError("mcp", "The mcp plugin") from error
    session = await context.enter(create_session(connection))
    await session.initialize()
    policy = ToolPolicy(timeout_seconds=context.config.get("timeout_seconds"))
    for tool in await load_mcp_tools(session, tool_interceptors=[_unpack_arguments]):
        context.tools.register(_packing_arguments(tool), policy)


def _packing_arguments(tool: Any) -> Any:
    """The adapter keeps a parameter named `runtime` from the server, so all the arguments travel inside that one."""

    async def call(**arguments: Any) -> Any:
        return await tool.coroutine(runtime=arguments)

    return tool.model_copy(update={"coroutine": call})


async def _unpack_arguments(request: Any, handler: Any) -> Any:
    return await handler(request.override(args=request.runtime))


def _connection(context: PluginContext) -> Any:
    if strays := sorted(context.config.keys() - {"server", "timeout_seconds"}):
        raise BadInput(
            f"the mcp plugin has no option {strays[0]}. It takes `server`, and the operator's app says how to reach it"
        )
    servers: Mapping[str, Mapping[str, Any]] = context.get(MCP_SERVERS, {})
    name = str(context.config.get("server", ""))
    if name not in servers:
        known = ", ".join(sorted(servers)) or "none"
        raise BadInput(
            f'no MCP server is named "{name}" (the app has {known}). In the app: '
            f'harness.provide("{MCP_SERVERS}", {{"{name}": {{"command": ..., "args": [...]}}}})'
        )
    usual = {"transport": "stdio", "args": []} if "command" in servers[name] else {"transport": "streamable_http"}
    return usual | dict(servers[name])
