"""The connection to PostgreSQL drops around a commit, so the worker cannot tell whether it was made."""

import asyncio

import pytest

from cc2 import RunLost, StoreError
from cc2.runtime.operations import revoking
from cc2.runtime.runs.lifecycle import committing
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from tests.support.desk import certified, eventually, refund, statuses, turns
from tests.support.till import DAILY, Till, agent, pay

VERDICT, OUTCOME = b'"call_started"', b'"call_ended"'
FATES = ["before", "after", "held"]


@pytest.mark.parametrize("fate", FATES[:2])
@pytest.mark.parametrize("marker", [VERDICT, OUTCOME])
async def test_the_call_runs_once_and_is_charged_once(desk, relay, marker, fate):
    async with desk.harness(relay.url) as harness:
        await desk.publish(harness)
        relay.cut(marker, fate=fate)
        result = await harness.agents.invoke("support", turns(*(refund(200, str(each)) for each in range(6))))
        assert not relay.awaited
        assert statuses(result) == ["returned"] * 5 + ["denied"]
        assert desk.effects == [["refund", 200]] * 5
        assert [each.outcome for each in certified(harness, kind="call")] == ["allow"] * 5 + ["deny"]
        assert verification.verify(harness.store).ok


@pytest.mark.parametrize(("delivered", "status", "outcome"), [(True, "returned", "allow"), (False, "denied", "deny")])
async def test_a_revocation_meanwhile_denies_only_a_verdict_that_was_not_stored(
    desk, relay, postgres_url, delivered, status, outcome
):
    with Store.open(postgres_url) as direct:
        async with desk.harness(relay.url) as harness:
            await desk.publish(harness)
            relay.cut(VERDICT, fate="after" if delivered else "before")
            relay.after_hanging_up = lambda: revoking.revoke(direct, "support", tool="refund")
            result = await harness.agents.invoke("support", turns(refund(5), refund(6)))
            assert statuses(result) == [status, "denied"]
            assert desk.effects == [["refund", 5]] * delivered
            assert [each.outcome for each in certified(harness, kind="call")] == [outcome, "deny"]


async def states(harness):
    return [run.state for run in await harness.runs.list()]


@pytest.mark.parametrize("fate", FATES)
@pytest.mark.parametrize("marker", [b"running", b"completed"], ids=["start", "end"])
async def test_a_run_starts_and_ends_once(desk, relay, marker, fate):
    async with desk.harness(relay.url) as harness:
        await desk.publish(harness)
        relay.cut(marker, b"COMMIT", fate=fate)
        result = await harness.agents.invoke("support", turns(refund(5)), thread_id="t")
        relay.let_go.set()
        await asyncio.sleep(0.05)
        assert not relay.awaited and statuses(result) == ["returned"]
        assert (desk.effects, await states(harness)) == ([["refund", 5]], ["completed"])


@pytest.mark.parametrize("fate", FATES)
async def test_a_run_resumes_once(desk, relay, fate):
    async with desk.harness(relay.url) as harness:
        await desk.publish(harness)
        paused = await harness.agents.invoke("support", turns(refund(300)))
        await harness.runs.approve(paused.pending[0])
        relay.cut(b"running", b"COMMIT", fate=fate)
        assert statuses(await harness.runs.resume(paused.run_id)) == ["returned"]
        assert not relay.awaited
        assert (desk.effects, await states(harness)) == ([["refund", 300]], ["completed"])


async def test_a_start_that_cannot_be_confirmed_names_its_run_and_its_key_finishes_it(
    desk, relay, postgres_url, monkeypatch
):
    def refuse_everything():
        relay.fate = lambda request: "before"

    monkeypatch.setattr(committing, "FIND_OUT_SECONDS", 0.3)
    async with desk.harness(relay.url, lease_seconds=1) as cut_off, desk.harness(postgres_url) as other:
        await desk.publish(cut_off)
        relay.cut(b"running", b"COMMIT", fate="after")
        relay.after_hanging_up = refuse_everything
        with pytest.raises(RunLost, match="may have been recorded") as unknown:
            await cut_off.agents.invoke("support", turns(refund(5)), idempotency_key="k")
        assert isinstance(unknown.value, StoreError) and desk.effects == []
        result = await other.agents.invoke("support", turns(refund(5)), idempotency_key="k")
        assert result.run_id == unknown.value.run_id
        assert (desk.effects, await states(other)) == ([["refund", 5]], ["completed"])


async def test_an_action_says_that_it_may_have_been_stored(desk, relay):
    async with desk.harness(relay.url) as harness:
        await desk.publish(harness)
        paused = await harness.agents.invoke("support", turns(refund(300)))
        relay.cut(b"approved", b"COMMIT", fate="after")
        with pytest.raises(StoreError, match="did not say whether it had stored"):
            await harness.runs.approve(paused.pending[0])
        assert await eventually(lambda: certified(harness, kind="answer"))


@pytest.mark.parametrize("fate", FATES[:2])
async def test_the_last_of_a_limit_across_threads_is_charged_once(relay, fate):
    async with Till(relay.url) as till:
        await till.publish_text(agent(f"hard {DAILY} <= 100, on: :pay"))
        await till.make(pay("ana", 30))
        relay.cut(VERDICT, fate=fate)
        assert await till.allows(pay("ana", 60), pay("ana", 11), pay("ana", 10)) == [True, False, True]
        assert not relay.awaited and len(till.paid) == 3
        assert [each.outcome for each in certified(till, kind="call")] == ["allow", "allow", "deny", "allow"]
