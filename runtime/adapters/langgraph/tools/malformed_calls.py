"""Answers the tool calls whose arguments a model did not write as JSON.

LangChain keeps these apart, as `invalid_tool_calls`, and no node runs them. A provider still wants a result for each.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

NOT_JSON = "This call did not run, because its arguments are not a valid JSON object. Make it again with valid JSON."


def malformed_answers(messages: Sequence[Any], turn: int) -> list[ToolMessage]:
    """A result for each malformed call of the model's message at that index, unless one already follows it."""
    if not isinstance(asking := messages[turn], AIMessage) or not asking.invalid_tool_calls:
        return []
    answered = {
        each.tool_call_id for each in takewhile(lambda each: isinstance(each, ToolMessage), messages[turn + 1 :])
    }
    return [
        ToolMessage(NOT_JSON, name=call["name"], tool_call_id=call["id"] or "", status="error")
        for call in asking.invalid_tool_calls
        if (call["id"] or "") not in answered
    ]
