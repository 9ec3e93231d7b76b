"""One-call runs with 20 ms to PostgreSQL: their round trips, and what running 32 at once gains over one at a time.

A relay in another process adds the delay and counts the round trips, those of the harness's background tasks included.
Name behavior or chat to run only that part, and add pgbouncer to go through that pooler in transaction mode.
"""

import asyncio
import multiprocessing
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import nullcontext
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage

import cc2
from benchmarks.measure import report
from tests.support.network import relayed
from tests.support.stores import own_postgres, transaction_pooler

DELAY = 0.02
AT_ONCE, IN_TURN, ROUNDS = 32, 8, 3
RULES = """
  capability :pay, args: [amount: :number]
  govern do
    hard total(:pay, :amount) <= 1_000, on: [:pay]
    escalate when: args.amount > 100, on: [:pay]
  end
"""
PROGRAM = f"""
agent :chat, runtime: "chat" do {RULES} end

agent :behavior do {RULES}
  behavior :settle do
    sequence do
      pay(amount: input.amount)
    end
  end
end
"""
INPUTS = {"behavior": {"amount": 5}, "chat": "Pay 5."}


class PayingModel:
    """Asks for one payment, and then repeats what the tool said."""

    def bind_tools(self, tools: Any, **options: Any) -> "PayingModel":
        return self

    async def ainvoke(self, messages: list[Any], *arguments: Any, **options: Any) -> AIMessage:
        if messages[-1].type == "tool":
            return AIMessage(messages[-1].content)
        return AIMessage("", tool_calls=[{"id": uuid.uuid4().hex, "name": "pay", "args": {"amount": 5}}])


async def pay(amount: int) -> str:
    """Pays."""
    return f"paid {amount}"


def relay_until_closed(url: str, parent: Connection) -> None:
    """Answers each delay that it is sent with the round trips so far."""
    with relayed(url) as relay:
        parent.send(relay.url)
        while (delay := parent.recv()) is not None:
            relay.delay = delay
            parent.send(relay.trips)


async def measure(harness: cc2.Harness, agent: str, relay: Connection) -> None:
    def trips(delay: float = DELAY) -> int:
        relay.send(delay)
        return int(relay.recv())

    async def run() -> None:
        result = await harness.agents.invoke(agent, INPUTS[agent], thread_id=uuid.uuid4().hex)
        if (result.text or result.output["result"]) != "paid 5":
            raise RuntimeError(result)

    async def together() -> float:
        began = time.perf_counter()
        await asyncio.gather(*(run() for _ in range(AT_ONCE)))
        return time.perf_counter() - began

    trips()
    await together()
    rounds = []
    for _ in range(ROUNDS):
        before, began = trips(), time.perf_counter()
        for _ in range(IN_TURN):
            await run()
        alone, counted = (time.perf_counter() - began) / IN_TURN, (trips() - before) / IN_TURN
        crowd = await together()
        rounds.append((counted, alone, crowd, alone * AT_ONCE / crowd))
    trips(0)
    counted, alone, crowd, gain = map(statistics.median, zip(*rounds, strict=True))
    report(f"{agent}: round trips in a one-call run", counted, "", at_most=20)
    detail = f"{alone * 1e3:.0f} ms for one, {crowd * 1e3:.0f} ms for {AT_ONCE}"
    report(f"{agent}: {AT_ONCE} runs at once, against one at a time", gain, "x", at_least=10, detail=detail)


async def compare(relay: Connection, agents: list[str]) -> None:
    async with cc2.Harness(store=relay.recv()) as harness:
        harness.install_tools(pay)
        harness.provide(cc2.MODEL, PayingModel())
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pay.cc2")).write_text(PROGRAM)
            await harness.publish(path)
        for agent in agents:
            await measure(harness, agent, relay)


def main() -> None:
    agents = [name for name in INPUTS if name in sys.argv] or list(INPUTS)
    with (
        own_postgres(durable=True) as server,
        transaction_pooler(server.url) if "pgbouncer" in sys.argv else nullcontext(server.url) as url,
    ):
        ours, theirs = multiprocessing.Pipe()
        relay = multiprocessing.Process(target=relay_until_closed, args=(url, theirs), daemon=True)
        relay.start()
        asyncio.run(compare(ours, agents))
        ours.send(None)
        relay.join()


if __name__ == "__main__":
    main()
