"""A behavior streams its steps, and stops when its reader does."""

from contextlib import aclosing

import pytest

from tests.runtime.engines.shared import approve

PROGRAM = """
agent :clerk do
  capability :count
  capability :pay, args: [amount: :number, card: :secret]
  govern do
    escalate when: args.amount > 100, on: [:pay]
  end
  behavior :settle do
    sequence do
      count()
      pay()
    end
  end
end
"""
CARD = "5500-0000-0000-0004"


@pytest.fixture
async def made(harness, publish):
    made = []

    def count():
        made.append("count")
        return 3

    def pay(amount: int, card: str):
        made.append((amount, card))

    harness.install_tools(count, pay)
    await publish(harness, PROGRAM)
    return made


async def test_updates_name_each_step_and_show_no_secret(harness, made):
    events = [event async for event in harness.agents.stream("clerk", {"amount": 5, "card": CARD})]
    assert [(event.kind, event.agent, *event.data) for event in events] == [
        ("updates", "clerk", name) for name in ("1_call", "call", "2_call", "call")
    ]
    assert events[1].data["call"] == {"result": 3, "results": {"count": 3}}
    assert events[2].data["2_call"]["call"]["arguments"] == {"amount": 5}
    assert made == ["count", (5, CARD)] and CARD not in repr(events)


async def test_the_last_of_the_values_is_the_output(harness, made):
    events = [each async for each in harness.agents.stream("clerk", {"amount": 5, "card": CARD}, stream_mode="values")]
    assert events[-1].data == {"result": None, "results": {"count": 3, "pay": None}}


async def test_a_reader_who_stops_at_the_interrupt_finds_the_run_paused(harness, made):
    async with aclosing(harness.agents.stream("clerk", {"amount": 500, "card": CARD})) as events:
        async for event in events:
            if "__interrupt__" in event.data:
                break
    (step,) = await harness.runs.pending()
    assert event.data["__interrupt__"][0].value == {"call": step.id, "run": step.run, "sentence": step.sentence}
    await approve(harness, step)
    await harness.runs.resume(step.run)
    assert made == ["count", (500, CARD)]


async def test_no_step_runs_after_the_reader_has_gone(harness, made):
    async with aclosing(harness.agents.stream("clerk", {"amount": 5, "card": CARD})) as events:
        first = await anext(events)
    assert (5, CARD) not in made and (await harness.runs.get(first.run_id)).state == "abandoned"
