"""The CPU time of a guard's call against a behavior's, and a guard's memory over 100,000 calls.

Name sqlite, postgresql or memory to run only that part.
"""

import asyncio
import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks.measure import report
from cc2 import Harness
from cc2.runtime.calls import ToolReturn
from cc2.runtime.runs import Guards
from tests.support.stores import own_postgres

CALLS, ROUNDS, WARM_UP_ROUNDS = 100, 9, 2
MANY_CALLS, MANY_THREADS = 100_000, 2_000
STEPS = "\n".join(f'refund(order: "A{number}", amount: 5)' for number in range(CALLS))
PROGRAM = f"""
agent :support do
  capability :refund, args: [order: :string, amount: :number], cost: 1
  govern do
    hard args.amount > 0 and total(:refund, :amount) <= 1_000_000, on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
    budget cost: 1_000_000
  end
  behavior :refund_all do
    sequence do
      {STEPS}
    end
  end
end
agent :counter do
  capability :refund, args: [order: :string, amount: :number]
  govern do
    hard calls(:refund, where: it.args.order == args.order) <= 1, on: [:refund]
  end
end
"""


def refund(order: str, amount: int) -> str:
    return f"refunded {amount} on {order}"


async def arefund(order: str, amount: int) -> str:
    return f"refunded {amount} on {order}"


arefund.__name__ = "refund"


async def cpu_of(work: Callable[[str], Awaitable[object]], thread: str) -> float:
    started = time.process_time()
    await work(thread)
    return (time.process_time() - started) / CALLS


async def compare(name: str, store: str, program: Path, *, blocking: bool) -> None:
    """Both sides call the same function, on the same harness and a new thread."""

    async def through_guard(thread: str) -> None:
        if blocking:
            with harness.guard("support", thread_id=thread) as guard:
                guarded = guard.wrap(refund)
                for number in range(CALLS):
                    guarded(f"A{number}", 5)
        else:
            async with harness.guard("support", thread_id=thread) as async_guard:
                async_guarded = async_guard.wrap(arefund)
                for number in range(CALLS):
                    await async_guarded(f"A{number}", 5)

    async def through_behavior(thread: str) -> None:
        await harness.agents.invoke("support", {}, thread_id=thread)

    async with Harness(store=store) as harness:
        harness.install_tools(refund if blocking else arefund)
        await harness.publish(program)
        threads = [f"{blocking} {number}" for number in range(WARM_UP_ROUNDS + ROUNDS)]
        rounds = [(await cpu_of(through_guard, f"g {each}"), await cpu_of(through_behavior, each)) for each in threads]
    guard, behavior = (statistics.median(column) * 1e3 for column in zip(*rounds[WARM_UP_ROUNDS:], strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in rounds[WARM_UP_ROUNDS:])
    title = f"{name}, {'sync' if blocking else 'async'}: a guard's call, against a behavior's"
    report(title, ratio, "x", at_most=1, detail=f"CPU {guard:.2f} ms against {behavior:.2f}")


def memory(folder: Path, calls: int) -> None:
    """Half of the calls are on one thread, and the rest on many. The rule looks up each call's own order."""
    harness = Harness(store=folder / "memory.db")
    harness.run_sync(harness.publish(folder / "support.cc2"))
    guards, objects = Guards(harness.registry), []
    for number in range(calls):
        guard = guards.live("counter", thread_id="long" if number % 2 else f"short {number % MANY_THREADS}")
        guard.complete(guard.authorize("refund", {"order": f"A{number}", "amount": 5}), ToolReturn("refunded"))
        if number + 1 in (calls // 5, calls):
            gc.collect()
            objects.append(sys.getallocatedblocks())
    harness.run_sync(harness.stop())
    detail = f"{objects[1]:,} blocks against {objects[0]:,}"
    report(f"memory after {calls:,} calls, against a fifth", objects[1] / objects[0], "x", at_most=1.1, detail=detail)


def main() -> None:
    parts = sys.argv[1:] or ["sqlite", "postgresql", "memory"]
    with tempfile.TemporaryDirectory() as name:
        (program := Path(name, "support.cc2")).write_text(PROGRAM)
        for blocking in (True, False):
            if "sqlite" in parts:
                asyncio.run(compare("SQLite", str(Path(name, f"{blocking}.db")), program, blocking=blocking))
            if "postgresql" in parts:
                with own_postgres(durable=True) as server:
                    asyncio.run(compare("PostgreSQL", server.url, program, blocking=blocking))
        if "memory" in parts:
            memory(Path(name), MANY_CALLS)


if __name__ == "__main__":
    main()
