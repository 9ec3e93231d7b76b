"""Behaviors and coalitions read the stored past too, in their verdicts and in the choices that they make."""

import pytest

from cc2 import RunFailed
from cc2.runtime.runs import services
from cc2.runtime.runs.stored import snapshots
from tests.support.till import DAILY, Till

CAPABILITIES = "capability :pay, args: [who: :string, amount: :number], sets: :paid\ncapability :note"


def payer(*lines):
    body = "\n".join(lines)
    return f"fact :paid\nagent :payer do\n{CAPABILITIES}\ngovern do\nhard {DAILY} <= 100, on: :pay\nend\n{body}\nend\n"


def behavior(*steps):
    return "\n".join(["behavior :work do", "sequence do", *steps, "end", "end"])


async def test_a_choose_passes_over_a_call_that_other_threads_have_left_no_room_for(till):
    await till.publish_text(payer(behavior("choose do", 'pay(who: "ana", amount: 60)', "note()", "end")))
    runs = [await till.agents.invoke("payer", {}) for _ in range(2)]
    assert [step.tool for run in runs for step in await till.runs.steps(run.run_id)] == ["pay", "note"]


async def test_deliberate_reads_other_threads_and_the_clock(till, clock):
    asks = "deliberate when: called(:note, within: hours(1), across: :threads)"
    await till.publish_text(payer(behavior(asks, "note()")))
    waits = []
    for hours in (0, 0.5, 1):
        clock.move(hours)
        waits.append(bool((await till.agents.invoke("payer", {})).pending))
    assert waits == [False, True, False]


async def test_a_steps_argument_reads_a_thread_that_began_from_a_snapshot(store, monkeypatch):
    monkeypatch.setattr(snapshots, "EVENTS_PER_SNAPSHOT", 2)
    monkeypatch.setattr(services, "KEPT_HISTORIES", 0)
    first = 'first(:note, where: it.args.kind == "k").result'
    async with Till(store) as till:
        await till.publish_text(payer(behavior('note(kind: "k", gives: input.n)', f'pay(who: "ana", amount: {first})')))
        for number in (3, 4, 5, 6):
            await till.agents.invoke("payer", {"n": number}, thread_id="t")
    assert till.paid == [("ana", 3)] * 4


async def test_a_coalitions_member_keeps_its_limit_across_runs(till):
    team = "coalition :team, agents: [:payer] do\nensure paid()\nend\n"
    await till.publish_text(payer() + team)
    await till.agents.invoke("team", {"who": "ana", "amount": 60, "message": "pay ana"}, thread_id="t")
    with pytest.raises(RunFailed, match="denied"):
        await till.agents.invoke("team", {"who": "ana", "amount": 41})
    await till.agents.invoke("team", {"who": "ana", "amount": 40})
    assert till.paid == [("ana", 60), ("ana", 40)]
