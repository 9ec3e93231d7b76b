"""Approvals, questions, cancels, revocations and crashes inside a delegation."""

import asyncio
import sys

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from cc2 import RunCancelled, RuntimeUnavailable
from cc2.langgraph import HarnessMiddleware, LangGraphAgent
from cc2.runtime.operations import answers, revoking
from cc2.runtime.runs import inbox
from tests.support.desk import eventually, reaches
from tests.support.office import ScriptedModel, ask, call, effects, script

PROGRAM = """
agent :lead, runtime: "chat" do
  capability :ask_support, delegates_to: :support, times: 2, requires: calls(:lookup) == 0
  govern do
    escalate when: args.amount > 100, on: :refund
    hard args.amount < 1000, on: :refund
  end
end
agent :support, runtime: "chat" do
  capability :ask_billing, delegates_to: :billing
  capability :ask_user, delegates_to: :fitter
  capability :ask_clerk, delegates_to: :clerk
end
agent :billing, runtime: "chat" do
  capability :refund, args: [amount: :number]
  capability :lookup
  capability :slow
  govern do
    escalate when: args.amount > 500, on: :refund
  end
end
agent :fitter, runtime: "questioner"
agent :clerk do
  capability :lookup
  capability :ask_user, delegates_to: :fitter
  behavior :go do
    sequence do
      lookup()
      deliberate when: input.careful
      ask_user()
    end
  end
end
"""


def deep(*turns):
    return script(ask("ask_support", ask("ask_billing", *turns)))


def refund(amount):
    return call("refund", amount=amount)


async def test_one_answer_resumes_every_agent_in_another_harness_on_the_runs_own_generation(store_url, opened):
    harness = await opened(PROGRAM, store_url)
    paused = await harness.agents.invoke("lead", deep(call("lookup"), refund(900), refund(1)), thread_id="t")
    [waiting] = paused.pending
    assert (waiting.actor, waiting.tool, len(waiting.details["rules"])) == ("billing", "refund", 2)
    assert [each["call"] for each in paused.resume_values()] == [waiting.id]

    other = await opened(PROGRAM.replace("escalate when: args.amount > 500", "hard false"), store_url)
    with other.store.read() as tx:
        assert inbox.item(tx, other.registry, waiting.id).today.outcome == "deny"
        assert answers.preview_approve(tx, other.registry, waiting, {"amount": 2000}).outcome == "deny"
    assert (await other.runs.resume(paused.run_id)).pending[0].id == waiting.id
    await other.runs.approve(waiting, arguments={"amount": 800})
    result = await other.runs.resume(paused.run_id)
    assert not result.interrupted
    assert effects() == ["looked up A1", "refunded 800", "refunded 1"]


async def test_a_callees_call_needs_the_approvals_of_every_rule_that_stops_it(opened):
    harness = await opened(PROGRAM.replace("args.amount > 100, on: :refund", "true, on: :refund, by: :finance"))
    paused = await harness.agents.invoke("lead", deep(refund(900)))
    await harness.runs.approve(paused.pending[0], reviewer="bo")
    assert (await harness.runs.resume(paused.run_id)).interrupted
    await harness.runs.approve(paused.pending[0], reviewer="ana", groups=["finance"])
    assert (await harness.runs.resume(paused.run_id)).text == "refunded 900"


async def test_prebuilt_agents_delegate_to_each_other_in_a_stream(opened, tmp_path):
    harness = await opened()
    for name in ("front", "back"):
        graph = create_agent(ScriptedModel(), [], middleware=[HarnessMiddleware()], checkpointer=InMemorySaver())
        harness.register_agent(LangGraphAgent.from_graph(graph, name=name, version="1"))
    text = PROGRAM.replace(':support, runtime: "chat"', ':support, runtime: "front"')
    (path := tmp_path / "graphs.cc2").write_text(text.replace(':billing, runtime: "chat"', ':billing, runtime: "back"'))
    await harness.publish(path)
    given = {"messages": [script(ask("ask_billing", refund(1), refund(900)))]}
    events = [event async for event in harness.agents.stream("support", given, thread_id="t")]
    await harness.runs.approve(events[0].run_id)
    assert (await harness.runs.resume(events[0].run_id)).text == "refunded 1 | refunded 900"
    assert effects() == ["refunded 1", "refunded 900"]


