"""Replacing and invoking one agent among many, and memory over many publishes. Times are CPU times."""

import asyncio
import gc
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path

from cc2 import MODEL, AgentResult, Harness, plugin
from cc2.agent_spec import AgentSpec

from .measure import report

AGENTS = 1_000
REPLACING = Path(__file__).with_name("replacing.py")


class Echo:
    name = "echo"

    async def invoke(self, request, run_context):
        return AgentResult(output=request.input)


@plugin(provides=["database"], requires=[MODEL])
async def ledger(context):
    def lookup(order: str) -> str:
        return order

    context.provide("database", bytearray(10_000))
    context.tools.register(lookup)


def spec(number: int, revision: int) -> AgentSpec:
    plugins = {"ledger": {"shard": revision}}
    return AgentSpec(
        name=f"agent{number}", revision=str(revision), runtime_ref="echo", requires=[MODEL], plugins=plugins
    )


class Fleet:
    """Agents that each own a plugin, which every replacement rebuilds."""

    def __init__(self, agents: int, store: Path | None = None) -> None:
        self.harness = Harness(store=store)
        self.harness.register_agent(Echo())
        self.harness.register_plugin_type("ledger", ledger)
        self.harness.provide(MODEL, object())
        self._revisions = count(1)
        for number in range(agents):
            self.harness.agents.install(spec(number, 0))

    async def replace(self) -> None:
        self.harness.agents.replace(spec(0, next(self._revisions)))
        assert (await self.harness.reconcile()).mounted == ("agent:agent0:ledger",)

    async def invoke(self) -> None:
        await self.harness.agents.invoke("agent0", {})


async def in_turns(*works: Callable[[], Awaitable[None]], calls: int) -> list[float]:
    timings: list[list[float]] = [[] for _ in works]
    for _ in range(9):
        for work, seconds in zip(works, timings, strict=True):
            started = time.process_time()
            for _ in range(calls):
                await work()
            seconds.append((time.process_time() - started) / calls)
    return [statistics.median(seconds) for seconds in timings]


def against_chassis(kind: str, plugins: str) -> None:
    name = f"replace 1 of {AGENTS:,} {kind}, against Chassis"
    uv = os.environ.get("UV") or shutil.which("uv") or shutil.which("uv", path=".tools/bin")
    peer = [
        uv,
        "run",
        "--quiet",
        "--no-project",
        "--no-python-downloads",
        "--python",
        "3.12",
        "--with",
        "chassis-harness[langgraph]==0.9.1",
        "python",
    ]
    ours = float(subprocess.check_output([sys.executable, "-P", REPLACING, "cc2", str(AGENTS), "101", plugins]))
    theirs = uv and subprocess.run(
        [*peer, "-P", REPLACING, "chassis", str(AGENTS), "3", plugins], capture_output=True, text=True
    )
    if not theirs or theirs.returncode:
        cause = theirs.stderr.strip().splitlines()[-1] if theirs else "uv is not on PATH"
        print(f"{name}: not measured, as Chassis did not run ({cause}); cc2 takes {ours * 1e3:.2f} ms")
        return
    seconds = float(theirs.stdout)
    report(name, seconds / ours, "x", at_least=50, detail=f"{ours * 1e3:.2f} ms against {seconds * 1e3:.0f} ms")


async def against_one_agent() -> None:
    one, many = Fleet(1), Fleet(AGENTS)
    async with one.harness, many.harness:
        for name, works, calls in (
            ("replace", (one.replace, many.replace), 20),
            ("invoke", (one.invoke, many.invoke), 200),
        ):
            alone, among = await in_turns(*works, calls=calls)
            detail = f"{among * 1e3:.2f} ms against {alone * 1e3:.2f} ms"
            report(
                f"{name} one agent of {AGENTS:,}, against the only one", among / alone, "x", at_most=1.25, detail=detail
            )


def resident_megabytes() -> float:
    gc.collect()
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1024


async def memory(where: str, store: Path | None) -> None:
    fleet = Fleet(10, store)
    sizes = []
    async with fleet.harness:
        for publishes in (500, 1_000):
            for _ in range(publishes):
                await fleet.replace()
                await fleet.invoke()
            sizes.append(resident_megabytes())
    detail = f"{sizes[1]:.1f} MB against {sizes[0]:.1f} MB"
    report(f"memory after 1,000 more publishes, {where}", sizes[1] / sizes[0], "x", at_most=1.1, detail=detail)


async def main() -> None:
    # Memory comes first, before a large fleet leaves freed pages that would hide any growth.
    await memory("in memory", None)
    with tempfile.TemporaryDirectory() as folder:
        await memory("on SQLite", Path(folder, "store.db"))
    await against_one_agent()


if __name__ == "__main__":
    asyncio.run(main())
    against_chassis("bare agents", "0")
    against_chassis("agents with a plugin", "1")
