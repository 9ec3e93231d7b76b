"""The plugin type `mcp`, which installs the tools of an MCP server. The SDK is imported only when it is mounted."""

from collections.abc import Mapping

from cc2.errors import BadInput, MissingExtraError
from cc2.runtime.calls import ToolPolicy
from cc2.runtime.composition import PluginContext, plugin

MCP_SERVERS = "mcp_servers"
OPTIONS = ("server", "prefix", "timeout_seconds")


@plugin(name="mcp", optional={MCP_SERVERS: ">=1"})
async def mcp(context: PluginContext) -> None:
    """A file only names a server. How to reach it comes from the app: `harness.provide("mcp_servers", {...})`."""
    name, entry = _named_server(context)
    try:
        from .connection import ServerConnection
        from .servers import read_server
        from .tools import McpTool
    except ImportError as error:
        raise MissingExtraError("mcp", "The mcp plugin") from error
    prefix = str(context.config.get("prefix", ""))
    prefix += "_" if prefix[-1:].isalnum() else ""
    policy = ToolPolicy(timeout_seconds=context.config.get("timeout_seconds"))
    connection = await context.enter(ServerConnection(name, read_server(name, entry)))
    for listed in connection.tools:
        context.tools.register(McpTool(connection, listed, prefix), policy)


def _named_server(context: PluginContext) -> tuple[str, object]:
    if strays := sorted(context.config.keys() - OPTIONS):
        raise BadInput(
            f"the mcp plugin has no option {strays[0]}. It takes {', '.join(OPTIONS)}, "
            "and the operator's app says how to reach the server"
        )
    servers: Mapping[str, object] = context.get(MCP_SERVERS, {})
    name = str(context.config.get("server", ""))
    if name not in servers:
        known = ", ".join(sorted(servers)) or "none"
        raise BadInput(
            f'no MCP server is named "{name}" (the app has {known}). In the app: '
            f'harness.provide("{MCP_SERVERS}", {{"{name}": {{"command": ..., "args": [...]}}}})'
        )
    return name, servers[name]
