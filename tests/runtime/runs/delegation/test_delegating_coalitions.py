"""A delegating capability as a coalition's step."""

import pytest

from cc2 import RunFailed
from cc2.errors import Refused
from cc2.runtime.operations import answers
from tests.support.office import ask, call, effects, script

TRAIN = """
fact [:built, :green, :shipped, :logged]
agent :lead do
  capability :ask_builder, delegates_to: :builder, sets: :built, cost: 3
  capability :ask_tester, delegates_to: :tester, requires: built(), may_set: :green, fair: true
  capability :ship, requires: green(), sets: :shipped, cost: 1
end
agent :builder, runtime: "chat" do
  capability :build, sets: :built, cost: 3
  capability :lookup, sets: :logged
  capability :refund
  govern do
    escalate when: true, on: :refund
  end
end
agent :tester do
  capability :run_tests, may_set: :green
  behavior :go do
    sequence do
      run_tests()
    end
  end
end
environment :ci do
  capability :evict, requires: not green(), clears: :built, times: 1
end
coalition :train, agents: [:lead], against: [] do
  ensure shipped()
  floor entrench(implies(shipped(), green()))
end
"""
TIGHT = TRAIN.replace("may_set: :green, fair: true", "sets: :green").replace(", may_set: :green", ", sets: :green")
TIGHT = (
    TIGHT.replace("  ensure shipped()", "  ensure shipped()\n  budget cost: 4")
    .replace(":run_tests", ":lookup")
    .replace("run_tests()", "lookup()")
)


async def test_the_callees_changes_are_the_steps(store, opened):
    harness = await opened(TRAIN, store)
    paused = await harness.agents.invoke(
        "train", {"message": script(call("build"), call("lookup"), call("refund", amount=1))}
    )
    await harness.runs.approve(paused.pending[0])
    result = await harness.runs.resume(paused.run_id)
    assert result.output["ending"] == "won"
    assert effects() == ["built", "looked up A1", "refunded 1", "tested", "tested", "shipped"]


async def test_a_steps_cost_pays_for_its_callee_and_limits_it(opened):
    harness = await opened(TIGHT)
    result = await harness.agents.invoke("train", {"message": script(call("build"), call("build"))})
    assert result.output["ending"] == "won"
    assert effects() == ["built", "looked up A1", "shipped"]
    assert "is denied" in result.output["results"]["ask_builder"]


async def test_a_callee_cannot_spend_what_later_steps_need(opened):
    harness = await opened(TIGHT.replace("budget cost: 4", "budget cost: 6"))
    result = await harness.agents.invoke("train", {"message": script(call("build"), call("build"))})
    assert "0 is left of the cost that ask_builder declares" in result.output["results"]["ask_builder"]


async def test_a_callee_that_does_not_do_its_part_is_a_failed_step(opened):
    harness = await opened(TRAIN)
    paused = await harness.agents.invoke("train", {"message": script()})
    assert "builder has ended, and built is not true" in paused.pending[0].sentence
    await harness.runs.deny(paused.pending[0])
    with pytest.raises(RunFailed):
        await harness.runs.resume(paused.run_id)
    assert effects() == []


async def test_a_move_made_while_a_callee_waits_comes_before_its_call(opened):
    text = TRAIN.replace("against: []", "against: [:ci]").replace(
        "capability :refund", "capability :refund, requires: built()"
    )
    harness = await opened(text)
    paused = await harness.agents.invoke("train", {"message": script(call("build"), call("refund", amount=1))})
    await harness.runs.observe(paused.run_id, "ci", "evict")
    with harness.store.read() as tx:
        assert answers.preview_approve(tx, harness.registry, paused.pending[0]).outcome == "unknown"
    await harness.runs.approve(paused.pending[0])
    [failed] = (await harness.runs.resume(paused.run_id)).pending
    assert failed.kind == "failed_step"
    assert effects() == ["built"]


