"""A request that is made again under its idempotency key is the same run."""

import asyncio
import json
from datetime import date

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command, interrupt
from pydantic import SecretStr
from sqlalchemy import text

from cc2 import BadInput, KeyReused, Refused, RunCancelled, RunFailed, RunLost
from cc2.runtime.operations import revoking
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import one_node
from tests.support.desk import PROGRAM, call, eventually, refund, turns

HELD = turns(call("lookup", hold=True), refund(5))


def invoke(harness, given, key="k", **options):
    return harness.agents.invoke("support", given, idempotency_key=key, **options)


async def test_a_completed_run_gives_its_result_again_whatever_has_happened_since(desk, harness):
    asked = turns(call("lookup"), refund(5))
    first = await invoke(harness, asked, thread_id="t")
    await invoke(harness, turns(call("ship")), "another", thread_id="t")
    revoking.revoke(harness.store, "support")
    again = await invoke(harness, json.loads(json.dumps(asked)), thread_id="t", metadata={"try": 2})
    assert (again.run_id, again.thread_id, again.facts) == (first.run_id, "t", first.facts)
    assert again.output[1]["value"] == "refunded 5" and not again.facts["shipped"]
    assert again.metadata == {"try": 2, "repeated": True} and "repeated" not in first.metadata
    assert desk.effects == [["lookup", "A1"], ["refund", 5], ["ship"]]


@pytest.mark.parametrize("thread", [None, "t"])
async def test_requests_at_once_from_two_harnesses_wait_for_one_run(desk, store_url, thread):
    async with desk.harness(store_url) as one, desk.harness(store_url) as other:
        await desk.publish(one)
        await other.start()
        asking = asyncio.gather(*(invoke(each, HELD, thread_id=thread) for each in [one, other] * 4))
        await eventually(lambda: desk.effects)
        assert not (await asyncio.wait([asking], timeout=0.2))[0]
        desk.release()
        assert {each.run_id for each in await asking} == {run.id for run in await one.runs.list()}
        assert desk.effects == [["lookup", "A1"], ["refund", 5]]


async def test_a_paused_run_is_reported_and_then_its_end(desk, harness):
    first, again = await invoke(harness, turns(refund(300))), await invoke(harness, turns(refund(300)))
    assert (again.run_id, again.interrupts, again.pending) == (first.run_id, first.interrupts, first.pending)
    await harness.runs.approve(again.pending[0])
    resumed = [await harness.runs.resume(first.run_id, idempotency_key="resume") for _ in range(2)]
    assert not any(each.interrupted for each in [*resumed, await invoke(harness, turns(refund(300)))])
    assert desk.effects == [["refund", 300]]


async def test_a_lost_run_is_resumed_once_its_call_is_settled(desk, store_url):
    async with desk.harness(store_url) as dying:
        await desk.publish(dying)
        first = asyncio.ensure_future(invoke(dying, HELD))
        await eventually(lambda: desk.effects)
        waiting = asyncio.ensure_future(invoke(dying, HELD))
        await asyncio.sleep(0.1)
    lost, _ = await asyncio.gather(first, waiting, return_exceptions=True)
    assert isinstance(lost, RunLost)
    async with desk.harness(store_url) as harness:
        with pytest.raises(Refused, match="cc2 settle"):
            await invoke(harness, HELD)
        await harness.runs.settle((await harness.runs.pending())[0], happened=True, facts={"order_found": True})
        assert (await invoke(harness, HELD)).run_id == lost.run_id
    assert desk.effects == [["lookup", "A1"], ["refund", 5]]


async def test_a_run_that_failed_or_was_abandoned_is_not_run_again(desk, quick):
    with pytest.raises(KeyError):
        await invoke(quick, {})
    with pytest.raises(RunFailed, match="KeyError"):
        await invoke(quick, {})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(invoke(quick, HELD, "slow"), 0.2)
    with pytest.raises(RunCancelled, match="abandoned"):
        await invoke(quick, HELD, "slow")
    assert len(await quick.runs.list()) == 2


async def test_a_retry_that_goes_away_leaves_the_run_alone(desk, quick):
    first = asyncio.ensure_future(invoke(quick, HELD))
    await eventually(lambda: desk.effects)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(invoke(quick, HELD), 0.1)
    desk.release()
    assert len((await first).output) == 2


