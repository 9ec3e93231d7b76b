"""Reads the messages in a graph's output."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from cc2.runtime.runs import AgentRequest, AgentResult


def last_message(values: Any) -> Any:
    messages = AgentResult(output=values).messages
    return messages[-1] if messages else None


def is_a_nodes_text(message: Any, given: Sequence[Any], request: AgentRequest) -> bool:
    """Whether it has the user's role only because a node returned a bare text, to which LangGraph gives that role.

    `given` holds the last message of the state from which the graph began.
    """
    if not isinstance(message, HumanMessage) or message in given:
        return False
    said = [request.input, request.resume.resume if isinstance(request.resume, Command) else request.resume]
    said += [item for each in said if isinstance(each, Mapping) for item in each.values()]
    return not any(isinstance(each, str) and each == message.content for each in said)


def restored_output(stored: Any) -> Any:
    """The stored output of a run, with the summary of its last message as a message again."""
    if not isinstance(stored, dict) or not isinstance(stored.get("messages"), list):
        return stored
    return {**stored, "messages": [_restored_message(each) for each in stored["messages"]]}


def _restored_message(summary: Any) -> Any:
    match summary:
        case {"type": "ai" | "AIMessageChunk", "content": str() | list() as content}:
            return AIMessage(content)
        case {"type": "human", "content": str() | list() as content}:
            return HumanMessage(content)
        case {"type": "tool", "content": str() | list() as content}:
            return ToolMessage(content, tool_call_id="", response_metadata=summary.get("response_metadata", {}))
    return summary
