"""What benchmarks/gateway.py starts: `tool`, a server whose tools do nothing, and `proxy`, which passes them on."""

import sys

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
TOOLS = types.ListToolsResult(tools=[types.Tool(name=name, input_schema=SCHEMA) for name in ("pay", "wipe")])


async def list_tools(*_: object) -> types.ListToolsResult:
    return TOOLS


async def serve(call_tool: object) -> None:
    server = Server("bench", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())


async def tool() -> None:
    async def answer(*_: object) -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text="paid")])

    await serve(answer)


async def proxy() -> None:
    async with Client(StdioServerParameters(command=sys.executable, args=[__file__, "tool"])) as client:
        await serve(lambda _, params: client.call_tool(params.name, params.arguments))


if __name__ == "__main__":
    anyio.run({"tool": tool, "proxy": proxy}[sys.argv[1]])
