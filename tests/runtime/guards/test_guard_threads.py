"""Guards, processes and runs on one thread."""

import asyncio
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cc2 import Harness, RunFailed, ThreadBusy
from cc2.runtime.store.audit.verification import verify
from tests.runtime.guards.conftest import PLAIN, Desk

LIMITS = {
    "total": "hard total(:refund, :amount) <= 100, on: :refund",
    "history": "hard total(:refund, :amount, within: hours(1)) <= 100, on: :refund",
    "across": "hard total(:refund, :amount, within: hours(1), across: :threads) <= 100, on: :refund",
}
WITH_BEHAVIOR = PLAIN.replace(
    "  govern do",
    '  behavior :pay do\n sequence do\n refund(order: "A1", amount: input.amount)\n end\n end\n  govern do',
)


def refund(order: str, amount: float):
    return "paid"


@pytest.fixture
def durable(store_url, tmp_path):
    harness = Harness(store=store_url)
    desk = Desk(harness.store, tmp_path)
    yield desk.publish()
    harness.run_sync(desk.harness.stop())
    harness.store.close()


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_exact_under_parallel_calls_and_past_a_snapshot(bare_desk, limit):
    desk = bare_desk.publish(PLAIN.replace("govern do", f"govern do\n {LIMITS[limit]}"))
    guards = [desk.guard(f"chat-{number % 2}" if limit == "across" else "chat") for number in range(4)]

    def call(number):
        guard = guards[number % 4]
        decision = guard.authorize("refund", {"order": f"A{number}", "amount": 1})
        if decision.outcome == "allow":
            guards[(number + 2) % 4].complete(decision.call_id, "paid")
        return decision.outcome

    with ThreadPoolExecutor(8) as pool:
        assert Counter(pool.map(call, range(120))) == {"allow": 100, "deny": 20}
    assert verify(desk.store).ok


async def test_parallel_askers_share_one_allow_and_one_approval(desk):
    large = {"order": "A1", "amount": 300}
    async with desk.guard() as one, desk.guard() as other:
        by_id = await asyncio.gather(*(each.authorize("note", call_id="c1") for each in [one, other] * 4))
        await desk.harness.runs.approve((await one.authorize("refund", large)).step)
        by_arguments = await asyncio.gather(*(each.authorize("refund", large) for each in [one, other] * 4))
    assert Counter(each.outcome for each in by_id) == {"allow": 1, "running": 7}
    assert Counter(each.outcome for each in by_arguments) == {"allow": 1, "escalate": 7}
    assert len(await desk.harness.runs.pending()) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_share_their_parents_guard_and_leave_it_open(durable):
    durable.harness.add_hook("before_tool", lambda call: None)
    with durable.harness.guard("support", thread_id="chat") as guard:
        guard.authorize("note")
        children = []
        for _ in range(3):
            if not (child := os.fork()):
                allowed = 100
                try:
                    calls = [guard.authorize("refund", {"order": "A1", "amount": 100}) for _ in range(5)]
                    guard.close()
                    allowed = sum(each.outcome == "allow" for each in calls)
                finally:
                    os._exit(allowed)
            children.append(child)
        assert sum(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children) == 10
        assert durable.get(guard.run_id).state == "running"


def test_a_killed_process_leaves_no_pin_and_its_call_is_not_run_again(durable):
    script = f"""
import os, sys
from cc2 import Harness
with Harness(store={durable.store.address!r}, lease_seconds=0.3).guard("support", thread_id="chat") as guard:
    guard.wrap(lambda order, amount: os.kill(os.getpid(), 9), name="refund", call_id=lambda **_: "c1")(order="A1", amount=5)
"""  # noqa: E501
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    time.sleep(0.35)
    with durable.guard() as guard:
        assert guard.authorize("refund", {"order": "A1", "amount": 5}).rule == "repeat"
        assert guard.authorize("refund", {"order": "A1", "amount": 5}, call_id="c1").outcome == "running"
    assert [run.state for run in durable.list()] == ["completed", "abandoned"]


def test_a_guard_and_a_run_take_turns_on_a_thread_and_share_its_limits(bare_desk):
    bare_desk.harness.install_tools(refund)
    desk = bare_desk.publish(WITH_BEHAVIOR)
    with desk.guard() as guard:
        running = guard.authorize("refund", {"order": "A0", "amount": 200})
        with pytest.raises(ThreadBusy, match=guard.run_id):
            desk.invoke("support", {"amount": 10}, thread_id="chat")
        guard.complete(running)

        paused = desk.invoke("support", {"amount": 700}, thread_id="chat")
        with pytest.raises(ThreadBusy, match=paused.run_id):
            guard.authorize("note")
        desk.approve(paused.pending[0])
        desk.resume(paused.run_id)

        assert guard.authorize("refund", {"order": "A2", "amount": 101}).outcome == "deny"
        guard.complete(guard.authorize("refund", {"order": "A2", "amount": 100}))
        with pytest.raises(RunFailed, match="denied"):
            desk.invoke("support", {"amount": 1}, thread_id="chat")
