"""A process that makes durable calls on the store given as its argument, and reports their cost.

It runs one round for each line on its input. It uses only documented names, so that an earlier release can run it.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

import cc2
from cc2.langgraph import AgentDefinition, GraphBuildInputs, LangGraphAgent

CALLS_PER_RUN = 100
PROGRAM = """
agent :support, runtime: "caller" do
  capability :refund, args: [order: :string, amount: :number], cost: 1
  govern do
    hard args.amount > 0 and total(:refund, :amount) <= 1_000_000, on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
    budget cost: 1_000_000
  end
end
"""


class State(TypedDict):
    calls: int


async def refund(order: str, amount: int) -> str:
    """Refunds an order."""
    return f"refunded {amount} on {order}"


def build(inputs: GraphBuildInputs) -> StateGraph[Any, Any, Any, Any]:
    async def call_repeatedly(state: State) -> State:
        for number in range(state["calls"]):
            reply = await inputs.tools[0].ainvoke({"order": f"A{number}", "amount": 5})
            if reply != f"refunded 5 on A{number}":
                raise RuntimeError(reply)
        return state

    return StateGraph(State).add_node("call", call_repeatedly).add_edge(START, "call")


@asynccontextmanager
async def support_harness(store: str | None) -> AsyncIterator[cc2.Harness]:
    """A harness whose agent `support` makes as many calls as its input says."""
    async with cc2.Harness(store=store) as harness:
        harness.register_agent(LangGraphAgent(AgentDefinition(name="caller", version="1", build=build)))
        harness.install_tools(refund)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "support.cc2")).write_text(PROGRAM)
            await harness.publish(path)
        yield harness


async def main(store: str) -> None:
    async with support_harness(store) as harness:
        print(cc2.__file__, flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            cpu, wall = time.process_time(), time.perf_counter()
            await harness.agents.invoke("support", {"calls": CALLS_PER_RUN})
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            print(cpu / CALLS_PER_RUN, wall / CALLS_PER_RUN, flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
