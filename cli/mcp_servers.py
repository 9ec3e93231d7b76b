"""How `cc2 gateway` and `cc2 init` are told of MCP servers, and what they print about them."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.compiler.rendering import inert
from cc2.errors import BadInput, MissingExtraError

if TYPE_CHECKING:
    from cc2.runtime.adapters.mcp.config_file import NamedServer

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="An `mcpServers` file, in place of a server's command.")
]


def require_mcp(purpose: str) -> None:
    if find_spec("mcp") is None:
        raise MissingExtraError("mcp", purpose)


def named_servers(command: list[str], config: Path | None) -> "list[NamedServer]":
    from cc2.runtime.adapters.mcp.config_file import server_of_command, servers_in_file

    if bool(command) == (config is not None):
        raise BadInput("give either a server's command after `--`, as in `-- mcp-server-git`, or --config FILE")
    return [server_of_command(command)] if config is None else servers_in_file(config)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logging.getLogger().addHandler(handler)
    logging.getLogger("cc2.mcp").setLevel(logging.INFO)
    # The SDK's client would log each stray line of a server. The connection says so once, and names the server.
    for name in ("mcp.client", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


class _OneLine(logging.Formatter):
    """A record as one line that a terminal does not act on, since it may quote a server or a model."""

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        return f"cc2: {inert(record.getMessage().strip())}" + (f" ({type(error).__name__})" if error else "")