async def test_a_callees_probe_reveals_for_its_step(opened):
    harness = await opened("""
    fact :fault, initially: :unknown, known_to: [:world]
    fact :done
    environment :world
    agent :lead do
      capability :canary, delegates_to: :prober, reveals: :fault
      capability :ship, requires: not fault(), sets: :done
      capability :refund, requires: fault(), sets: :done
    end
    agent :prober do
      capability :probe, reveals: :fault
      behavior :go do
        sequence do
          probe()
        end
      end
    end
    coalition :careful, agents: [:lead] do
      ensure done()
    end""")
    assert (await harness.agents.invoke("careful")).output["ending"] == "won"
    assert effects() == ["probed", "shipped"]


CHOSEN = TRAIN.replace("against: [] do", 'against: [], runtime: "chat" do')


async def test_a_lead_model_chooses_whom_to_ask(store, opened):
    harness = await opened(CHOSEN, store)
    building, testing = ask("ask_builder", call("build"), call("refund", amount=1)), call("ask_tester")
    paused = await harness.agents.invoke("train", script(call("ship"), building, testing, testing, call("ship")))
    await harness.runs.approve(paused.pending[0])
    assert (await harness.runs.resume(paused.run_id)).facts["shipped"]
    assert effects() == ["built", "refunded 1", "tested", "tested", "shipped"]


SPARE = """
agent :spare do
  capability :ask_mason, delegates_to: :builder, sets: :built
  govern do
    hard false, on: :lookup
  end
end
"""


async def waiting_before_a_join(opened, spare):
    lead = "capability :login\n govern do\n escalate when: true, on: :login\n end\n capability :ship,"
    harness = await opened(CHOSEN.replace("capability :ship,", lead) + spare)
    turns = call("login", password="x"), ask("ask_mason", call("lookup"), call("build"))
    return harness, await harness.agents.invoke("train", script(*turns))


async def test_a_joiner_delegates_under_its_own_rules(opened):
    harness, paused = await waiting_before_a_join(opened, SPARE)
    await harness.runs.join(paused.run_id, "spare")
    await harness.runs.deny(paused.pending[0])
    assert (await harness.runs.resume(paused.run_id)).facts["built"]
    assert effects() == ["built"]


async def test_a_joiner_must_declare_what_its_callee_does(opened):
    harness, paused = await waiting_before_a_join(opened, SPARE.replace(", sets: :built", ""))
    with pytest.raises(Refused, match="ask_mason does not declare that builder's build can set built"):
        await harness.runs.join(paused.run_id, "spare")


async def test_a_callee_cannot_use_up_the_calls_that_the_goal_needs(opened):
    tight = TIGHT.replace("budget cost: 4", "budget calls: 5").replace("[] do", '[], runtime: "chat" do')
    harness = await opened(tight.replace(":ask_tester, delegates_to: :tester,", ":run_tests,"))
    building = ask("ask_builder", call("build"), call("lookup"), call("lookup", order="B2"))
    result = await harness.agents.invoke("train", script(building))
    assert effects() == ["built", "looked up A1"]
    assert "could no longer force its goal by ask_builder" in result.text
    assert "still win: run_tests" in result.pending[0].sentence


async def test_a_move_that_disables_a_step_stops_its_callee_and_the_game_goes_on(opened):
    harness = await opened("""
    fact [:built, :frozen]
    agent :lead do
      capability :ask_builder, delegates_to: :builder, requires: not frozen(), sets: :built
      capability :lookup, clears: :frozen
    end
    agent :builder, runtime: "chat" do
      capability :build, sets: :built
      capability :refund
      govern do escalate when: true, on: :refund end
    end
    environment :office do capability :freeze, sets: :frozen, times: 1 end
    coalition :train, agents: [:lead], against: [:office], runtime: "chat" do ensure built() end""")
    first, second = ask("ask_builder", call("refund", amount=1), call("build")), ask("ask_builder", call("build"))
    paused = await harness.agents.invoke("train", script(first, call("lookup"), second))
    await harness.runs.observe(paused.run_id, "office", "freeze")
    await harness.runs.approve(paused.pending[0])
    result = await harness.runs.resume(paused.run_id)
    assert effects() == ["looked up A1", "built"] and result.facts["built"]
