"""What a tool gave back, in the forms that rules read, the store keeps and LangGraph expects."""

import base64
import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Send
from pydantic import BaseModel

from cc2.runtime.calls import CallResult, ToolReturn, readable
from cc2.runtime.gate import Outcome
from cc2.runtime.observability import Redactor, text_of

from .._compat import format_tool_output

REPLAY_FORMAT = 1


class Reply(NamedTuple):
    """What a tool gave back. `for_parent` marks a Command that a graph inside the tool raised for its parent.

    `note` is added to the message that the model gets. It is made from the call's step, and is not stored.
    """

    content: Any
    artifact: Any = None
    failed: bool = False
    for_parent: bool = False
    note: str = ""

    def as_message(self, tool: str, call_id: str) -> Any:
        status = "error" if self.failed else "success"
        try:
            output = format_tool_output(self.content, self.artifact, call_id, tool, status)
        except Exception:
            output = format_tool_output(_as_text(self.content), self.artifact, call_id, tool, status)
        return _with_note(output, call_id, self.note) if self.note else output


def _as_text(content: Any) -> str:
    """For content that LangChain cannot write out or store, such as a huge integer. The tool has run all the same."""
    if isinstance(content, str):
        return content
    return text_of(content) if (kept := readable(content)) is None else json.dumps(kept, ensure_ascii=False)


def _with_note(output: Any, call_id: str, note: str) -> Any:
    """A copy in which the message that answers this call ends with the note."""
    if isinstance(output, ToolMessage) and output.tool_call_id == call_id:
        text = output.content
        content = f"{text}\n\n{note}" if isinstance(text, str) else [*text, {"type": "text", "text": note}]
        return output.model_copy(update={"content": content})
    if isinstance(output, Command):
        return dataclasses.replace(output, update=_with_note(output.update, call_id, note))
    if type(output) is dict:
        return {key: _with_note(item, call_id, note) for key, item in output.items()}
    return [_with_note(item, call_id, note) for item in output] if type(output) is list else output


def for_the_store(reply: Reply, mask: Callable[[Reply], Reply]) -> tuple[Reply, ToolReturn]:
    """The reply for the graph, with no Outcome around it and no secret in it, and what the call protocol is given.

    The value is left for the protocol to mask, so that no rule takes a mask for the result.
    """
    facts: Mapping[str, bool | float] = {}
    if isinstance(reply.content, Outcome):
        reply, facts = reply._replace(content=reply.content.value), reply.content.facts
    message = _message_in(reply.content)
    failed = reply.failed or (message is not None and message.status == "error")
    simple = reply.artifact is None and not failed and (reply.content is None or type(reply.content) is str)
    try:
        shown = mask(reply._replace(failed=failed))
    except RecursionError:
        shown = mask(Reply(_as_text(reply.content), failed=failed))
    return shown, ToolReturn(_result_for_rules(reply, message), facts, None if simple else _packed(shown), failed)


def from_the_store(result: CallResult) -> Reply:
    if result.extra is None:
        return Reply(result.value if result.ok else result.message, failed=not result.ok, note=result.note)
    parts = JsonPlusSerializer().loads_typed((result.extra["type"], base64.b64decode(result.extra["data"])))
    return Reply(*parts)._replace(note=result.note)


def masked(value: Any, redactor: Redactor) -> Any:
    """The value itself when it holds no secret, and otherwise a copy of the same shape without."""
    if isinstance(value, str | bytes):
        return redactor.value(value)
    if isinstance(value, BaseModel):
        changes = _masked_parts(dict(value), redactor)
        return value.model_copy(update=changes) if changes else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = _masked_parts(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, redactor
        )
        return dataclasses.replace(value, **changes) if changes else value
    if isinstance(value, Send):
        return Send(value.node, masked(value.arg, redactor))
    if isinstance(value, Mapping):
        pairs = list(value.items())
        cleaned = masked(pairs, redactor)
        return value if cleaned is pairs else dict(cleaned)
    if isinstance(value, list | tuple | set | frozenset):
        items = [masked(item, redactor) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    shown = next((text for text in (text_of(value), text_of(value, repr)) if redactor.reveals(text)), None)
    return value if shown is None else redactor.text(shown)


def _masked_parts(parts: Mapping[str, Any], redactor: Redactor) -> dict[str, Any]:
    return {name: new for name, old in parts.items() if (new := masked(old, redactor)) is not old}


def tool_messages(content: Any) -> list[ToolMessage]:
    """Those that a tool's result holds, alone, in a list or in a Command's update."""
    if isinstance(content, Command):
        content = content.update.get("messages") if isinstance(content.update, Mapping) else content.update
    if isinstance(content, list):
        held = (item for item in content if isinstance(item, ToolMessage | Command))
        return [message for item in held for message in tool_messages(item)]
    return [content] if isinstance(content, ToolMessage) else []


def _message_in(content: Any) -> ToolMessage | None:
    messages = tool_messages(content)
    return messages[-1] if messages else None


def _result_for_rules(reply: Reply, message: ToolMessage | None) -> Any:
    """What rules read as `result`. An MCP tool's content is text for the model, and its fields are in the artifact."""
    if message is not None:
        return message.content
    if isinstance(reply.artifact, Mapping) and "structured_content" in reply.artifact:
        return reply.artifact["structured_content"]
    return None if isinstance(reply.content, Command) else reply.content


def _packed(reply: Reply) -> dict[str, Any]:
    """In the form of LangGraph's checkpoints. What they could not hold either is replayed as its text."""
    serializer = JsonPlusSerializer()
    try:
        kind, data = serializer.dumps_typed([reply.content, reply.artifact, reply.failed, reply.for_parent])
    except TypeError:
        text = _as_text(reply.content).encode(errors="replace").decode()
        kind, data = serializer.dumps_typed([text, None, reply.failed])
    return {"format": REPLAY_FORMAT, "type": kind, "data": base64.b64encode(data).decode()}
