"""Prints the seconds to replace one agent of N, for cc2 or for Chassis, using only names that both have.

usage: replacing.py PACKAGE N ROUNDS      (it runs in Chassis's own environment too, so it imports nothing of ours)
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


async def seconds_to_replace(package: str, agents: int, rounds: int) -> float:
    harness = importlib.import_module(package).Harness()
    agent_spec = importlib.import_module(f"{package}.agent_spec").AgentSpec
    harness.register_agent(Idle())

    def spec(number: int, revision: int):
        return agent_spec(
            name=f"agent{number}",
            revision=str(revision),
            runtime_ref="idle",
            capabilities=["model"],
            tools=[f"t{revision}"],
        )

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
    print(asyncio.run(seconds_to_replace(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))))
