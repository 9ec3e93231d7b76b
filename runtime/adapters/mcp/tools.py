"""An MCP server's tool as one of cc2's: its arguments are checked against its schema, and its content is converted."""

import unicodedata
from collections.abc import Mapping
from functools import cached_property
from typing import Any, assert_never

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from mcp import types
from pydantic_core import to_json
from referencing import Registry

from cc2.compiler.limits import MAX_NAME_CHARACTERS
from cc2.compiler.model import EMIT_EVENT
from cc2.runtime.calls import RemoteTool, ToolReturn, confirm_allowed, form_of

from .connection import ServerConnection


class McpTool(RemoteTool):
    """One tool of a server, under the server's name for it and an optional prefix."""

    def __init__(self, connection: ServerConnection, listed: types.Tool, prefix: str = "") -> None:
        self._connection, self.listed = connection, listed
        self.name = prefix + listed.name
        self.description = listed.description or ""
        self.args_schema = {"properties": {}} | listed.input_schema
        # JSON Schema allows other arguments unless it says not to, but most servers then ignore them.
        if not self.args_schema.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf", "patternProperties")):
            self.args_schema.setdefault("additionalProperties", True)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        values = self._defaults | dict(arguments)
        sent = form_of(values).judged
        # What cannot be encoded would otherwise end the connection, and every call on it.
        to_json(sent)
        if faults := sorted(map(_fault, self._validator.iter_errors(sent))):
            raise ValueError("; ".join(faults[:5]))
        return values

    async def ainvoke(self, input: Any, config: Any = None) -> ToolReturn:
        await self._connection.connect()
        await confirm_allowed()
        return returned(await self.send(input, reconnect=False))

    async def send(self, arguments: Mapping[str, Any], **options: Any) -> types.CallToolResult:
        """Sends the arguments in the form that was judged, and gives the server's own result."""
        return await self._connection.call(self.listed.name, form_of(arguments).judged, **options)

    @cached_property
    def _validator(self) -> Validator:
        schema = self.listed.input_schema
        # An empty registry, as the default one fetches any address that a `$ref` names.
        validator: Validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        return validator

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """Those that the schema itself accepts. A null stands for leaving the argument out."""
        return {
            name: part["default"]
            for name, part in self.args_schema["properties"].items()
            if isinstance(part, Mapping) and part.get("default") is not None
            if not any(self._validator.descend(part["default"], part))  # type: ignore[attr-defined]
        }


def why_ungovernable(name: str) -> str:
    """Why the gate could not judge a tool of this name as it does others, or nothing if it can."""
    if name == EMIT_EVENT:
        return "every agent may call a tool of this name, which is cc2's own"
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        return f"its name is not 1 to {MAX_NAME_CHARACTERS} printable characters"
    # A program's names are in NFC, so no rule would cover it.
    return "" if unicodedata.is_normalized("NFC", name) else "its name is not in Unicode NFC"


def _fault(error: ValidationError) -> str:
    """Most of the library's messages quote the value, which may be a secret or very long."""
    place = ".".join(map(str, error.absolute_path))
    if error.validator in ("required", "additionalProperties"):
        return f"{place}: {error.message}".removeprefix(": ")[:200]
    wanted = to_json({str(error.validator): error.validator_value}).decode()
    return f"{place or 'the arguments'} must fit {wanted}"[:200]


def returned(result: types.CallToolResult) -> ToolReturn:
    """Rules read the structured content, or else what the model is shown: the text or, with media, the blocks."""
    blocks = list(map(_block, result.content))
    shown = "\n".join(block["text"] for block in blocks) if all("text" in block for block in blocks) else blocks
    if result.is_error:
        return ToolReturn(shown or "The tool reported an error, and gave no reason.", failed=True)
    if (structured := result.structured_content) is None:
        return ToolReturn(shown)
    return ToolReturn(structured, content=shown or to_json(structured).decode())


def _block(content: types.ContentBlock) -> dict[str, Any]:
    """In LangChain's standard form."""
    part = content.resource if isinstance(content, types.EmbeddedResource) else content
    match part:
        case types.TextContent() | types.TextResourceContents():
            return {"type": "text", "text": part.text}
        case types.ImageContent() | types.AudioContent():
            return _media(part.data, part.mime_type)
        case types.BlobResourceContents():
            return _media(part.blob, part.mime_type or "application/octet-stream")
        case types.ResourceLink():
            # As text, since a provider would refuse the address of a file, or fetch it.
            return {"type": "text", "text": f"{part.name}: {part.uri}"}
        case _:
            assert_never(part)


def _media(data: str, mime_type: str) -> dict[str, Any]:
    # A tool's message cannot hold LangChain's block for audio.
    return {"type": "image" if mime_type.startswith("image/") else "file", "base64": data, "mime_type": mime_type}
