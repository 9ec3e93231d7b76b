"""Those who have had a part in asking for a call never approve it for a group, whoever the run's user is."""

import asyncio

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from sqlalchemy import select

from cc2 import CallWaiting
from cc2.langgraph import AgentDefinition, LangGraphAgent
from cc2.runtime.calls import NotAnApprover
from cc2.runtime.store.tables import RUNS
from tests.support.desk import call, refund, statuses, turns

PROGRAM = """
agent :support, runtime: "script" do
  capability :refund
  capability :ship
  capability :count, requires: user == "ana"
  govern do
    escalate when: true, on: :refund, by: :finance
    escalate when: true, on: :ship, by: :requester
  end
end
agent :front, runtime: "script" do
  capability :hand_on
  capability :hand_on_blocking
  capability :upgrade
  govern do
    escalate when: true, on: :upgrade
  end
end
"""
FINANCE = {"groups": ["finance"]}


@pytest.fixture
async def harness(desk, store_url):
    """Its tools `hand_on` and `hand_on_blocking` do the next of `harness.errands`."""

    async def hand_on():
        await harness.errands.pop(0)()

    def hand_on_blocking():
        harness.errands.pop(0)()

    async with desk.harness(store_url) as harness:
        harness.errands = []
        harness.install_tools(hand_on, hand_on_blocking)
        await desk.publish(harness, PROGRAM)
        yield harness


def refunding(harness, **options):
    return lambda: harness.agents.invoke("support", turns(refund(900)), **options)


async def through_front(harness, *errands, tool="hand_on", **options):
    harness.errands += errands
    assert statuses(await harness.agents.invoke("front", turns(call(tool)), **options)) == ["returned"]


async def only_others_approve(harness, *barred, other="zoe"):
    (step,) = await harness.runs.pending()
    for name in barred:
        with pytest.raises(NotAnApprover, match=r"own user|part in asking"):
            await harness.runs.approve(step, reviewer=name, **FINANCE)
    assert (await harness.runs.approve(step, reviewer=other, **FINANCE)).state == "approved"


@pytest.mark.parametrize("inner", [{}, {"user_id": "bo", "thread_id": "own"}])
async def test_a_run_that_a_tool_starts(harness, inner):
    await through_front(harness, refunding(harness, **inner), user_id="ana")
    await only_others_approve(harness, "ana", "Ana@example.com")


async def test_every_user_above_it_and_on_their_threads(harness):
    await harness.agents.invoke("front", turns(), user_id="cy", thread_id="t")

    async def middle():
        await through_front(harness, refunding(harness, user_id="di", thread_id="v"), user_id="bo", thread_id="u")

    await through_front(harness, middle, user_id="ana", thread_id="t")
    await only_others_approve(harness, "ana", "bo", "cy", "di")


async def test_after_the_run_between_them_has_paused(harness):
    middle = turns(call("upgrade"), call("hand_on"))
    await through_front(harness, lambda: harness.agents.invoke("front", middle, user_id="bo"), user_id="ana")
    # A rule with no `by:` lets anyone answer.
    step = await harness.runs.approve((await harness.runs.pending())[0], reviewer="ana")
    harness.errands.append(refunding(harness))
    await harness.runs.resume(step.run)
    await only_others_approve(harness, "ana", "bo")


@pytest.mark.parametrize("way", ["a run", "a guard", "a guard that was open"])
async def test_a_blocking_tool(harness, way):
    def with_a_guard():
        with harness.guard("support") as guard:
            guard.authorize("refund", {})

    opened = await asyncio.to_thread(harness.guard("support").__enter__)
    errand = {
        "a run": lambda: harness.run_sync(refunding(harness)()),
        "a guard": with_a_guard,
        "a guard that was open": lambda: opened.authorize("refund", {}),
    }[way]
    await through_front(harness, errand, tool="hand_on_blocking", user_id="ana")
    await only_others_approve(harness, "ana")
    await asyncio.to_thread(opened.close)


async def test_a_run_that_a_guards_function_starts(harness):
    async def hand_on():
        await refunding(harness)()

    async with harness.guard("front", user_id="ana") as guard:
        await guard.wrap(hand_on)()
    await only_others_approve(harness, "ana")
    await refunding(harness)()
    await only_others_approve(harness, other="ana")


async def test_a_guard_that_a_guards_blocking_function_opens(harness):
    def hand_on():
        with pytest.raises(CallWaiting), harness.guard("support") as inner:
            inner.wrap(lambda: None, name="refund")()

    def work():
        with harness.guard("front", user_id="ana") as guard:
            guard.wrap(hand_on)()

    await asyncio.to_thread(work)
    await only_others_approve(harness, "ana")


async def test_a_run_that_a_node_starts_after_another_user_has_answered_its_graph(harness):
    async def node(state):
        if interrupt("Refund it?"):
            await refunding(harness)()

    def build(_):
        return StateGraph(dict).add_node(node).add_edge(START, "node")

    harness.register_agent(LangGraphAgent(AgentDefinition(name="graph", version="1", build=build)))
    await harness.agents.invoke("graph", {"go": 1}, user_id="ana", thread_id="t")
    await harness.agents.invoke("graph", resume=True, user_id="bo", thread_id="t")
    await only_others_approve(harness, "ana", "bo")


async def test_the_inner_run_has_no_user_for_rules_or_as_its_requester(harness):
    async def inner():
        assert statuses(await harness.agents.invoke("support", turns(call("count"), call("ship")))) == ["denied"] * 2

    await through_front(harness, inner, user_id="ana")
    await through_front(
        harness, lambda: harness.agents.invoke("support", turns(call("ship")), user_id="bo"), user_id="ana"
    )
    await only_others_approve(harness, other="bo")


@pytest.mark.parametrize("later", ["bo", None])
async def test_a_thread_that_another_user_continues(harness, later):
    await harness.agents.invoke("support", turns(), user_id="ana", thread_id="t")
    await refunding(harness, user_id=later, thread_id="t")()
    # Waking a run gives it nothing.
    await harness.agents.invoke("support", user_id="zoe", thread_id="t")
    await only_others_approve(harness, "ana")


async def test_a_call_that_another_user_asks_for_again(harness):
    async def ask(user):
        async with harness.guard("support", thread_id="t", user_id=user) as guard:
            return await guard.authorize("refund", {"amount": 900})

    first, second = await ask("ana"), await ask("bo")
    with pytest.raises(NotAnApprover, match="ana had a part in asking"):
        await harness.runs.approve(second.step, reviewer="ana", **FINANCE)
    # One who comes to the thread later had no part in the first.
    assert (await harness.runs.approve(first.step, reviewer="bo", **FINANCE)).state == "approved"
    assert (await ask("bo")).outcome == "escalate"


async def test_erasing_a_user_takes_their_name_from_others_runs_once_nothing_waits(harness):
    def is_named():
        with harness.store.read() as tx:
            return "anastasia" in str(tx.all(select(RUNS)))

    await through_front(harness, refunding(harness, user_id="bo"), user_id="anastasia")
    await harness.erase(user_id="anastasia")
    (step,) = await harness.runs.pending()
    await only_others_approve(harness, "anastasia")
    await harness.runs.resume(step.run)
    assert is_named()
    await harness.erase(user_id="anastasia")
    assert not is_named() and (await harness.runs.get(step.run)).user_id == "bo"
