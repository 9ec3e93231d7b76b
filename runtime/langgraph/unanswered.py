"""Gives a result to each tool call that a run left open, since models refuse a history that lacks one."""

from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START

from ..running.context import HarnessRunContext
from .cache import Graph
from .replies import from_the_store, tool_messages

MESSAGES = "messages"


async def answer_open_tool_calls(graph: Graph, config: RunnableConfig, context: HarnessRunContext) -> None:
    if MESSAGES not in graph.channels:
        return
    state = await graph.aget_state(config)
    unfinished = [task.name for task in state.tasks if task.name != START]
    if not unfinished:
        return
    # Read again by its id, which leaves out what tasks wrote after it: an update drops those writes.
    at_checkpoint: RunnableConfig = {"configurable": {**config["configurable"], **state.config["configurable"]}}
    messages = (await graph.aget_state(at_checkpoint)).values.get(MESSAGES, [])
    answers = [await _answer(call, context) for call in _open_calls(messages)]
    if answers:
        appends = hasattr(graph.channels[MESSAGES], "operator") or hasattr(graph.channels[MESSAGES], "reducer")
        update = answers if appends else [*messages, *answers]
        await graph.aupdate_state(at_checkpoint, {MESSAGES: update}, as_node=unfinished[0])


def _open_calls(messages: list[Any]) -> list[ToolCall]:
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return []


async def _answer(call: ToolCall, context: HarnessRunContext) -> ToolMessage:
    call_id = call["id"] or ""
    reply = from_the_store(await context.calls.earlier(call_id))
    own = (
        message for message in tool_messages(reply.as_message(call["name"], call_id)) if message.tool_call_id == call_id
    )
    return next(own, ToolMessage("The call returned.", name=call["name"], tool_call_id=call_id))
