"""A LangGraph agent under a harness, with a scripted model: tools, streaming, an interrupt and attribution.

Run it with `python -m cc2.examples.basic_agent`.
"""

import asyncio
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from cc2 import MODEL, AgentSpec, HarnessRunContext, ToolPolicy
from cc2.langgraph import AgentDefinition, GraphBuildInputs, harness_tool_node
from cc2.testing import FakeChatModel, TestHarness

TIDES = {"Brest": "06:40", "Cork": "07:15"}


@tool
def high_tide(port: str) -> str:
    """The time of the next high tide at a port."""
    return TIDES[port]


@tool
def book_berth(port: str) -> str:
    """Books a berth, once the skipper has agreed."""
    return f"booked at {port}" if interrupt(f"Book a berth at {port}?") == "yes" else "not booked"


def build(inputs: GraphBuildInputs) -> StateGraph[Any, Any, Any, Any]:
    async def model_node(state: MessagesState, runtime: Runtime[HarnessRunContext]) -> dict[str, Any]:
        model = runtime.context.require_capability(MODEL).bind_tools(inputs.tools)
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState, context_schema=HarnessRunContext)
    graph.add_node("model", model_node)
    graph.add_node("tools", harness_tool_node(inputs.tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition, ["tools", END])
    graph.add_edge("tools", "model")
    return graph


def asking(text: str) -> dict[str, Any]:
    return {"messages": [HumanMessage(text)]}


async def main() -> None:
    async with TestHarness() as harness:
        definition = AgentDefinition(name="pilot-graph", version="1", state_schema=MessagesState, build=build)
        agent = harness.agent(definition, checkpointer=InMemorySaver())
        harness.register_agent(agent)
        harness.install_tools(high_tide, book_berth, policies={"high_tide": ToolPolicy(timeout_seconds=5)})
        harness.agents.install(AgentSpec(name="pilot", revision="1", runtime_ref="pilot-graph"))
        harness.add_hook("before_run", lambda run: print("running", harness.run_snapshot(run).agent_identity))

        harness.provide(MODEL, FakeChatModel(responses=[{"name": "high_tide", "args": {"port": "Cork"}}, "At 07:15."]))
        result = await harness.agents.invoke("pilot", asking("When is high tide in Cork?"), thread_id="voyage")
        print(f"{result.text} ({result.generation_id}, snapshot {result.metadata['snapshot_digest'][:8]})")

        harness.provide(MODEL, FakeChatModel(responses=[{"name": "book_berth", "args": {"port": "Cork"}}, "All set."]))
        paused = await harness.agents.invoke("pilot", asking("Find me a berth."), thread_id="voyage")
        print("paused:", *paused.resume_values())
        async for event in harness.agents.stream("pilot", thread_id="voyage", resume="yes", stream_mode="messages"):
            print(f"{event.generation_id} streamed {event.data[0].content!r}")

        print(f"two models, {agent.cache.stats.builds} compiled graph")


if __name__ == "__main__":
    asyncio.run(main())
