"""An answer stands, even if it comes between a worker's reading of the step and its next write of that step."""

import asyncio

import pytest

from cc2 import Harness, RunFailed, ToolPolicy
from cc2.runtime.runs.dispatch.journal import RunJournal
from tests.support.desk import PROGRAM, call, certified, turns

TEAM = """
fact :paid
agent :clerk do
  capability :pay, sets: :paid
end
coalition :team, agents: [:clerk] do
  ensure paid()
end
"""


@pytest.fixture
def after_reading(monkeypatch):
    """Arranges for work to be done once, just after a worker has read that step."""

    def arrange(step, work):
        find, due = RunJournal.find, [work]

        async def find_and_work(journal, step_id):
            found = await find(journal, step_id)
            if step_id == step.id and due:
                await due.pop()()
            return found

        monkeypatch.setattr(RunJournal, "find", find_and_work)

    return arrange


@pytest.mark.parametrize("settled", ["after", "before"])
@pytest.mark.parametrize("limit", ["", "hard calls(:lookup, within: hours(1), across: :threads) <= 9, on: :lookup"])
async def test_a_settlement_does_not_undo_the_denial_of_a_repeat(desk, store_url, after_reading, settled, limit):
    async with desk.harness(store_url, policies={"lookup": ToolPolicy(timeout_seconds=0.05)}) as harness:
        await desk.publish(harness, PROGRAM.replace("govern do", f"govern do\n{limit}"))
        twice = turns(call("lookup", "first", hold=True), call("lookup", "second", hold=True))
        paused = await harness.agents.invoke("support", twice, thread_id="t")
        repeat, unknown = paused.pending

        async def deny():
            await harness.runs.deny(repeat, reviewer="bo", reason="once is enough")
            if settled == "after":
                await harness.runs.settle(unknown, happened=False)

        if settled == "before":
            await harness.runs.settle(unknown, happened=False)
        after_reading(repeat, deny)
        done = await harness.runs.resume(paused.run_id)
        assert len(desk.effects) == 1 and "once is enough" in done.output[1].message
        assert len(certified(harness, kind="call", outcome="allow")) == 1


async def test_an_expiry_does_not_replace_a_denial(desk, store_url, after_reading, monkeypatch):
    async with desk.harness(store_url) as harness:
        await desk.publish(harness, PROGRAM.replace("govern do", "govern do\nescalate when: true, expires: hours(1)"))
        paused = await harness.agents.invoke("support", turns(call("count")))

        async def deny_just_in_time():
            step = await harness.runs.deny(paused.pending[0], reviewer="bo")
            monkeypatch.setattr(RunJournal, "now", lambda _: step.wait.expires_at)

        after_reading(paused.pending[0], deny_just_in_time)
        await harness.runs.resume(paused.run_id)
        assert [(step.state, step.reviewer) for step in await harness.runs.steps(paused.run_id)] == [("refused", "bo")]


async def test_a_coalition_that_a_person_has_stopped_does_not_go_on(desk, store_url, after_reading):
    async def pay():
        desk.note("pay")
        if len(desk.effects) == 1:
            await asyncio.Event().wait()

    async with Harness(store=store_url) as harness:
        harness.install_tools(pay, policies={"pay": ToolPolicy(timeout_seconds=0.05)})
        await desk.publish(harness, TEAM)
        paused = await harness.agents.invoke("team", {})
        question, unknown = paused.pending
        await harness.runs.settle(unknown, happened=False)
        after_reading(question, lambda: harness.runs.deny(question, reviewer="bo"))
        with pytest.raises(RunFailed, match="bo"):
            await harness.runs.resume(paused.run_id)
    assert desk.effects == [["pay"]]
