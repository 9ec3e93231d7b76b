"""Writes a program with a capability for each tool of some servers, for `cc2 init --from-mcp`."""

import asyncio
import json
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mcp import types

from cc2.compiler.limits import MAX_NAME_CHARACTERS
from cc2.compiler.rendering import inert
from cc2.errors import BadInput, Refused

from .config_file import NamedServer
from .connection import ServerConnection
from .tools import why_ungovernable

_TYPES = {
    "string": "string",
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "map",
}
_WIDTH, _DESCRIPTION_LINES = 116, 3


class FirstProgram(NamedTuple):
    """A program's text, with the names of the tools that it has, and of those that wait for a person."""

    text: str
    tools: list[str]
    waiting: list[str]


async def first_program(agent: str, servers: Sequence[NamedServer]) -> FirstProgram:
    if not _is_writable(agent) or {"/", "@"} & set(agent):
        raise BadInput(f"an agent's name takes 1 to {MAX_NAME_CHARACTERS} printable characters, with no / or @")
    lines, waiting, owners = [], [], dict[str, str]()
    for named, tools in zip(servers, await _listings(servers), strict=True):
        listed = Counter(tool.name for tool in tools)
        for tool in tools:
            name = named.prefix + tool.name
            if name in owners and owners[name] != named.name:
                raise Refused(
                    f'the servers "{owners[name]}" and "{named.name}" both have a tool named {name}. '
                    'Give one of them a "prefix" in the file'
                )
            if (why := why_ungovernable(name)) or listed[tool.name] > 1:
                lines += [*_comment(f"Left out, as {why or 'the server lists it twice'}: {name}"), ""]
                continue
            owners[name] = named.name
            read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            waiting += [] if read_only else [name]
            lines += [*_comment(tool.description or ""), *_capability(name, tool.input_schema, read_only), ""]
    # An agent with no capability could call every tool that a server lists later.
    if not owners:
        raise Refused("no server has a tool that a program can name, so there is nothing to govern")
    if waiting:
        rules = [f"  escalate when: true, on: :{_name(name)}" for name in waiting]
        lines += ["govern do", "  # Their server does not mark these as read-only, so each call waits for a person."]
        lines += [*rules, "end"]
    body = textwrap.indent("\n".join(lines).rstrip(), "  ")
    heading = "# The agent may call only these tools. The comments above them are their servers' words."
    return FirstProgram(f"{heading}\n\nagent :{_name(agent)} do\n{body}\nend\n", list(owners), waiting)


async def _listings(servers: Sequence[NamedServer]) -> list[list[types.Tool]]:
    connections = [ServerConnection(named.name, named.server) for named in servers]
    try:
        await asyncio.gather(*(connection.connect() for connection in connections))
        return [connection.tools for connection in connections]
    finally:
        await asyncio.gather(*(connection.close() for connection in connections))


def _capability(name: str, schema: Mapping[str, Any], read_only: bool) -> Iterator[str]:
    """A rule can read only the arguments that `args:` lists, so it is left out if one of them has no single type."""
    properties = schema.get("properties") or {}
    kinds = {argument: _is_writable(argument) and _type_of(part, schema) for argument, part in properties.items()}
    listed = [f"{_name(argument)}: :{kind}" for argument, kind in kinds.items() if kind]
    has_args = bool(listed) and (all(kinds.values()) or "secret" in kinds.values())
    options = ["repeatable: true"] * read_only + [f"args: [{', '.join(listed)}]"] * has_args
    if len(line := ", ".join([f"capability :{_name(name)}", *options])) <= _WIDTH or not has_args:
        yield line
        return
    yield ", ".join([f"capability :{_name(name)}", *options[:-1], "args: ["])
    yield from (f"  {argument}," for argument in listed)
    yield "]"


def _type_of(part: Any, schema: Mapping[str, Any], depth: int = 0) -> str | None:
    """The one type, beside null, that this part of a schema allows."""
    if not isinstance(part, Mapping) or depth > 3:
        return None
    if part.get("writeOnly") is True or part.get("format") == "password":
        return "secret"
    if isinstance(kind := part.get("type"), str):
        return _TYPES.get(kind)
    if isinstance(reference := part.get("$ref"), str) and isinstance(known := schema.get("$defs"), Mapping):
        return _type_of(known.get(reference.removeprefix("#/$defs/")), schema, depth + 1)
    options = [{"type": each} for each in kind] if isinstance(kind, list) else part.get("anyOf") or part.get("oneOf")
    if not isinstance(options, list):
        return None
    kinds = {_type_of(option, schema, depth + 1) for option in options if option != {"type": "null"}}
    return "secret" if "secret" in kinds else kinds.pop() if len(kinds) == 1 else None


def _is_writable(name: str) -> bool:
    """Whether it reads back as itself, and shows whoever reads the program all that it holds."""
    return 0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable() and unicodedata.is_normalized("NFC", name)


def _name(name: str) -> str:
    is_bare = name.isidentifier() and name not in ("true", "false", "nil")
    return name if is_bare else json.dumps(name, ensure_ascii=False).replace("#{", "\\#{")


def _comment(text: str) -> list[str]:
    words = inert(" ".join(text[: 4 * _WIDTH * _DESCRIPTION_LINES].split()))
    return [f"# {line}" for line in textwrap.wrap(words, _WIDTH, max_lines=_DESCRIPTION_LINES, placeholder=" …")]