async def test_parallel_callees_wait_together_and_are_answered_one_by_one(store, opened):
    harness = await opened(PROGRAM, store)
    both = [ask("ask_billing", refund(1), [refund(200), refund(300)]), ask("ask_billing", refund(400))]
    paused = await harness.agents.invoke("lead", script(ask("ask_support", [*both, ask("ask_billing", refund(2))])))
    waiting = {step.arguments["amount"]: step for step in paused.pending}
    assert (sorted(waiting), len(paused.interrupts)) == ([200, 300, 400], 3)
    await harness.runs.approve(waiting[400])
    await harness.runs.deny(waiting[300], reason="too much")
    assert [step.id for step in (await harness.runs.resume(paused.run_id)).pending] == [waiting[200].id]
    await harness.runs.approve(waiting[200])
    assert "too much" in (await harness.runs.resume(paused.run_id)).text
    assert sorted(effects()) == [f"refunded {amount}" for amount in (1, 2, 200, 400)]


async def test_a_callees_questions_reach_the_user_through_a_behavior(store, opened):
    harness = await opened(PROGRAM, store)
    whose = {"thread_id": "t", "user_id": "ada", "tenant_id": "acme"}
    paused = await harness.agents.invoke("support", script(call("ask_clerk", careful=True)), **whose)
    assert [(step.kind, step.actor) for step in paused.pending] == [("deliberate", "clerk")]
    await harness.runs.approve(paused.pending[0])
    assert (await harness.runs.resume(paused.run_id)).resume_values() == ["size?"]
    assert (await harness.runs.resume(paused.run_id, resume="large")).resume_values() == ["colour?"]
    assert (await harness.runs.resume(paused.run_id)).resume_values() == ["colour?"]
    assert (await harness.runs.resume(paused.run_id, resume="red")).text == "large red for ada of acme on t"
    assert effects() == ["looked up A1"]


async def test_a_callees_graph_version_is_pinned(opened, tmp_path):
    harness = await opened(PROGRAM, tmp_path / "s.db")
    paused = await harness.agents.invoke("clerk", {"careful": False})
    upgraded = await opened(None, tmp_path / "s.db", version="2")
    with pytest.raises(RuntimeUnavailable, match="version 1 of the runtime questioner"):
        await upgraded.runs.resume(paused.run_id, resume="small")
    assert (await harness.runs.resume(paused.run_id, resume="small")).resume_values() == ["colour?"]


async def test_cancelling_the_caller_stops_the_callee(store, opened):
    harness = await opened(PROGRAM, store)
    running = asyncio.create_task(harness.agents.invoke("lead", deep(call("slow"), refund(1))))
    await eventually(effects)
    [run] = await harness.runs.list()
    await harness.runs.cancel(run.id)
    with pytest.raises(RunCancelled):
        await running
    assert [step.state for step in await harness.runs.steps(run.id)] == ["cancelled", "cancelled", "unknown"]
    assert effects() == ["began"]


@pytest.mark.parametrize(
    ("agent", "tool", "made"),
    [
        ("lead", None, []),
        ("lead", "ask_support", []),
        ("support", None, []),
        ("billing", None, []),
        ("lead", "refund", ["looked up A1"]),
    ],
)
async def test_a_revocation_reaches_a_callee_at_work(store_url, opened, tmp_path, agent, tool, made):
    harness = await opened(PROGRAM, store_url)
    running = asyncio.create_task(harness.agents.invoke("lead", deep(call("slow"), refund(1), call("lookup"))))
    await eventually(effects)
    revoking.revoke(harness.store, agent, tool=tool)
    (tmp_path / "go").touch()
    assert "is revoked" in (await running).text
    assert effects()[1:] == made


async def test_revoking_a_waiting_callee_withdraws_its_call_though_it_was_approved(opened):
    harness = await opened(PROGRAM)
    paused = await harness.agents.invoke("lead", deep([refund(200), refund(300)]))
    await harness.runs.approve(paused.pending[0])
    revoking.revoke(harness.store, "billing")
    result = await harness.runs.resume(paused.run_id)
    assert not result.interrupted
    assert effects() == []
    states = [step.state for step in await harness.runs.steps(result.run_id)]
    assert states == ["returned", "denied", "cancelled", "cancelled"]


async def test_after_a_crash_only_the_call_in_flight_is_in_doubt(store_url, opened):
    harness = await opened(PROGRAM, store_url)
    paused = await harness.agents.invoke("lead", deep(refund(200), call("slow"), refund(1)))
    await harness.runs.approve(paused.pending[0])
    command = ("-m", "cc2", "worker", "--app", "tests.support.office:app", "--store", store_url, "--lease", "1")
    worker = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.DEVNULL)
    try:
        await eventually(lambda: "began" in effects(), seconds=90)
    finally:
        worker.kill()
        await worker.wait()
    await reaches(harness, paused.run_id, "lost")
    [unknown] = await harness.runs.pending()
    assert unknown.tool == "slow"
    await harness.runs.settle(unknown, happened=True, result="ended")
    assert (await harness.runs.resume(paused.run_id)).text == "refunded 200 | ended | refunded 1"
    assert effects() == ["refunded 200", "began", "refunded 1"]
