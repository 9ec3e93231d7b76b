"""Work is counted in Python calls, which unlike time does not depend on the machine."""

import cProfile

from cc2 import MODEL, Harness
from tests.runtime.composition.kit import Journal, Probe, spec


async def calls_to_replace_and_invoke(agents, earlier_revisions):
    async with Harness() as harness:
        harness.register_agent(Probe())
        harness.provide(MODEL, "m")
        Journal().register(harness, "ledger", requires=["model"], tools=["lookup"])

        async def replace(revision):
            harness.agents.replace(spec("agent0", revision, plugins={"ledger": {"shard": revision}}))
            await harness.reconcile()

        for number in range(agents):
            harness.agents.install(spec(f"agent{number}", "first", plugins=["ledger"]))
        for revision in range(earlier_revisions):
            await replace(str(revision))
            await harness.agents.invoke("agent0", {})
        counts = []
        for work in (replace("last"), harness.agents.invoke("agent0", {})):
            with cProfile.Profile() as profile:
                await work
            counts.append(sum(entry.callcount for entry in profile.getstats()))
        return counts


async def test_replacing_or_invoking_one_agent_costs_the_same_among_many_agents_and_revisions():
    few, many = await calls_to_replace_and_invoke(2, 3), await calls_to_replace_and_invoke(300, 60)
    assert all(among_many < 1.05 * among_few for among_few, among_many in zip(few, many, strict=True))
