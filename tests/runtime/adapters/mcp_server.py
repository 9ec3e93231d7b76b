"""A real MCP server on stdio, which appends what it does to the file that it is given."""

import os
import sys
from pathlib import Path

from mcp.server.fastmcp import FastMCP

server = FastMCP("till", log_level="ERROR")


@server.tool()
def refund(amount: float = 5000) -> dict[str, float]:
    """Pays money back."""
    if amount == 13:
        raise ValueError("unlucky")
    with Path(sys.argv[1]).open("a") as file:
        print(amount, file=file)
    return {"paid": amount, "pid": os.getpid()}


@server.tool()
def deploy(runtime: str, config: str) -> str:
    """Has parameters whose names LangChain uses."""
    return f"{runtime} with {config}"


if __name__ == "__main__":
    server.run()
