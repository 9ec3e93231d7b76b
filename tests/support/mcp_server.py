"""A real MCP server: `python mcp_server.py LEDGER [TRANSPORT PORT]`. It appends what it does to the ledger."""

import asyncio
import os
import sys
from pathlib import Path

from mcp import types
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("till", log_level="CRITICAL")


def note(entry):
    with Path(sys.argv[1]).open("a") as file:
        print(entry, file=file)


@server.tool()
def refund(amount: float = 5000, memo: str = None) -> dict[str, float]:  # noqa: RUF013
    """Pays money back. As many servers do, it gives a string the default null."""
    if amount == 13:
        raise ToolError("unlucky")
    note(amount)
    return {"paid": amount, "pid": os.getpid()}


@server.tool(structured_output=False)
def deploy(runtime: str, config: str, self: str, run_manager: str, callbacks: str) -> str:
    """Has parameters whose names Python and LangChain use."""
    return " ".join([runtime, config, self, run_manager, callbacks])


@server.tool(name="files.read", structured_output=False)
def read(path: str, token: str = "") -> str:
    note(path)
    return f"text of {path}"


@server.tool(name="files_read", structured_output=False)
def other_read() -> str:
    return "the other one"


@server.tool(name="7" + "long" * 25, structured_output=False)
def long_name() -> str:
    return "long"


@server.tool(structured_output=False)
def media():
    return [
        types.TextContent(text="said"),
        types.AudioContent(data="AAAA", mime_type="audio/wav"),
        types.ImageContent(data="AAAA", mime_type="image/png"),
        types.ResourceLink(name="notes", uri="file:///notes.txt"),
        types.EmbeddedResource(resource=types.BlobResourceContents(uri="file:///a.bin", blob="AAAA")),
    ]


@server.tool()
async def hang() -> str:
    note("began")
    try:
        await asyncio.Event().wait()
    finally:
        note("stopped")


@server.tool()
def crash() -> str:
    note("crashed")
    os._exit(1)


if __name__ == "__main__":
    server.run(sys.argv[2], port=int(sys.argv[3])) if sys.argv[2:] else server.run()
