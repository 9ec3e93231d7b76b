"""A run's progress is kept in the store while the run lives, and outlasts a restart."""

from datetime import date
from decimal import Decimal

import pytest
from pydantic import SecretStr

from cc2 import Harness, RunFailed, RuntimeUnavailable
from cc2.errors import StoreError
from cc2.runtime.engines import plan_runtime
from cc2.runtime.store.keys import ENCRYPTED
from cc2.runtime.store.repositories import progress
from tests.runtime.engines.shared import approve

PROGRAM = """
agent :clerk do
  capability :note
  capability :pay, args: [ARGUMENTS]
  govern do
    escalate when: calls(:note) > 0, on: [:pay]
  end
  behavior :settle do
    sequence do
      note()
      pay()
      note()
    end
  end
end
"""
MARKER = "marker-31415"


@pytest.fixture
def made():
    return []


@pytest.fixture
def opened(tmp_path, made):
    def note():
        made.append("note")

    def pay(what: object):
        made.append(what)

    def opening(store=tmp_path / "store.db"):
        harness = Harness(store=store)
        harness.install_tools(note, pay)
        return harness

    return opening


async def paused(harness, publish, what, arguments=""):
    await publish(harness, PROGRAM.replace(", args: [ARGUMENTS]", f", args: [{arguments}]" if arguments else ""))
    result = await harness.agents.invoke("clerk", {"what": what})
    await approve(harness, *result.pending)
    return result.run_id


async def test_a_planned_call_gets_the_same_objects_after_a_restart(opened, publish, made, store_url):
    what = {"due": date(2031, 5, 1), "amounts": (Decimal("1.10"), b"\xff")}
    async with opened(store_url) as harness:
        run_id = await paused(harness, publish, what)
    async with opened(store_url) as harness:
        await harness.runs.resume(run_id)
        assert made == ["note", what, "note"] and await harness.store.aread(progress.get, run_id) is None


@pytest.mark.parametrize("last_step", ["pay()", "pay(what: input.what)"])
async def test_a_later_step_reads_bytes_from_the_input_after_a_restart(opened, publish, made, last_step):
    what = {"scan": b"\xff\0", "note": None}
    program = PROGRAM.replace(", args: [ARGUMENTS]", "").replace("pay()", f"pay(what: 1)\n{last_step}")
    async with opened() as harness:
        await publish(harness, program.replace("calls(:note) > 0", "calls(:pay) == 1"))
        result = await harness.agents.invoke("clerk", {"what": what})
        await approve(harness, *result.pending)
    async with opened() as harness:
        await harness.runs.resume(result.run_id)
    assert made == ["note", 1, what, "note"]


@pytest.mark.parametrize("step", ["pay()", "pay(what: input.what)", "pay(what: [input.what])"])
async def test_an_input_that_holds_itself_is_denied(opened, publish, made, step):
    what = []
    what += [what, what]
    async with opened() as harness:
        await publish(harness, PROGRAM.replace(", args: [ARGUMENTS]", "").replace("pay()", step))
        with pytest.raises(RunFailed, match="nested more than 100 deep"):
            await harness.agents.invoke("clerk", {"what": what})
    assert made == ["note"]


async def test_a_run_that_paused_without_langgraph_resumes_with_it(opened, publish, made, monkeypatch):
    async with opened() as harness:
        run_id = await paused(harness, publish, 5)
    monkeypatch.undo()
    async with opened() as harness:
        await harness.runs.resume(run_id)
    assert made == ["note", 5, "note"]


@pytest.mark.parametrize(
    ("what", "arguments", "known"),
    [(MARKER, "what: :secret", False), (f"use {MARKER}", "", True), (SecretStr(MARKER), "", False)],
    ids=["a secret argument", "a known secret", "a SecretStr"],
)
async def test_progress_that_holds_a_secret_is_encrypted(opened, publish, made, what, arguments, known):
    async with opened() as harness:
        if known:
            harness.redactor.add(MARKER)
        run_id = await paused(harness, publish, what, arguments)
        stored = await harness.store.aread(progress.get, run_id)
        assert stored.startswith(ENCRYPTED) and MARKER not in stored
        await harness.runs.resume(run_id)
    assert made == ["note", what, "note"]


async def test_cancelling_a_paused_run_deletes_its_progress(opened, publish):
    async with opened() as harness:
        run_id = await paused(harness, publish, 5)
        assert await harness.store.aread(progress.get, run_id)
        await harness.runs.cancel(run_id)
        assert await harness.store.aread(progress.get, run_id) is None


async def test_a_run_whose_progress_is_gone_is_not_started_again(opened, publish, made):
    async with opened() as harness:
        run_id = await paused(harness, publish, 5)
        await harness.store.awrite(progress.forget, run_id)
        with pytest.raises(RuntimeUnavailable, match="does not hold its progress"):
            await harness.runs.resume(run_id)
        assert (made, (await harness.runs.get(run_id)).state) == (["note"], "paused")


async def test_a_worker_that_has_lost_the_run_cannot_overwrite_its_progress(opened, publish, store_url):
    async with opened(store_url) as harness:
        epochs = []
        harness.add_hook("before_run", lambda context: epochs.append(context.epoch))
        run_id = await paused(harness, publish, 5)
        assert not await harness.store.commit(progress.saving(run_id, epochs[0] - 1, "stale"))
        assert await harness.store.aread(progress.get, run_id) != "stale"


@pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)
async def test_a_failed_write_of_progress_is_retried_on_postgres(opened, publish, made, store_url, monkeypatch):
    async with opened(store_url) as harness:
        run_id = await paused(harness, publish, 5)
        commit, failures = harness.store.commit, [StoreError("the server is restarting")]

        async def failing_once(write):
            if failures:
                raise failures.pop()
            return await commit(write)

        # A resumed run's first fenced write is of its progress.
        monkeypatch.setattr(harness.store, "commit", failing_once)
        await harness.runs.resume(run_id)
    assert (made, failures) == (["note", 5, "note"], [])


async def test_a_run_fails_at_the_limit_of_steps(opened, publish, made, monkeypatch):
    monkeypatch.setattr(plan_runtime, "MOST_STEPS", 1)
    async with opened() as harness:
        with pytest.raises(RunFailed, match="the most that one may"):
            await paused(harness, publish, 5)
    assert made == ["note"]
