"""A scripted chat model and a harness for tests."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from cc2.runtime.harness import Harness

from .agents import AgentDefinition, LangGraphAgent


class FakeChatModel(BaseChatModel):
    """Gives its responses in order, and then repeats the last unless that calls a tool.

    A response is a text, an AIMessage, a tool call as `{"name": ..., "args": ...}`, a list of those calls, or an
    exception to raise. `calls` holds the messages of each request, and `bound_tools` the names last bound.
    """

    responses: Sequence[Any] = ("",)
    calls: list[list[BaseMessage]] = Field(default_factory=list)
    bound_tools: list[str] = Field(default_factory=list)

    @property
    def _llm_type(self) -> str:
        return "cc2-fake"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        self.bound_tools = [convert_to_openai_tool(tool)["function"]["name"] for tool in tools]
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._next(messages)
        words = re.findall(r"\s*\S+\s*|\s+", reply.content) if isinstance(reply.content, str) else [reply.content]
        *leading, last = words or [""]
        for word in leading:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        calls = [
            tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(content=last, tool_call_chunks=calls, chunk_position="last"))

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        turn = len(self.calls)
        self.calls.append(list(messages))
        reply = _as_message(self.responses[min(turn, len(self.responses) - 1)], turn) if self.responses else None
        if reply is None or (turn >= len(self.responses) and reply.tool_calls):
            raise AssertionError(f"FakeChatModel was asked {turn + 1} times and has {len(self.responses)} responses")
        return reply


class TestHarness(Harness):
    """A Harness that also makes its agents."""

    __test__ = False

    def agent(self, definition: AgentDefinition, **options: Any) -> LangGraphAgent:
        """Takes LangGraphAgent's options."""
        own: dict[str, Any] = {"telemetry": self.telemetry, "redactor": self.redactor}
        return LangGraphAgent(definition, **own | options)


def _as_message(response: Any, turn: int) -> AIMessage:
    if isinstance(response, Exception):
        raise response
    if isinstance(response, AIMessage):
        return response.model_copy(deep=True)
    if isinstance(response, str):
        return AIMessage(response)
    calls = [response] if isinstance(response, dict) else response
    return AIMessage("", tool_calls=[{"id": f"call_{turn}_{n}", "args": {}, **call} for n, call in enumerate(calls)])
