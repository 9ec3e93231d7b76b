"""A `:secret` stays out of the store, and reaches its tool whole, on the less direct ways to a call."""

import sqlite3
from contextlib import asynccontextmanager, closing
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretBytes, ValidationError

from cc2.runtime.store.keys import KeyUnavailable
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import script, turn
from tests.runtime.adapters.test_restarts import every_byte

CODE = "mark-7f3a91"
RULES = """
  capability :unlock, args: [code: :secret, door: :number]
  capability :issue
  capability :note
  govern do
    escalate when: args.door > 100, on: [:unlock]
  end
"""
CHAT = f'agent :a, runtime: "chat" do {RULES}end'


def behavior(*steps):
    lines = "\n".join(steps)
    return f"agent :a do {RULES} behavior :go do\n sequence do\n{lines}\n end\n end\nend"


class Card(BaseModel):
    number: str
    cvv: str = Field("000", exclude=True)


class Door:
    """`codes` are those that `unlock` was given. With `check`, it passes each to that too."""

    def __init__(self, publish, store):
        self._publish, self.store, self.codes = publish, store, []

    @asynccontextmanager
    async def harness(self, program, *responses, kind=Any, check=str):
        async def unlock(code: kind, door: int):
            self.codes.append(code)
            check(code)

        async def issue():
            return {"code": CODE}

        async def note(text: Any): ...

        async with TestHarness(store=self.store) as harness:
            harness.install_tools(unlock, issue, note)
            script(harness, *responses)
            await self._publish(harness, program)
            yield harness
            assert CODE.encode() not in every_byte(harness.store)


@pytest.fixture
def door(publish, tmp_path):
    return Door(publish, tmp_path / "store.db")


def unlocking(code=CODE, door=1):
    return turn(("u", "unlock", {"code": code, "door": door}))


@pytest.mark.parametrize(("tool", "name"), [("unlok", "code"), ("unlock", "passcode")])
async def test_a_misspelt_call_does_not_store_the_secret_of_the_call_that_corrects_it(door, tool, name):
    async with door.harness(CHAT, turn(("x", tool, {name: CODE, "door": 1})), unlocking()) as harness:
        denied, _ = await harness.runs.steps((await harness.agents.invoke("a", "hi")).run_id)
    assert denied.arguments == {name: "[redacted]", "door": 1} and door.codes == [CODE]


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        (["issue()", "note(text: result.code)", "unlock(door: 1)"], CODE),
        (["issue()", "note(text: result)", "unlock(code: last(:issue).result, door: 1)"], {"code": CODE}),
        (["note(text: input.pin)", "unlock(code: input, door: 1)"], {"pin": CODE}),
        (["note(text: input.pin)", "unlock(code: [input.pin, 2], door: 1)"], [CODE, 2]),
    ],
)
async def test_what_a_later_step_will_pass_as_a_secret_is_masked_in_an_earlier_one(door, steps, code):
    async with door.harness(behavior(*steps)) as harness:
        await harness.agents.invoke("a", {"pin": CODE})
    assert door.codes == [code]


async def test_a_secret_that_pydantic_cuts_short_in_a_tools_own_error_is_masked(door):
    def check(code):
        try:
            Card(number=[code])
        except ValidationError as error:
            raise ValueError(f"no such card: {error}") from None

    async with door.harness(CHAT, unlocking(CODE * 9), check=check) as harness:
        (step,) = await harness.runs.steps((await harness.agents.invoke("a", "hi")).run_id)
    assert "input_value=[redacted]" in step.sentence


@pytest.mark.parametrize("code", [CODE.encode(), {"key": b"\xff"}, SecretBytes(b"\xfe"), Card(number="4111", cvv=CODE)])
async def test_one_approval_gives_the_tool_a_secret_that_json_would_alter(door, code):
    async with door.harness(behavior("unlock(code: input.code, door: 500)"), kind=type(code)) as harness:
        paused = await harness.agents.invoke("a", {"code": code})
        await harness.runs.approve(paused.run_id)
        await harness.runs.resume(paused.run_id)
    assert door.codes == [code]


async def test_secret_bytes_that_are_not_text_are_the_same_after_a_pause(door):
    program = behavior("unlock(code: input.first, door: 500)", "unlock(code: input.code, door: 1)")
    async with door.harness(program, kind=bytes) as harness:
        paused = await harness.agents.invoke("a", {"first": CODE, "code": b"\xff"})
        await harness.runs.approve(paused.run_id)
        await harness.runs.resume(paused.run_id)
    assert door.codes == [CODE.encode(), b"\xff"]


async def test_a_store_whose_key_is_lost_takes_a_new_one_as_the_manual_says(door):
    async with door.harness(CHAT, unlocking(door=500)) as harness:
        paused = await harness.agents.invoke("a", "hi", thread_id="old")
    door.store.with_suffix(".db.key").unlink()
    async with door.harness(CHAT, unlocking()) as harness:
        await harness.runs.cancel(paused.run_id)
        with closing(sqlite3.connect(door.store)) as database, database:
            database.execute("DELETE FROM cc2_key")
        await harness.agents.invoke("a", "hi", thread_id="new")
        with pytest.raises(KeyUnavailable):
            await harness.agents.invoke("a", "hi", thread_id="old")
    assert door.codes == [CODE]
