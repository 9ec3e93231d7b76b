"""What the harness adds to invoking a graph in memory, and whether it keeps anything of finished runs."""

import asyncio
import gc
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from sqlalchemy import text

from benchmarks.call_worker import support_harness
from benchmarks.measure import report
from cc2 import AgentSpec, Harness
from cc2.langgraph import AgentDefinition, LangGraphAgent

ROUNDS, CALLS = 21, 50
RUNS, WARM_UP = 10_000, 3_000

Work = Callable[[], Awaitable[object]]


class Count(TypedDict):
    count: int


async def add_one(state: Count) -> Count:
    return {"count": state["count"] + 1}


def build(_: object = None) -> StateGraph[Any, Any, Any, Any]:
    return StateGraph(Count).add_node("add_one", add_one).add_edge(START, "add_one")


async def install(harness: Harness, agents: int) -> Work:
    harness.register_agent(LangGraphAgent(AgentDefinition(name="count", version="1", state_schema=Count, build=build)))
    for number in range(agents):
        harness.agents.install(AgentSpec(name=f"agent{number}", revision="1", runtime_ref="count"))
    await harness.reconcile()
    return lambda: harness.agents.invoke("agent0", {"count": 0})


async def cpu_seconds(work: Work, calls: int) -> float:
    started = time.process_time()
    for _ in range(calls):
        await work()
    return (time.process_time() - started) / calls


async def compare(agents: int) -> None:
    """The two take turns, so that a busy machine slows them alike."""
    graph = build().compile()
    async with Harness() as harness:
        works = (await install(harness, agents), lambda: graph.ainvoke({"count": 0}))
        rounds = [[await cpu_seconds(work, CALLS) for work in works] for _ in range(ROUNDS)]
    ours, bare = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
    ratio = statistics.median(one / other for one, other in rounds)
    detail = f"{ours:.0f} µs against {bare:.0f} µs"
    report(f"invoke with {agents:,} installed, to bare LangGraph", ratio, "x", at_most=1.8, detail=detail)


async def memory() -> None:
    """Each run makes one call. The warm-up fills the bounded logs of runs, certificates and events."""
    async with support_harness(None) as harness:
        held = []
        for runs in (WARM_UP, RUNS):
            await cpu_seconds(lambda: harness.agents.invoke("support", {"calls": 1}), runs)
            gc.collect()
            with harness.store.read() as tx:
                pages = tx.value(text("PRAGMA page_count"))
            held.append((sys.getallocatedblocks(), pages))
    for index, what in enumerate(("Python's memory blocks", "the store's pages")):
        before, after = held[0][index], held[1][index]
        report(f"{what} after {RUNS:,} more runs", after / before, "x", at_most=1.05, detail=f"{before:,} to {after:,}")


async def main() -> None:
    for agents in (1, 1_000):
        await compare(agents)
    await memory()


if __name__ == "__main__":
    asyncio.run(main())
