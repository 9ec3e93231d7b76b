"""Puts an agent made by LangChain's `create_agent` behind the gate."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from cc2.runtime.runs import HarnessRunContext

from .errors import UngatedCall
from .model_input import acceptable
from .tools import GRAPH_RUN, RUNTIME, config_in_run, gated, malformed_answers, toolset_of, unknown_tool

# How often in one step the model is asked, while all of its calls are malformed.
MOST_ATTEMPTS = 3


class HarnessMiddleware(AgentMiddleware[Any, Any]):
    """Middleware that offers the model the tools that the run's revision can see, and gates every call of one.

    Put it first, so that other middleware can narrow the offer. The agent then runs only under a harness.
    """

    def wrap_model_call(self, request: Any, handler: Any) -> NoReturn:
        raise UngatedCall("a governed agent cannot be run synchronously: use harness.agents.invoke")

    def wrap_tool_call(self, request: Any, handler: Any) -> NoReturn:
        self.wrap_model_call(request, handler)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if hosted := [tool for tool in request.tools if not isinstance(tool, BaseTool)]:
            name = hosted[0].get("type") or hosted[0].get("name")
            raise UngatedCall(f"the tool {name} runs at the model's provider, where the gate cannot judge it")
        tools: list[Any] = list(toolset_of(_context().view).tools)
        added: list[Any] = []
        # `create_agent` would take a reply that has only malformed calls for the final answer.
        for attempt in range(1, MOST_ATTEMPTS + 1):
            response = await handler(request.override(tools=tools, messages=acceptable([*request.messages, *added])))
            added += response.result
            if attempt == MOST_ATTEMPTS or not (answers := _answers_if_all_malformed(response.result)):
                break
            added += answers
        return replace(response, result=added)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        name = request.tool_call["name"]
        # LangGraph injects by the schema of the tool that the agent was made with, where it has one of this name.
        own = None if request.tool is None else gated(request.tool)
        visible = (tool for tool in toolset_of(_context().view).tools if tool.name == name)
        tool = own or next(visible, None) or unknown_tool(name)
        if RUNTIME in (written := request.tool_call["args"]):
            tool = tool.model_copy(update={"written": written})
        return await handler(request.override(tool=tool))


def _answers_if_all_malformed(reply: list[Any]) -> list[Any]:
    return [] if not reply or getattr(reply[-1], "tool_calls", None) else malformed_answers(reply, len(reply) - 1)


def _context() -> HarnessRunContext:
    context: HarnessRunContext = config_in_run(None, "a governed agent")["configurable"][GRAPH_RUN].context
    return context
