"""The built-in tool-calling loop, for an agent that has a prompt and no graph."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from langchain_core.messages import SystemMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.runtime import Runtime

from cc2.compiler.model import AgentPlan
from cc2.errors import BadInput
from cc2.runtime.composition import MODEL
from cc2.runtime.engines import CHAT, PROMPT, own_prompt
from cc2.runtime.runs import AgentRequest, HarnessRunContext

from ..tools import Graph, harness_tool_node
from .agent import LangGraphAgent
from .cache import GraphCache
from .definition import AgentDefinition, GraphBuildInputs

MOST_TURNS = 100
TEXT_KEYS = ("message", "text", "input", "query", "question", "prompt")


class ChatAgent(LangGraphAgent):
    """The `chat` runtime. Each run reads its model and prompt, so agents with the same tools share one graph."""

    def __init__(self) -> None:
        definition = AgentDefinition(name=CHAT, version="1", state_schema=MessagesState, build=_build)
        super().__init__(definition, config={"recursion_limit": 2 * MOST_TURNS})

    async def graph_for(self, context: HarnessRunContext) -> Graph:
        # One of these is made for each pin, and the graphs are to outlast a generation.
        self.cache = await context.shared(ChatAgent, lambda: nullcontext(GraphCache()))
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
        offered = chat.bind_tools(inputs.tools) if inputs.tools else chat
        return {"messages": [await offered.ainvoke([*opening, *state["messages"]])]}

    graph = StateGraph(MessagesState, context_schema=HarnessRunContext)
    graph.add_node("model", model)
    graph.add_node("tools", harness_tool_node(inputs.tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition, ["tools", END])
    graph.add_edge("tools", "model")
    return graph


def _prompt(context: HarnessRunContext) -> str | None:
    """The agent's own words come first, whatever its view hides, and then a prompt that a scope provides."""
    plan = context.pin.plan
    written = own_prompt(plan) if isinstance(plan, AgentPlan) else None
    return written or context.capabilities.get(PROMPT)
