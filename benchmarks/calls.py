"""Durably certified calls, beside a bare loop that makes the same number of commits to the same database.

A call is two commits: its verdict and its outcome. Each process makes one call or commit at a time.
Name any of memory, sqlite and postgresql to run only those parts.
"""

import asyncio
import gc
import multiprocessing
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import closing
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

from sqlalchemy import text

from benchmarks.measure import report
from cc2 import AgentEvent, AgentRequest, AgentResult, Harness, HarnessRunContext
from cc2.runtime.running.calls import ToolCall
from tests.stores import own_postgres

SECONDS = 1.0
ROUNDS = 3
CALLS_PER_RUN = 50
RUNS = 10_000
WARM_UP_RUNS = 2_500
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


async def refund(order: str, amount: int) -> str:
    return f"refunded {amount} on {order}"


class Caller:
    """An engine that does nothing but make as many calls as its input says."""

    name = "caller"

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        tool: Any = run_context.tools["refund"].tool
        for number in range(request.input):
            arguments = {"order": "A1", "amount": 5}
            call = ToolCall(
                id=str(number), tool="refund", arguments=arguments, validate=tool.validate, execute=tool.call
            )
            if not (result := await run_context.calls.call(call)).ok:
                raise RuntimeError(result.message)
        return AgentResult()

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncIterator[AgentEvent]:
        raise NotImplementedError


def harness_on(store: str | None) -> Harness:
    harness = Harness(store=store)
    harness.register_agent(Caller())
    harness.install_tools(refund)
    return harness


def connect(store: str) -> Any:
    if store.startswith("postgresql"):
        import psycopg

        return psycopg.connect(store)
    connection = sqlite3.connect(store, timeout=60, isolation_level="IMMEDIATE")
    connection.execute("PRAGMA synchronous = FULL")
    return connection


async def race(store: str, together: Barrier) -> list[tuple[float, float]]:
    """This process's rates in each round: calls a second, and pairs of bare commits a second."""
    insert = f"INSERT INTO bare VALUES ({'%s' if store.startswith('postgresql') else '?'})"
    rates = []
    async with harness_on(store) as harness:
        await harness.agents.invoke("support", CALLS_PER_RUN)
        with closing(connect(store)) as connection:
            for _ in range(ROUNDS):
                together.wait()
                calls, started = 0, time.perf_counter()
                while (elapsed := time.perf_counter() - started) < SECONDS:
                    await harness.agents.invoke("support", CALLS_PER_RUN)
                    calls += CALLS_PER_RUN
                together.wait()
                commits, started = 0, time.perf_counter()
                while (bare_elapsed := time.perf_counter() - started) < SECONDS:
                    connection.execute(insert, ("refund",))
                    connection.commit()
                    commits += 1
                rates.append((calls / elapsed, commits / 2 / bare_elapsed))
    return rates


def racer(store: str, together: Barrier, results: Any) -> None:
    try:
        results.put(asyncio.run(race(store, together)))
    except BaseException:
        together.abort()
        results.put([])
        raise


def throughput(name: str, store: str, workers: int) -> None:
    processes = multiprocessing.get_context("spawn")
    together, results = processes.Barrier(workers), processes.Queue()
    racers = [processes.Process(target=racer, args=(store, together, results)) for _ in range(workers)]
    for each in racers:
        each.start()
    rounds = list(zip(*(results.get() for _ in racers), strict=True))
    for each in racers:
        each.join()
    calls, bare = (statistics.median(sum(rates[side] for rates in each) for each in rounds) for side in (0, 1))
    if workers == 1:
        report(
            f"{name}: one durably certified call", 1e3 / calls, "ms", detail=f"two bare commits: {1e3 / bare:.2f} ms"
        )
    detail = f"{calls:,.0f} calls/s, bare {bare:,.0f}"
    report(f"{name}: calls a second with {workers}, against bare", calls / bare, "x", at_least=0.5, detail=detail)


async def publish(harness: Harness, folder: Path) -> None:
    (path := folder / "support.cc2").write_text(PROGRAM)
    await harness.publish(path)


async def prepare(store: str, folder: Path) -> None:
    async with harness_on(store) as harness:
        await publish(harness, folder)
    with closing(connect(store)) as connection:
        connection.execute("CREATE TABLE bare (what TEXT)")
        connection.commit()


async def in_memory(folder: Path) -> None:
    async with harness_on(None) as harness:
        await publish(harness, folder)

        async def microseconds(runs: int, calls: int) -> float:
            started = time.process_time()
            for _ in range(runs):
                await harness.agents.invoke("support", calls)
            return (time.process_time() - started) / runs * 1e6

        async def sizes_after(runs: int) -> tuple[int, int]:
            await microseconds(runs, 1)
            gc.collect()
            with harness.store.read() as tx:
                return sys.getallocatedblocks(), tx.value(text("PRAGMA page_count"))

        report("memory: starting and finishing a run", min([await microseconds(500, 0) for _ in range(5)]), "µs")
        report("memory: one certified call", await microseconds(10, CALLS_PER_RUN) / CALLS_PER_RUN, "µs")
        warm, after = await sizes_after(WARM_UP_RUNS), await sizes_after(RUNS)
        for what, first, last in zip(("heap blocks", "store pages"), warm, after, strict=True):
            name = f"memory: {what} after {RUNS:,} more runs"
            report(name, last / first, "x", at_most=1.1, detail=f"{first:,}, then {last:,}")


def durable(name: str, store: str, folder: Path) -> None:
    asyncio.run(prepare(store, folder))
    for workers in (1, 2, 4):
        throughput(name, store, workers)


def main() -> None:
    parts = sys.argv[1:] or ["memory", "sqlite", "postgresql"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "memory" in parts:
            asyncio.run(in_memory(folder))
        if "sqlite" in parts:
            durable("SQLite", str(folder / "store.db"), folder)
        if "postgresql" in parts:
            with own_postgres(durable=True) as server:
                durable("PostgreSQL", server.url, folder)


if __name__ == "__main__":
    main()
