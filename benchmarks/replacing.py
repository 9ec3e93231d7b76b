"""Prints the seconds to replace one agent of N, for cc2 or for Chassis, using only names that both have.

usage: replacing.py PACKAGE N ROUNDS PLUGINS    (PLUGINS is 1 when each agent owns one, or 0)

It runs in Chassis's own environment too, so it imports nothing of ours.
"""

import asyncio
import importlib
import statistics
import sys
import time


class Idle:
    name = "idle"

    async def invoke(self, request, run_context):
        raise NotImplementedError

    def stream(self, request, run_context):
        raise NotImplementedError


async def seconds_to_replace(package: str, agents: int, rounds: int, plugins: int) -> float:
    root = importlib.import_module(package)
    agent_spec = importlib.import_module(f"{package}.agent_spec").AgentSpec

    @root.plugin(name="ledger", version="1.0.0")
    async def ledger(context):
        pass

    harness = root.Harness()
    harness.register_agent(Idle())
    harness.register_plugin_type("ledger", ledger)

    def spec(number: int, revision: int):
        owned = {"ledger": {"shard": revision}} if plugins else {}
        return agent_spec(name=f"agent{number}", revision=str(revision), runtime_ref="idle", plugins=owned)

    for number in range(agents):
        harness.agents.install(spec(number, 0))
    await harness.reconcile()
    timings = []
    for revision in range(1, rounds + 1):
        started = time.process_time()
        harness.agents.replace(spec(0, revision))
        await harness.reconcile()
        timings.append(time.process_time() - started)
    assert harness.current_generation.scopes.get("/agents/agent0").metadata["chassis.agent_revision"] == str(rounds)
    return statistics.median(timings)


if __name__ == "__main__":
    print(asyncio.run(seconds_to_replace(sys.argv[1], *map(int, sys.argv[2:]))))
