"""Wrapped calls with no id that equal one which is running."""

import asyncio

import pytest

from cc2 import CallWaiting
from cc2.runtime.runs.guards import retries
from tests.runtime.guards.conftest import until


class Till:
    """A tool whose calls go on until `ends` is set, and then raise `error` if there is one."""

    def __init__(self):
        self.paid, self.ends, self.error = [], asyncio.Event(), None

    async def __call__(self, order="A1", amount=5):
        self.paid.append(amount)
        number = len(self.paid)
        await self.ends.wait()
        if self.error:
            raise self.error
        return number

    async def start(self, call):
        """The call's task, once the tool has begun."""
        before, task = len(self.paid), asyncio.ensure_future(call)
        await until(lambda: asyncio.sleep(0, len(self.paid) > before))
        return task


@pytest.fixture
async def payers(desk, monkeypatch):
    """The tool, and the guards of two processes."""
    monkeypatch.setattr(retries, "TOGETHER_SECONDS", 0.05)
    async with desk.guard() as here, desk.guard() as there:
        yield Till(), here, there


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_retry_of_a_running_call_does_not_run_and_gets_its_outcome_once(payers, elsewhere):
    till, here, there = payers
    first = await till.start(here.wrap(till, name="refund")())
    retry = (there if elsewhere else here).wrap(till, name="refund")
    await asyncio.sleep(0 if elsewhere else 0.06)
    with pytest.raises(CallWaiting, match="was not made"):
        await retry()
    till.ends.set()
    assert [await first, await retry(), await retry()] == [1, 1, 2]


async def test_an_outcome_that_nobody_came_back_for_answers_no_later_call(payers, monkeypatch):
    monkeypatch.setattr(retries, "OWED_SECONDS", 0)
    till, here, there = payers
    first, retry = await till.start(here.wrap(till, name="refund")()), there.wrap(till, name="refund")
    with pytest.raises(CallWaiting):
        await retry()
    till.ends.set()
    assert [await first, await retry()] == [1, 2]


async def test_a_retry_waits_for_a_person_once_the_outcome_is_unknown(payers):
    till, here, there = payers
    first, retry = await till.start(here.wrap(till, name="refund")()), there.wrap(till, name="refund", raises=False)
    assert "was not made" in await retry()
    till.error = TimeoutError()
    till.ends.set()
    await asyncio.gather(first, return_exceptions=True)
    assert "whose outcome is unknown" in await retry() and till.paid == [5]


async def test_a_repeatable_call_is_never_a_retry(payers):
    till, *guards = payers
    calls = [await till.start(guard.wrap(till, name="lookup")()) for guard in guards]
    till.ends.set()
    assert await asyncio.gather(*calls) == [1, 2]


async def test_equal_calls_that_are_made_together_all_run(payers, monkeypatch):
    monkeypatch.setattr(retries, "TOGETHER_SECONDS", 60)
    till, here, there = payers
    ours = [await till.start(here.wrap(till, name="refund")()) for _ in range(2)]
    theirs = asyncio.create_task(there.wrap(till, name="refund")())
    await asyncio.sleep(0.1)
    assert till.paid == [5, 5]
    till.ends.set()
    assert await asyncio.gather(*ours, theirs) == [1, 2, 3]
