"""A CC1 agent, run by a real harness."""

import json

from cc2 import Harness, plugin

SURVEYOR = {
    "agent": "Surveyor",
    "version": "1.0.0",
    "capabilities": {"&space.map": {"provider": "local"}},
    "pipelines": {"survey": {"steps": [{"capability": "&space.map", "operation": "measure"}]}},
    "governance": {"escalate_when": {"confidence_below": 0.7}},
}


async def test_a_run_whose_last_step_is_unsure_waits_for_a_person(tmp_path):
    reports = [0.3, 0.9]

    @plugin(name="maps")
    async def maps(context):
        context.tools.register(lambda: {"confidence": reports.pop()}, name="&space.map.measure")

    (source := tmp_path / "ampersand.json").write_text(json.dumps(SURVEYOR))
    async with Harness() as harness:
        harness.install(maps)
        await harness.publish(source)
        sure, unsure = [await harness.agents.invoke("Surveyor", {}, event="survey") for _ in range(2)]
        assert (sure.pending, [step.kind for step in unsure.pending]) == ((), ["low_confidence"])
        await harness.runs.approve(unsure.run_id)
        assert (await harness.runs.resume(unsure.run_id)).output["result"] == {"confidence": 0.3}
