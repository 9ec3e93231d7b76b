"""Durably certified calls, beside a bare loop that makes the same number of commits to the same database.

A call is two commits: its verdict and its outcome. Each process makes one call or commit at a time.
A run of 50 calls makes two more, as it starts and ends. Sealing the chain is timed, and its commits are not counted.
The bare loop inserts one short row and commits, through the same driver with its default transactions.
Name any of memory, sqlite and postgresql to run only those parts.
"""

import asyncio
import gc
import math
import multiprocessing
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import text

from benchmarks.measure import report
from cc2 import AgentEvent, AgentRequest, AgentResult, Harness, HarnessRunContext
from cc2.runtime.calls.requests import CallRequest, CallResult
from cc2.runtime.store.audit import chain
from tests.support.stores import own_postgres

SECONDS = 4.0
ROUNDS = 5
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


class Lap(NamedTuple):
    calls: int
    commits: int
    seconds: float
    cpu_seconds: float


async def refund(order: str, amount: int) -> str:
    return f"refunded {amount} on {order}"


class Caller:
    """An engine that does nothing but make as many calls as its input says, or as it has time for."""

    name = "caller"

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        tool: Any = run_context.view.tools["refund"].tool
        number, until = 0, request.metadata.get("until", math.inf)
        while number < request.input and time.perf_counter() < until:
            arguments = {"order": "A1", "amount": 5}
            call = CallRequest(id=str(number), tool="refund", arguments=arguments, validate=tool.validate)
            result = await run_context.calls.call(call, tool.call)
            if not (isinstance(result, CallResult) and result.ok):
                raise RuntimeError(result)
            number += 1
        return AgentResult(output=number)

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


async def race(store: str, together: Barrier) -> list[tuple[Lap, Lap]]:
    """What this process made in each round: calls, and pairs of bare commits."""
    insert = f"INSERT INTO bare VALUES ({'%s' if store.startswith('postgresql') else '?'})"
    laps = []
    async with harness_on(store) as harness:
        await harness.agents.invoke("support", CALLS_PER_RUN)
        with closing(connect(store)) as connection:
            for _ in range(ROUNDS):
                together.wait()
                calls, runs, started, cpu = 0, 0, time.perf_counter(), time.process_time()
                while time.perf_counter() - started < SECONDS:
                    run = await harness.agents.invoke("support", CALLS_PER_RUN, metadata={"until": started + SECONDS})
                    calls, runs = calls + run.output, runs + 1
                chain.seal(harness.store)
                certified = Lap(calls, 2 * (calls + runs), time.perf_counter() - started, time.process_time() - cpu)
                together.wait()
                commits, started, cpu = 0, time.perf_counter(), time.process_time()
                while time.perf_counter() - started < SECONDS:
                    connection.execute(insert, ("refund",))
                    connection.commit()
                    commits += 1
                bare = Lap(commits // 2, commits, time.perf_counter() - started, time.process_time() - cpu)
                laps.append((certified, bare))
    return laps


def rate(laps: Sequence[Lap], of: str = "calls") -> float:
    """Over the longest lap: summing each process's own rate would count the time after the others stop twice."""
    return float(sum(getattr(lap, of) for lap in laps) / max(lap.seconds for lap in laps))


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
    sides = [tuple(zip(*each, strict=True)) for each in rounds]
    calls, bare = (statistics.median(rate(each[side]) for each in sides) for side in (0, 1))
    if workers == 1:
        report(
            f"{name}: one durably certified call", 1e3 / calls, "ms", detail=f"two bare commits: {1e3 / bare:.2f} ms"
        )
        cpu, bare_cpu = (min(laps[side].cpu_seconds / laps[side].calls for (laps,) in rounds) for side in (0, 1))
        report(f"{name}: one call's CPU time in the worker", cpu * 1e3, "ms", detail=f"bare: {bare_cpu * 1e3:.2f} ms")
    shares = sorted(rate(ours, "commits") / rate(theirs, "commits") for ours, theirs in sides)
    detail = f"{calls:,.0f} calls/s, bare {bare:,.0f}; rounds from {shares[0]:.2f} to {shares[-1]:.2f}"
    share = statistics.median(shares)
    report(f"{name}: calls a second with {workers}, against bare", share, "x", at_least=0.5, detail=detail)


async def publish(harness: Harness, folder: Path) -> None:
    (path := folder / "support.cc2").write_text(PROGRAM)
    await harness.publish(path)


async def prepare(store: str, folder: Path) -> None:
    async with harness_on(store) as harness:
        await publish(harness, folder)
    with closing(connect(store)) as connection:
        for setting in ("fsync", "synchronous_commit") if store.startswith("postgresql") else ():
            if connection.execute(f"SHOW {setting}").fetchone() != ("on",):
                raise RuntimeError(f"{setting} is not on, so these commits would not be durable")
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
