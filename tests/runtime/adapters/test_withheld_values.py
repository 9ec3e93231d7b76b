"""In real runs, what the store did not keep is never taken for absent, before or after a restart."""

import json
from typing import Any

import pytest

from cc2.runtime.calls import MAX_STORED_BYTES
from cc2.runtime.runs.errors import RunFailed
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import script, turn

TOKEN, LARGE = "tok-5c1e77aa", "x" * MAX_STORED_BYTES


def program(rule):
    return f"""agent :a, runtime: "chat" do
      capability :look, args: [token: :secret]
      capability :ask
      capability :pay
      govern do
        escalate when: true, on: :ask
        hard {rule}, on: :pay
      end
    end"""


async def paid(publish, store, rule, returned=None, given="hi"):
    """Whether `pay` runs after `look`, in a second process's harness that knows only what the store kept."""
    payments = []

    async def look(token: Any = None):
        return returned

    async def ask(): ...

    async def pay():
        payments.append(1)

    turns = [turn((name, name, {})) for name in ("look", "ask", "pay")]
    async with TestHarness(store=store) as harness:
        harness.install_tools(look, ask, pay)
        harness.redactor.add(TOKEN)
        script(harness, *turns[:2])
        await publish(harness, program(rule))
        paused = await harness.agents.invoke("a", given, thread_id="t")
    async with TestHarness(store=store) as harness:
        harness.install_tools(look, ask, pay)
        script(harness, turns[2])
        await harness.runs.approve(paused.run_id)
        await harness.runs.resume(paused.run_id)
    return bool(payments)


@pytest.mark.parametrize(
    ("returned", "absent"),
    [
        ({"hold": None}, True),
        ({"other": LARGE}, True),
        (json.dumps({"hold": None}), True),
        ({"hold": LARGE}, False),
        (json.dumps({"hold": LARGE}), False),
        ({"hold": f"by {TOKEN}"}, False),
        ({TOKEN: 1, "hold": 1}, False),
    ],
    ids=lambda each: str(each)[:20],
)
async def test_a_result(publish, tmp_path, returned, absent):
    assert await paid(publish, tmp_path / "store.db", "not present(last(:look).result.hold)", returned) is absent


@pytest.mark.parametrize(("hold", "absent"), [(None, True), (LARGE, False)], ids=["null", "large"])
async def test_the_input_of_a_resumed_run(publish, tmp_path, hold, absent):
    given = {"messages": [{"role": "user", "content": "hi"}], "hold": hold}
    assert await paid(publish, tmp_path / "store.db", "not present(input.hold)", given=given) is absent


async def test_a_step_gets_computed_values_as_json_and_never_a_default_for_a_lost_one(publish):
    got = []

    async def look(size: int):
        return json.dumps({"lines": [{"price": 0.1}, {"price": 0.2}], "note": "x" * size})

    async def pay(amounts: Any, tip: Any):
        got.append((amounts, tip))

    text = """agent :a do
      capability :look
      capability :pay
      behavior :go do sequence do
        look(size: input.size)
        pay(amounts: for(line <- default(result.lines, []), do: line.price * 3), tip: default(result.tip, 1 / 4))
      end end
    end"""
    async with TestHarness() as harness:
        harness.install_tools(look, pay)
        await publish(harness, text)
        await harness.agents.invoke("a", {"size": 1})
        with pytest.raises(RunFailed, match="cannot be had"):
            await harness.agents.invoke("a", {"size": MAX_STORED_BYTES})
    assert got == [([0.3, 0.6], 0.25)]
