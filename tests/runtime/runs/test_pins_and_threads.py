"""A pin lasts as long as its run, and a thread has one run at a time."""

import asyncio
import threading

import pytest

from cc2 import (
    AgentRetired,
    AgentRevoked,
    AgentSpec,
    PolicyDecision,
    RunCancelled,
    RuntimeUnavailable,
    ThreadBusy,
    plugin,
)
from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.calls.completion import stored_result
from cc2.runtime.operations import revoking, run_control
from cc2.runtime.operations.publishing import publish_without_app
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.runs.lifecycle.release import KEPT_IN_MEMORY
from cc2.runtime.runs.stored import reads
from tests.support.desk import STRICTER, call, certified, eventually, reaches, refund, statuses, turns

HELD = call("lookup", hold=True)


async def held_run(desk, harness, *after):
    task = asyncio.create_task(harness.agents.invoke("support", turns(HELD, *after), thread_id="t"))
    await eventually(lambda: desk.effects)
    return task, (await harness.runs.list())[0]


async def test_a_paused_run_keeps_its_pin_through_a_publish_and_a_retirement(desk, harness):
    paused = await harness.agents.invoke("support", turns(refund(900)), thread_id="t")
    await desk.publish(harness, STRICTER)
    assert statuses(await harness.agents.invoke("support", turns(refund(900)))) == ["denied"]
    harness.agents.remove("support")
    with pytest.raises(AgentRetired):
        await harness.agents.invoke("support", turns())

    await harness.runs.approve(paused.pending[0])
    done = await harness.agents.invoke("support", thread_id="t", resume=True)
    assert (done.run_id, done.agent_revision, done.generation_id) == (paused.run_id, "1", paused.generation_id)
    assert desk.effects == [["refund", 900]]


async def test_a_run_resumes_only_on_its_graph_version_and_loses_nothing_by_waiting(desk, store_url):
    async with desk.harness(store_url) as first:
        await desk.publish(first)
        paused = await first.agents.invoke("support", turns(refund(900)))
        await first.runs.approve(paused.pending[0])
    async with desk.harness(store_url, version="2") as second:
        with pytest.raises(RuntimeUnavailable, match="version 1 of the runtime script"):
            await second.runs.resume(paused.run_id)
        assert (await second.runs.get(paused.run_id)).ready
        desk.install(second, version="1")
        assert statuses(await second.runs.resume(paused.run_id)) == ["returned"]


async def test_a_resume_that_cannot_begin_leaves_the_run_paused(quick):
    refusing = []
    quick.add_hook("before_run", lambda context: not refusing)
    paused = await quick.agents.invoke("support", turns(refund(900)))
    await quick.runs.approve(paused.pending[0])
    refusing.append(True)
    with pytest.raises(Refused, match="hook"):
        await quick.runs.resume(paused.run_id)
    run = await quick.runs.get(paused.run_id)
    assert (run.state, run.ready) == ("paused", True)


async def test_a_paused_run_keeps_its_plugins_open_until_it_ends_anywhere(quick):
    closed = []

    @plugin(name="till", version="1")
    async def till(context):
        context.cleanup(closed.append, "till")

    quick.register_plugin_type("till", till)
    quick.agents.install(AgentSpec(name="shop", revision="1", runtime_ref="script", plugins={"till": {}}))
    quick.provide("policy", type("Wary", (), {"check": lambda self, seen: PolicyDecision(True, needs_approval=True)})())
    paused = await quick.agents.invoke("shop", turns(call("count")))
    quick.agents.remove("shop")
    await quick.reconcile()
    assert paused.interrupted and closed == []
    run_control.cancel(quick.store, paused.run_id, reason="", reviewer="ana")
    assert await eventually(lambda: closed) == ["till"]


async def test_a_thread_refuses_new_input_and_other_agents_by_name(desk, harness):
    task, run = await held_run(desk, harness, refund(900))
    with pytest.raises(ThreadBusy, match=f"thread t is held by run {run.id} of support, which is running"):
        await harness.agents.invoke("support", turns(), thread_id="t")
    with pytest.raises(ThreadBusy):
        await harness.runs.resume(run.id)
    desk.release()
    await task
    with pytest.raises(ThreadBusy, match="which is paused"):
        await harness.agents.invoke("other", turns(), thread_id="t")
    with pytest.raises(ThreadBusy, match="so other cannot resume it"):
        await harness.agents.invoke("other", thread_id="t", resume=True)
    with pytest.raises(NotFound, match="no paused run"):
        await harness.agents.invoke("support", thread_id="u", resume=True)
    assert len(await harness.runs.list()) == 1


