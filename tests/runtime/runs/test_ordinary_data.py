"""Values that JSON, UTF-8 or a database cannot hold never strand a run, and sizes are counted in UTF-8, once."""

import json
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cc2 import MODEL, Harness, RunFailed
from cc2.runtime.calls.values import MAX_STORED_BYTES, size_of
from cc2.runtime.store import verify
from cc2.testing import FakeChatModel

PROGRAM = """
scope "/" do
  capability :give
  capability :take
  capability :pay
  govern do
    escalate when: args.amount > 100, on: [:pay]
  end
end

agent :clerk do
  behavior :give, triggers_on: [:give] do
    sequence do
      give()
      pay(amount: 900)
    end
  end
  behavior :take, triggers_on: [:take] do
    sequence do
      pay(amount: 900, note: input.note)
    end
  end
end

agent :talker, runtime: "chat" do
end
"""
PAY = {"name": "pay", "args": {"amount": 900}}
TEXTS = ["a\0b", "a\ud800b"]
JUDGED = [*TEXTS, b"\xff\0", 2**64, 10**400, {"\0": ["\udc00"]}]
UNJUDGED = [10**5000, float("nan"), {10**5000: [float("-inf"), b"\xff"]}]


class Unprintable:
    def __repr__(self):
        raise ValueError("no text")


class Shop:
    def __init__(self, harness):
        self.harness, self.value, self.given, self.notes = harness, None, 0, []

    def give(self):
        self.given += 1
        if isinstance(self.value, Exception):
            raise self.value
        return self.value

    def take(self, note: Any):
        self.notes.append(note)

    def pay(self, amount: int, note: Any = None):
        self.notes.append(note)

    async def approved(self, name, input, *, reason="", **options):
        paused = await self.harness.agents.invoke(name, input, **options)
        await self.harness.runs.approve(paused.pending[0], reason=reason, reviewer=reason or "ana")
        return await self.harness.runs.resume(paused.run_id)

    async def chat(self, call):
        """The answer that the model gets to a call, which is replayed from the store after its sibling's approval."""
        self.harness.provide(MODEL, FakeChatModel(responses=[[call, PAY], "done"]))
        return (await self.approved("talker", "go")).messages[2]

    async def is_whole(self):
        runs = self.harness.runs
        return verify(self.harness.store).ok and not await runs.list(state="live") and not await runs.pending()


@pytest.fixture
async def shop(store, publish):
    async with Harness(store=store) as harness:
        shop = Shop(harness)
        # Results are searched for secrets only when there is one.
        harness.redactor.add("not-a-real-key")
        harness.install_tools(shop.give, shop.take, shop.pay)
        await publish(harness, PROGRAM)
        yield shop


async def test_a_tool_that_returns_any_value_has_returned_once(shop):
    (circle := []).append(circle)
    values = [*JUDGED, *UNJUDGED, Unprintable(), circle]
    for shop.value in values:
        done = await shop.approved("clerk", {}, event="give")
        assert [step.state for step in await shop.harness.runs.steps(done.run_id)] == ["returned"] * 2
        assert (await shop.chat({"name": "give"})).status == "success"

    assert shop.given == 2 * len(values) and await shop.is_whole()


async def test_a_tool_that_raises_with_any_value_has_failed(shop):
    for value in [*TEXTS, 10**5000, Unprintable()]:
        shop.value = KeyError(value) if isinstance(value, str) else ValueError(value)
        with pytest.raises(RunFailed, match="give failed") as failure:
            await shop.harness.agents.invoke("clerk", {}, event="give")
        assert [step.state for step in await shop.harness.runs.steps(failure.value.run_id)] == ["failed"]
        assert "give failed" in (await shop.chat({"name": "give"})).text

    assert await shop.is_whole()


async def test_an_argument_reaches_its_tool_after_an_approval_or_is_denied(shop):
    for note in JUDGED:
        await shop.approved("clerk", {"note": note}, event="take", reason=TEXTS[0] + TEXTS[1])
    for note in UNJUDGED:
        with pytest.raises(RunFailed, match="cannot be judged"):
            await shop.harness.agents.invoke("clerk", {"note": note}, event="take")

    assert shop.notes == JUDGED and await shop.is_whole()


async def test_a_model_may_put_anything_in_a_call(shop):
    for note in JUDGED:
        assert (await shop.chat({"name": "take", "args": {"note": note}})).status == "success"
    for note in UNJUDGED[:2]:
        assert "cannot be judged" in (await shop.chat({"name": "take", "args": {"note": note}})).text
    for text in TEXTS:
        assert (await shop.chat({"name": "give", "id": text})).status == "success"
        assert "is denied" in (await shop.chat({"name": text})).text

    assert shop.given == len(TEXTS) and await shop.is_whole()


@pytest.mark.parametrize("unit", ["x", "語", '"\n'])
async def test_what_is_just_under_the_limit_is_kept_and_what_is_over_is_not(shop, unit):
    under = unit * ((MAX_STORED_BYTES - 100) // len(unit.encode()))
    over = under + "x" * 200

    shop.value = {"body": under}
    assert json.loads((await shop.chat({"name": "give"})).text) == shop.value
    shop.value = {"body": over}
    assert "too large to keep" in (await shop.chat({"name": "give"})).text
    await shop.approved("clerk", {"note": under}, event="take")
    with pytest.raises(RunFailed, match=r"its arguments take 1,048,\d+ bytes"):
        await shop.harness.agents.invoke("clerk", {"note": over}, event="take")
    assert shop.notes[-1] == under


_PLAIN_TEXT = st.text(st.characters(min_codepoint=32, exclude_characters='"\\', exclude_categories=["Cs"]))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | _PLAIN_TEXT,
        lambda inner: st.lists(inner) | st.dictionaries(_PLAIN_TEXT, inner),
        max_leaves=10,
    )
)
def test_a_size_is_that_of_compact_json_in_utf8(value):
    assert size_of(value) == len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
