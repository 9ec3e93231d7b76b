"""The servers that a command line names: one command, or those in an `mcpServers` file as MCP clients keep it."""

import json
import logging
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cc2.compiler.inputs import read_json
from cc2.compiler.source import plain_text
from cc2.compiler.syntax import ListNode, LiteralNode, MapNode, Node, Pair, ParseError
from cc2.errors import BadInput
from cc2.runtime.sources import read_sources

from .servers import Server, StdioServer, read_server

_LOG = logging.getLogger("cc2.mcp")
_LISTS = ("mcpServers", "servers")
_FIELDS = ("type", "transport", "command", "args", "env", "cwd", "url", "headers")
_OTHER_NAMES = {"serverUrl": "url", "httpUrl": "url"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")


class NamedServer(NamedTuple):
    """A server, with what goes before the names of its tools and prompts."""

    name: str
    server: Server
    prefix: str = ""


def server_of_command(command: Sequence[str]) -> NamedServer:
    """It inherits the environment, since a client that starts the gateway sets the server's variables on that."""
    if shutil.which(command[0]) is None:
        raise BadInput(f"there is no program named {command[0]}. Give its whole path, and each argument by itself")
    return NamedServer(Path(command[0]).name, StdioServer(command=command[0], args=[*command[1:]], inherit_env=True))


def servers_in_file(path: Path) -> list[NamedServer]:
    if path.is_dir():
        raise BadInput(f"{path} is a folder. Name the file that has `mcpServers`")
    return _ServerFile(path, plain_text(read_sources(path)[0].text)).servers()


class _ServerFile:
    """JSON with comments and trailing commas. No message quotes a value, since any may be a credential."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text

    def servers(self) -> list[NamedServer]:
        try:
            document = read_json(self._text)
        except ParseError as error:
            raise self._bad(error.start, f"{error.message}; {error.hint}") from None
        fields = self._fields(document, "the file")
        lists = [name for name in _LISTS if name in fields]
        if len(lists) != 1:
            example = '{"mcpServers": {"git": {"command": "mcp-server-git"}}}'
            raise self._bad(document.start, f"the file must have one list of servers, as in {example}")
        entries = self._fields(fields[lists[0]].value, lists[0])
        if not (found := [server for name, pair in entries.items() if (server := self._server(name, pair))]):
            raise self._bad(fields[lists[0]].start, f"{lists[0]} has no server that is enabled")
        return found

    def _server(self, name: str, entry: Pair) -> NamedServer | None:
        fields = self._fields(entry.value, f'the server "{name}"')
        disabled, enabled = (self._option(fields, option, bool, "true or false") for option in ("disabled", "enabled"))
        if disabled or enabled is False:
            return None
        prefix = self._option(fields, "prefix", str, "text") or ""
        fields = {_OTHER_NAMES.get(field, field): pair for field, pair in fields.items()}
        if ("command" in fields) == ("url" in fields):
            raise self._bad(entry.start, f'the server "{name}" must have either a `command` or a `url`')
        if unread := [field for field in fields if field not in _FIELDS]:
            _LOG.warning('%s: cc2 ignores %s of the server "%s"', self._place(entry.start), ", ".join(unread), name)
        values = {field: self._value(pair.value) for field, pair in fields.items() if field in _FIELDS}
        try:
            # Clients write a field that does not apply as null or empty.
            server = read_server(name, {field: value for field, value in values.items() if value not in (None, [], {})})
        except BadInput as error:
            raise self._bad(entry.start, str(error)) from None
        if isinstance(server, StdioServer) and "gateway" in server.args and any(map(self._is_this_file, server.args)):
            raise self._bad(entry.start, f'the server "{name}" is a gateway for this file, which would start itself')
        return NamedServer(name, server, prefix + "_" * prefix[-1:].isalnum())

    def _is_this_file(self, argument: str | Path) -> bool:
        return os.path.realpath(str(argument).removeprefix("--config=")) == os.path.realpath(self._path)

    def _option(self, fields: dict[str, Pair], name: str, kind: type, wanted: str) -> Any:
        """Takes a field out of `fields`, and gives its value or None."""
        if (pair := fields.pop(name, None)) is None:
            return None
        if not isinstance(pair.value, LiteralNode) or not isinstance(pair.value.value, kind | None):
            raise self._bad(pair.start, f"`{name}` must be {wanted}")
        return pair.value.value

    def _fields(self, node: Node, what: str) -> dict[str, Pair]:
        if not isinstance(node, MapNode):
            raise self._bad(node.start, f"{what} must be a JSON object")
        return {json.loads(self._written(pair.key), strict=False): pair for pair in node.pairs}

    def _value(self, node: Node) -> Any:
        """A number or a boolean is text as it is written, and text keeps its Unicode form, as a path must."""
        if isinstance(node, MapNode):
            return {name: self._value(pair.value) for name, pair in self._fields(node, "").items()}
        if isinstance(node, ListNode):
            return list(map(self._value, node.items))
        assert isinstance(node, LiteralNode)
        if not isinstance(node.value, str):
            return None if node.value is None else self._written(node)
        return _VARIABLE.sub(lambda found: self._variable(node, found), json.loads(self._written(node), strict=False))

    def _variable(self, node: Node, found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is None and name not in os.environ:
            raise self._bad(
                node.start, f"the environment has no variable {name}. Set it, or write ${{{name}:-DEFAULT}}"
            )
        return os.environ.get(name) or default or ""

    def _written(self, node: Node) -> str:
        return self._text[node.start : node.end]

    def _place(self, offset: int) -> str:
        lines = self._text[:offset].split("\n")
        return f"{self._path}:{len(lines)}:{len(lines[-1]) + 1}"

    def _bad(self, offset: int, message: str) -> BadInput:
        return BadInput(f"{self._place(offset)}: {message}")
