"""Pauses that are not tool calls, the end of a run, events, and the opposition's moves."""

import pytest

from cc2 import RunFailed
from cc2.errors import BadInput
from tests.support.desk import PROGRAM, call, certified, statuses, turns

pytest.importorskip("langgraph")

OWING = """
fact [:told, :filed]
agent :polite, runtime: "script" do
  view tools: [:count, :ship]
  capability :count, sets: [:told]
  govern do
    shield eventually(told())
  end
end
agent :clerk, runtime: "script" do
  capability :count, sets: [:filed]
  govern do
    floor entrench(eventually(filed()))
  end
end
agent :triage do
  capability :count
  behavior :sort, triggers_on: [:ticket] do
    sequence do
      emit_event :seen, size: input.size
      deliberate when: input.size > 10
      count()
    end
  end
  behavior :idle, triggers_on: [:tick] do
    sequence do
      emit_event :idle
    end
  end
end
"""
TEAM = """
fact [:built, :live, :fire]
agent :dev, revision: "4" do
  capability :count, sets: [:built]
end
agent :ops, revision: "7" do
  capability :upgrade, requires: built(), sets: [:live]
  govern do
    escalate when: true, on: [:upgrade]
  end
end
environment :ci do
  capability :evict, requires: built(), clears: [:built], times: 1
  capability :burn, requires: live(), sets: [:fire]
end
coalition :release, agents: [:dev, :ops], against: [:ci] do
  ensure live()
  owns :dev, &count/1
  owns :ops, &upgrade/1
end
"""


@pytest.fixture
async def owing(desk, quick):
    await desk.publish(quick, PROGRAM + OWING)
    return quick


async def test_an_unmet_shield_waits_for_a_person_at_the_end(desk, owing):
    assert not (await owing.agents.invoke("polite", turns(call("count")))).interrupted
    accepted, refused = [await owing.agents.invoke("polite", turns(call("ship"))) for _ in range(2)]
    assert accepted.pending[0].kind == "unmet_shield"
    await owing.runs.approve(accepted.run_id)
    await owing.runs.deny(refused.run_id, reviewer="ana")
    assert (await owing.runs.resume(accepted.run_id)).output[0]["status"] == "returned"
    with pytest.raises(RunFailed, match="ana denied"):
        await owing.runs.resume(refused.run_id)
    assert desk.effects == [["count"], ["ship"], ["ship"]]


async def test_an_unmet_floor_fails_the_run(owing):
    assert statuses(await owing.agents.invoke("clerk", turns(call("count")))) == ["returned"]
    with pytest.raises(RunFailed, match=r"eventually\(filed\(\)\)"):
        await owing.agents.invoke("clerk", turns())
    assert [each.agent for each in certified(owing, kind="question", outcome="deny")] == ["clerk"]


async def test_a_behavior_deliberates_and_its_events_outlast_the_pause(desk, owing):
    paused = await owing.agents.invoke("triage", {"size": 11}, event="ticket")
    assert paused.pending[0].kind == "deliberate" and desk.effects == []
    await owing.runs.approve(paused.run_id)
    done = await owing.runs.resume(paused.run_id)
    assert [(event.name, event.fields) for event in done.events] == [("seen", {"size": 11})]
    assert desk.effects == [["count"]]


@pytest.mark.parametrize(
    ("event", "advice"), [(None, "needs an event: tick, ticket"), ("tiket", "did you mean ticket")]
)
async def test_the_event_must_pick_one_behavior(owing, event, advice):
    with pytest.raises(BadInput, match=advice):
        await owing.agents.invoke("triage", {}, event=event)
    assert await owing.runs.list() == []


async def test_a_coalition_pins_its_members_and_takes_moves_between_steps(desk, harness):
    await desk.publish(harness, PROGRAM + TEAM)
    paused = await harness.agents.invoke("release")
    [run] = await harness.runs.list(state="live", agent="ops")
    assert run.members == {"dev": "4", "ops": "7"}
    await harness.runs.observe(run.id, "ci", "evict")
    while paused.interrupted:
        for step in paused.pending:
            await harness.runs.approve(step)
        paused = await harness.runs.resume(run.id)
    assert desk.effects == [["count"], ["count"], ["upgrade"]] and paused.facts["live"] is True


async def test_a_move_that_the_program_does_not_allow_escalates(desk, quick):
    await desk.publish(quick, PROGRAM + TEAM)
    paused = await quick.agents.invoke("release")
    await quick.runs.observe(paused.run_id, "ci", "burn")
    await quick.runs.approve(paused.run_id)
    [question] = (await quick.runs.resume(paused.run_id)).pending
    assert question.kind == "illegal_move" and "ci cannot burn" in question.sentence
    await quick.runs.deny(question)
    with pytest.raises(RunFailed, match="after ci did burn"):
        await quick.runs.resume(paused.run_id)
    assert desk.effects == [["count"]]
