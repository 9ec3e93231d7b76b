"""What a long conversation costs: the store's size, and the CPU time of a late turn. `python -m benchmarks.chat 100`
runs a shorter one.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from sqlalchemy import text

from benchmarks.measure import report
from cc2 import MODEL, Harness
from cc2.langgraph import AgentDefinition, HarnessMiddleware, LangGraphAgent

TURNS, ROUNDS = 500, 9
PROGRAM = """
agent :talker, runtime: "RUNTIME" do
  capability :pay, args: [amount: :number]
  govern do
    hard total(:pay, :amount) <= 1_000_000, on: [:pay]
  end
end
"""
QUESTION = "Please pay the next invoice."


class Payer(BaseChatModel):
    """Calls the tool once in each turn, and then answers."""

    @property
    def _llm_type(self) -> str:
        return "payer"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "Payer":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        call = {"id": uuid.uuid4().hex, "name": "pay", "args": {"amount": 1}}
        reply = AIMessage("", tool_calls=[call]) if messages[-1].type == "human" else AIMessage(messages[-1].text)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)


async def pay(amount: float) -> str:
    """Pays."""
    return os.urandom(100).hex()


def loop(tools: Sequence[Any]) -> StateGraph[Any, Any, Any, Any]:
    async def model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await Payer().ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode(tools))
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def equip(harness: Harness) -> None:
    harness.install_tools(pay)
    harness.provide(MODEL, Payer())
    harness.register_agent(LangGraphAgent(AgentDefinition(name="graph", version="1", build=lambda it: loop(it.tools))))
    agent = create_agent(Payer(), [pay], middleware=[HarnessMiddleware()])
    harness.register_agent(LangGraphAgent.from_graph(agent, name="create_agent", version="1"))


def megabytes(harness: Harness) -> float:
    with harness.store.read() as tx:
        return int(tx.value(text("PRAGMA page_count")) * tx.value(text("PRAGMA page_size"))) / 1e6


async def cpu_seconds(work: Callable[[], Awaitable[object]]) -> float:
    started = time.process_time()
    await work()
    return time.process_time() - started


async def measure(runtime: str, turns: int, folder: Path) -> None:
    (program := folder / "talker.cc2").write_text(PROGRAM.replace("RUNTIME", runtime))
    asking = {"messages": [("user", QUESTION)]}
    async with Harness(store=folder / "store.db") as harness:
        equip(harness)
        await harness.publish(program)
        sizes = [megabytes(harness)]
        for turn in range(1, turns + 1):
            result = await harness.agents.invoke("talker", asking, thread_id="t")
            if turn in (turns // 4, turns):
                sizes.append(megabytes(harness))
        empty, quarter, whole = sizes
        report(f"{runtime}: the store after {turns} turns", whole, "MB", at_most=15)
        report(f"{runtime}: growth, against a quarter as many", (whole - empty) / (quarter - empty), "x", at_most=5)

        bare = create_agent(Payer(), [pay]) if runtime == "create_agent" else loop([pay]).compile()
        saving = bare.copy({"checkpointer": InMemorySaver()})
        config: RunnableConfig = {"configurable": {"thread_id": "t"}}
        await saving.aupdate_state(config, {"messages": result.messages}, "model")
        works: list[Callable[[], Awaitable[object]]] = [
            lambda: harness.agents.invoke("talker", asking, thread_id="t"),
            lambda: saving.ainvoke(asking, config),
            lambda: bare.ainvoke({"messages": [*result.messages, ("user", QUESTION)]}),
        ]
        # They take turns, so that a busy machine slows them alike.
        rounds = [[await cpu_seconds(work) for work in works] for _ in range(ROUNDS)]
    ours, saved, unsaved = (statistics.median(column) * 1e3 for column in zip(*rounds, strict=True))
    for peer, theirs, target in (("in memory", saved, 2), ("with no checkpointer", unsaved, None)):
        detail = f"{ours:.0f} ms against {theirs:.0f} ms"
        report(f"{runtime}: a turn, to LangGraph {peer}", ours / theirs, "x", at_most=target, detail=detail)


async def main(turns: int) -> None:
    for runtime in ("chat", "graph", "create_agent"):
        with tempfile.TemporaryDirectory() as folder:
            await measure(runtime, turns, Path(folder))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else TURNS))