@pytest.mark.parametrize("thread", ["", "a\0b", "\ud800", "x" * 257])
async def test_a_thread_id_that_the_store_would_alter_is_refused(quick, thread):
    with pytest.raises(BadInput, match="thread id"):
        await quick.agents.invoke("support", turns(), thread_id=thread)


async def test_of_two_racing_resumes_one_runs_the_call(desk, store_url):
    async with desk.harness(store_url) as first, desk.harness(store_url) as second:
        await desk.publish(first)
        for number in range(5):
            paused = await first.agents.invoke("support", turns(refund(900)), thread_id=f"t{number}")
            await second.runs.approve(paused.pending[0])
            racing = [each.runs.resume(paused.run_id) for each in (first, second, first, second)]
            outcomes = await asyncio.gather(*racing, return_exceptions=True)
            assert sum(isinstance(outcome, ThreadBusy) for outcome in outcomes) == 3
    assert desk.effects == [["refund", 900]] * 5


async def test_no_run_starts_once_a_retirement_has_returned(desk, store_url):
    retired, began, late = threading.Event(), [], []

    async def start_runs():
        while True:
            was_retired = retired.is_set()
            try:
                began.append(await harness.agents.invoke("support", turns(call("count"))))
            except AgentRetired:
                return
            if was_retired:
                late.append(began[-1])
                return

    def retire():
        published = publish_without_app(operator.registry, Change(retire=("support",))).unless_refused()
        retired.set()
        return published.generation

    async with desk.harness(store_url) as harness, desk.harness(store_url) as operator:
        await desk.publish(harness)
        starting = asyncio.gather(*(start_runs() for _ in range(4)))
        await eventually(lambda: len(began) >= 4)
        generation = await asyncio.to_thread(retire)
        await starting
        runs = await harness.runs.list(limit=10_000)
    assert late == [] and len(runs) == len(began) == len(desk.effects)
    assert all(run.state == "completed" and run.generation < generation for run in runs)


async def test_cancelling_a_running_run_ends_its_call_and_frees_its_thread(desk, harness):
    task, run = await held_run(desk, harness, refund(5))
    assert (await harness.runs.cancel(run.id, reviewer="ana", reason="wrong customer")).state == "cancelled"
    with pytest.raises(RunCancelled):
        await task
    assert [step.state for step in await harness.runs.steps(run.id)] == ["unknown"]
    assert "wrong customer" in certified(harness, kind="run")[0].sentence
    with pytest.raises(Refused, match="already cancelled"):
        await harness.runs.cancel(run.id)
    after = await harness.agents.invoke("support", turns(call("ship")), thread_id="t")
    assert statuses(after) == ["denied"] and after.facts["order_found"] is None


async def test_a_cancel_from_elsewhere_stops_the_very_next_call(desk, harness):
    task, run = await held_run(desk, harness, refund(5))
    assert run_control.cancel(harness.store, run.id, reason="", reviewer="ana").run.state == "cancelling"
    desk.release()
    with pytest.raises(RunCancelled):
        await task
    assert desk.effects == [["lookup", "A1"]] and (await harness.runs.get(run.id)).state == "cancelled"


async def test_a_cancel_from_elsewhere_reaches_a_tool_in_flight(desk, store_url):
    async with desk.harness(store_url) as harness:
        await desk.publish(harness)
        task, run = await held_run(desk, harness)
        run_control.cancel(harness.store, run.id, reason="", reviewer="ana")
        with pytest.raises(RunCancelled):
            await task


async def test_every_call_of_a_cancelled_run_has_a_result(desk, harness):
    paused = await harness.agents.invoke("support", turns((call("count"), refund(900))), thread_id="t")
    await harness.runs.cancel(paused.run_id)
    assert await harness.runs.pending() == []
    with pytest.raises(Refused, match="cancelled"):
        await harness.runs.approve(paused.pending[0].id)
    found = map(stored_result, await harness.runs.steps(paused.run_id))
    assert [(each.status, each.value) for each in found] == [("returned", 1), ("cancelled", None)]


