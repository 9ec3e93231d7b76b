"""A server with the tools, resources and prompts that the conformance suite asks for by name."""

import asyncio
import json
from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import UserMessage
from pydantic import Field

server = MCPServer("fixtures", log_level="CRITICAL")
PICTURE = types.ImageContent(data="AAAA", mime_type="image/png")


def embedded(uri="test://embedded"):
    return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="Inside."))


def add_constant(name, *content):
    server.add_tool(lambda: list(content), name, description="Gives fixed content.", structured_output=False)


add_constant("test_simple_text", types.TextContent(text="Words."))
add_constant("test_image_content", PICTURE)
add_constant("test_audio_content", types.AudioContent(data="AAAA", mime_type="audio/wav"))
add_constant("test_embedded_resource", embedded())
add_constant("test_multiple_content_types", types.TextContent(text="Words."), PICTURE, embedded())


@server.tool()
def test_error_handling():
    """Fails."""
    raise ToolError("As it was asked to.")


@server.tool()
async def test_tool_with_progress(context: Context) -> str:
    """Reports three times."""
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@server.tool()
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Has an argument that is also sent as a header."""
    return region


@server.tool()
def json_schema_2020_12_tool():
    """Has a schema with the newer keywords."""


server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@server.resource("test://static-text", mime_type="text/plain")
def text() -> str:
    """Some text."""
    return "Words."


@server.resource("test://static-binary", mime_type="image/png")
def binary() -> bytes:
    """Some bytes."""
    return b"\0\0\0"


@server.resource("test://template/{id}/data", mime_type="application/json")
def record(id: str) -> str:
    """A record with the id."""
    return json.dumps({"id": id})


@server.prompt()
def test_simple_prompt():
    """Has no argument."""
    return "Words."


@server.prompt()
def test_prompt_with_arguments(arg1: str, arg2: str):
    """Has two arguments."""
    return f"{arg1} {arg2}"


@server.prompt()
def test_prompt_with_embedded_resource(resourceUri: str):
    """Holds a resource."""
    return [UserMessage(embedded(resourceUri))]


@server.prompt()
def test_prompt_with_image():
    """Holds a picture."""
    return [UserMessage(PICTURE)]


@server.completion()
async def complete(*_):
    return types.Completion(values=["paris"])


server.run()
