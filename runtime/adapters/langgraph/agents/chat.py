"""The built-in tool-calling loop, for an agent that has a prompt and no graph."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from langchain_core.messages import SystemMessage, ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from cc2.compiler.model import AgentPlan
from cc2.errors import BadInput
from cc2.runtime.composition import MODEL
from cc2.runtime.engines import CHAT, PROMPT, own_prompt
from cc2.runtime.runs import RETURNED_DIRECTLY, AgentRequest, HarnessRunContext

from ..model_input import acceptable
from ..tools import Graph, harness_tool_node, toolset_of
from .agent import LangGraphAgent
from .cache import GraphCache
from .definition import AgentDefinition, GraphBuildInputs

MOST_TURNS = 100
TEXT_KEYS = ("message", "text", "input", "query", "question", "prompt")


class ChatAgent(LangGraphAgent):
    """The `chat` runtime. Each run reads its model and prompt, so agents with the same tools share one graph."""

    outlasts_store = False

    def __init__(self) -> None:
        definition = AgentDefinition(name=CHAT, version="1", state_schema=MessagesState, build=_build)
        super().__init__(definition, config={"recursion_limit": 2 * MOST_TURNS})

    async def graph_for(self, context: HarnessRunContext) -> Graph:
        # One of these is made for each pin, and the graphs are to outlast a generation.
        self.cache = context.kept(ChatAgent, GraphCache)
        return await super().graph_for(context)

    def start_state(self, request: AgentRequest, context: HarnessRunContext) -> Any:
        given = request.input
        if isinstance(given, Mapping):
            given = next((given[key] for key in ("messages", *TEXT_KEYS) if key in given), None)
        if not given:
            raise BadInput(f'{context.agent} needs something to answer: give a text, or {{"message": "..."}}')
        return {"messages": given}


def _build(inputs: GraphBuildInputs) -> StateGraph[Any, Any, Any, Any]:
    async def model(state: MessagesState, runtime: Runtime[HarnessRunContext]) -> dict[str, Any]:
        chat = runtime.context.require_capability(MODEL)
        prompt = _prompt(runtime.context)
        opening = [SystemMessage(prompt)] if prompt else []
        # A coalition's tools change with its members.
        tools = toolset_of(runtime.context.view).tools
        offered = chat.bind_tools(tools) if tools else chat
        return {"messages": [await offered.ainvoke([*opening, *acceptable(state["messages"])])]}

    graph = StateGraph(MessagesState, context_schema=HarnessRunContext)
    graph.add_node("model", model)
    graph.add_node("tools", harness_tool_node(inputs.tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", _after_model, ["tools", END])
    graph.add_conditional_edges("tools", _after_tools, ["model", END])
    return graph


# These are asynchronous because LangGraph would run a plain function in another thread.
async def _after_model(state: MessagesState) -> str:
    reply = state["messages"][-1]
    return "tools" if getattr(reply, "tool_calls", None) or getattr(reply, "invalid_tool_calls", None) else END


async def _after_tools(state: MessagesState) -> str:
    """The model is asked again unless each call was of a `return_direct` tool, and succeeded."""
    results = [*takewhile(lambda each: isinstance(each, ToolMessage), reversed(state["messages"]))]
    return END if results and all(each.response_metadata.get(RETURNED_DIRECTLY) for each in results) else "model"


def _prompt(context: HarnessRunContext) -> str | None:
    """The agent's own words come first, whatever its view hides, and then a prompt that a scope provides."""
    plan = context.pin.plan
    written = own_prompt(plan) if isinstance(plan, AgentPlan) else None
    return written or context.capabilities.get(PROMPT)