async def test_an_abandoned_stream_leaves_no_task_and_no_lease(desk, harness):
    before = asyncio.all_tasks()
    async for event in harness.agents.stream("support", turns(call("count"), refund(5)), thread_id="t"):
        assert (event.kind, event.agent, event.agent_revision) == ("turn", "support", "1")
        break
    await harness.agents.invoke("support", turns(), thread_id="t")
    await asyncio.sleep(0)
    assert asyncio.all_tasks() <= before and desk.effects == [["count"]]
    assert (await harness.runs.get(event.run_id)).state == "abandoned"


async def test_a_caller_that_gives_up_abandons_its_run(desk, harness):
    task, run = await held_run(desk, harness)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await harness.runs.get(run.id)).state == "abandoned"


async def test_a_caller_may_give_up_at_any_moment(desk, harness):
    for turns_of_the_loop in range(0, 60, 3):
        task = asyncio.create_task(harness.agents.invoke("support", turns(call("count")), thread_id="t"))
        for _ in range(turns_of_the_loop):
            await asyncio.sleep(0 if harness.store.kind == "memory" else 0.0001)
        task.cancel()
        await asyncio.wait([task])
        assert await harness.runs.list(state="live") == []
    assert len(certified(harness, outcome="allow")) >= len(desk.effects)


async def test_a_stream_that_nobody_reads_can_be_cancelled(quick):
    stream = quick.agents.stream("support", turns(call("count"), refund(5)))
    await quick.runs.cancel((event := await anext(stream)).run_id)
    await reaches(quick, event.run_id, "cancelled")
    with pytest.raises(RunCancelled):
        await anext(stream)


async def test_runs_are_listed_in_pages_by_state_agent_and_generation(desk, harness):
    ids = [(await harness.agents.invoke(name, turns(refund(900)))).run_id for name in ("support", "other", "support")]
    generation = (await harness.runs.get(ids[0])).generation
    with harness.store.read() as tx:

        def listed(**wanted):
            return [ids.index(run.id) for run in reads.runs(tx, **wanted)]

        assert (listed(limit=2), listed(before=ids[1])) == ([2, 1], [0])
        assert listed(state="live") == listed(agent="support", revision="1") == [2, 0]
        assert (listed(state="completed"), listed(generation=generation + 1)) == ([1], [])
        assert reads.holders(tx) == {generation: 2} and reads.live_counts(tx)["paused"] == reads.waiting_count(tx) == 2


async def test_memory_drops_old_runs_but_no_live_run_and_no_threads_history(quick):
    paused = await quick.agents.invoke("support", turns(refund(900)))
    await quick.agents.invoke("support", turns(*(refund(200, f"r{n}") for n in range(5))), thread_id="t")
    for _ in range(KEPT_IN_MEMORY + 300):
        await quick.agents.invoke("other", turns())
    assert len(await quick.runs.list(limit=10_000)) < KEPT_IN_MEMORY + 250
    assert (await quick.runs.get(paused.run_id)).state == "paused"
    assert statuses(await quick.agents.invoke("support", turns(refund(1)), thread_id="t")) == ["denied"]


async def test_a_run_that_has_made_no_call_can_be_seen_and_cancelled(quick):
    seen = []

    async def look(context):
        if context.metadata.get("cancel"):
            seen.append(run_control.cancel(quick.store, context.run_id, reason="", reviewer="ana").run.state)

    quick.add_hook("before_run", look)
    done = [await quick.agents.invoke("other", turns()) for _ in range(3)]
    with pytest.raises(RunCancelled):
        await quick.agents.invoke("other", turns(), metadata={"cancel": True})
    runs = await quick.runs.list()
    assert [run.state for run in runs] == ["cancelled", *["completed"] * 3] and seen == ["cancelling"]
    assert (runs[1].id, runs[1].input, runs[1].output) == (done[-1].run_id, {"turns": []}, [])
    revoking.revoke(quick.store, "other", reason="", reviewer="ana")
    with pytest.raises(AgentRevoked):
        await quick.agents.invoke("other", turns())