async def test_a_refused_start_does_not_use_its_key_up(desk, quick):
    revoking.revoke(quick.store, "support")
    with pytest.raises(Refused, match="no new runs"):
        await invoke(quick, turns(refund(5)))
    revoking.lift(quick.store, "support")
    await invoke(quick, turns(refund(5)))
    assert desk.effects == [["refund", 5]]


@pytest.mark.parametrize("other", [{"user_id": "eve"}, {"thread_id": "t"}, {"facts": {"vip": True}}, {"event": "go"}])
async def test_other_options_are_another_request(quick, other):
    await invoke(quick, turns())
    with pytest.raises(KeyReused):
        await invoke(quick, turns(), **other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, True),
        (1, "1"),
        ("a", b"a"),
        ("\ud800", "?"),
        (None, float("nan")),
        (10**5000, 10**5000 + 1),
        ({1: 2}, {"1": 2}),
        (date(2026, 1, 1), date(2026, 1, 2)),
        (SecretStr("a"), SecretStr("b")),
        (HumanMessage("a"), HumanMessage("b")),
    ],
    ids=range(10),
)
async def test_any_difference_in_the_input_is_another_request(quick, one, other):
    first = await invoke(quick, {"turns": [], "value": one})
    assert (await invoke(quick, {"value": one, "turns": []})).run_id == first.run_id
    with pytest.raises(KeyReused):
        await invoke(quick, {"turns": [], "value": other})


@pytest.mark.parametrize(("value", "key"), [(object(), "k"), (iter("a"), "k"), (1, ""), (1, "k" * 257)], ids=range(4))
async def test_what_cannot_be_compared_starts_nothing(quick, value, key):
    with pytest.raises(BadInput, match="idempotency key"):
        await invoke(quick, {"turns": [], "value": value}, key)
    assert await quick.runs.list() == []


async def test_each_tenant_has_its_own_keys(desk, quick):
    results = [await invoke(quick, turns(refund(5)), tenant_id=tenant) for tenant in ("a", "b", None, "a")]
    assert len({each.run_id for each in results}) == len(desk.effects) == 3


async def test_a_graph_takes_each_answer_once_and_repeats_its_last_message():
    async def ask_twice(state, tools):
        return {"messages": [("ai", f"{interrupt('first?')} and {interrupt('second?')}")]}

    async def twice(given, key):
        first, again = [await harness.agents.invoke("loop", given, thread_id="t", idempotency_key=key) for _ in "12"]
        assert (again.run_id, again.interrupts, again.text) == (first.run_id, first.interrupts, first.text)
        return again

    async with TestHarness() as harness:
        harness.register_agent(harness.agent(one_node(ask_twice)))
        assert (await twice({"messages": [HumanMessage("hello")]}, "start")).resume_values() == ["first?"]
        assert (await twice(Command(resume="one"), "first")).resume_values() == ["second?"]
        assert (await twice(Command(resume="two"), "second")).output["messages"][-1].content == "one and two"


def test_the_command_reports_the_same_run(desk, cc2, tmp_path):
    (program := tmp_path / "desk.cc2").write_text(PROGRAM)
    shared = ["--store", tmp_path / "store.db", "--app", "tests.support.desk:app"]
    assert cc2("publish", program, *shared).code == 0
    words = ["run", "support", "--input", json.dumps(turns(refund(5))), "--idempotency-key", "k", *shared]
    assert cc2(*words).out == cc2(*words).out and desk.effects == [["refund", 5]]
    assert "different request" in cc2(*words, "--user", "eve").err


async def test_a_stream_that_is_repeated_gives_the_values_alone(desk, quick):
    async def kinds():
        return [each.kind async for each in quick.agents.stream("support", turns(refund(5)), idempotency_key="k")]

    assert [await kinds(), await kinds()] == [["turn"], ["values"]]
    assert desk.effects == [["refund", 5]]


async def test_the_store_holds_neither_the_key_nor_a_plain_digest_of_a_secret(harness):
    asked = turns(call("login", name="ann", password="hunter2"))
    assert (await invoke(harness, asked, "order-17")).run_id == (await invoke(harness, asked, "order-17")).run_id
    with harness.store.read() as tx:
        (row,) = tx.all(text("SELECT * FROM cc2_requests"))
    assert row.request.startswith("keyed:") and "order-17" not in str(row) and "hunter2" not in str(row)
