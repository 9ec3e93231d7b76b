"""Restarts, dead workers and failing stores, with real processes."""

import asyncio
import json
import signal
import sqlite3
import sys
from contextlib import asynccontextmanager, closing

import pytest

from cc2 import ThreadBusy
from cc2.errors import Refused, StoreError
from cc2.runtime.operations import run_control
from cc2.runtime.runs.leases.expiry import current_row
from cc2.runtime.runs.worker import Worker
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from tests.support.desk import STRICTER, call, certified, eventually, reaches, refund, statuses, turns
from tests.support.stores import own_postgres

HELD = call("lookup", hold=True)


@asynccontextmanager
async def worker_process(store_url, *options):
    command = ("-m", "cc2", "worker", "--app", "tests.support.desk:app", "--store", store_url, *options)
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    try:
        assert b"is ready" in await process.stdout.readline()
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@asynccontextmanager
async def working(harness, **options):
    worker = Worker(harness.runs, **options)
    serving = asyncio.create_task(worker.serve())
    try:
        yield worker
    finally:
        worker.stop()
        await serving


@pytest.fixture
async def host(desk, store_url):
    async with desk.harness(store_url) as harness:
        await desk.publish(harness)
        yield harness


async def approved(harness, *after):
    paused = await harness.agents.invoke("support", turns((call("count"), refund(900)), *after))
    await harness.runs.approve(paused.pending[0])
    return paused.run_id


async def test_a_call_cut_off_by_a_crash_waits_for_a_person_and_never_runs_again(desk, host, store_url):
    run_id = await approved(host, HELD, call("ship"))
    await desk.publish(host, STRICTER)
    async with worker_process(store_url, "--lease", "1") as process:
        await eventually(lambda: len(desk.effects) == 3)
        process.kill()
    assert "stopped answering" in (await reaches(host, run_id, "lost")).error
    [unknown] = await host.runs.pending()
    assert (unknown.tool, unknown.state) == ("lookup", "unknown")
    for attempt in (host.runs.resume(run_id), host.runs.approve(unknown)):
        with pytest.raises(Refused, match="settle"):
            await attempt

    await host.runs.settle(unknown, happened=True, result={"order": "A1"}, facts={"order_found": True})
    done = await host.runs.resume(run_id)
    assert done.agent_revision == "1" and done.output[2].value == {"order": "A1"}
    assert desk.effects == [["count"], ["refund", 900], ["lookup", "A1"], ["ship"]]
    assert verification.verify(host.store).ok


async def test_a_frozen_worker_that_wakes_can_store_and_start_nothing(desk, host, store_url):
    run_id = await approved(host, HELD, refund(7))
    async with worker_process(store_url, "--lease", "2") as process:
        await eventually(lambda: len(desk.effects) == 3)
        # Holding the run's row while it is frozen makes sure that it is not inside a transaction of its own.
        with host.store.write() as tx:
            current_row(tx, run_id)
            process.send_signal(signal.SIGSTOP)
        await reaches(host, run_id, "lost")
        desk.release()
        process.send_signal(signal.SIGCONT)
        assert b"lost its lease" in await process.stdout.readline()
    assert [step.state for step in await host.runs.steps(run_id)] == ["returned", "returned", "unknown"]
    assert len(desk.effects) == 3


async def test_sigterm_lets_a_run_finish_and_takes_no_other(desk, host, store_url):
    first = await approved(host, HELD)
    async with worker_process(store_url) as process:
        await eventually(lambda: len(desk.effects) == 3)
        process.terminate()
        await asyncio.sleep(0.3)
        second = await approved(host)
        desk.release()
        assert await process.wait() == 0
    assert [(await host.runs.get(run)).state for run in (first, second)] == ["completed", "paused"]


async def test_a_run_that_outlasts_the_drain_is_left_to_be_settled(desk, harness):
    run_id = await approved(harness, HELD, call("ship"))
    async with working(harness, grace_seconds=0):
        await eventually(lambda: len(desk.effects) == 3)
    assert (await harness.runs.get(run_id)).state == "lost"
    await harness.runs.settle(run_id, happened=False, reviewer="ana")
    done = await harness.runs.resume(run_id)
    assert statuses(done)[2:] == ["failed", "denied"] and "ana found" in done.output[2].message
    assert done.facts["order_found"] is False and len(desk.effects) == 3


async def test_a_call_can_be_settled_after_its_run_was_cancelled(desk, harness):
    paused = await harness.agents.invoke("support", turns(refund(900), HELD), thread_id="t")
    await harness.runs.approve(paused.pending[0])
    async with working(harness, grace_seconds=0):
        await eventually(lambda: len(desk.effects) == 2)
    with pytest.raises(ThreadBusy, match="which is lost"):
        await harness.agents.invoke("support", turns(), thread_id="t")
    await harness.runs.cancel(paused.run_id)
    assert statuses(await harness.agents.invoke("support", turns(call("ship")), thread_id="t")) == ["denied"]
    await harness.runs.settle(paused.run_id, happened=True, facts={"order_found": True})
    assert statuses(await harness.agents.invoke("support", turns(call("ship")), thread_id="t")) == ["returned"]


async def test_two_workers_never_take_the_same_run(desk, host, store_url):
    runs = [await approved(host) for _ in range(12)]
    async with desk.harness(store_url) as other, working(host, concurrency=3), working(other, concurrency=3):
        for run_id in runs:
            await reaches(host, run_id, "completed")
    assert desk.effects.count(["refund", 900]) == len(certified(host, outcome="allow")) - 12 == 12


async def test_a_worker_leaves_a_run_that_it_cannot_serve_to_others(desk, host, store_url):
    run_id, reports = await approved(host), []
    async with desk.harness(store_url, version="2") as unfit, working(unfit, report=reports.append):
        assert "version 1 of the runtime script" in (await eventually(lambda: reports))[0]
        async with working(host):
            await reaches(host, run_id, "completed")


async def test_when_the_store_cannot_be_written_the_tool_does_not_run(desk, tmp_path):
    path = tmp_path / "store.db"
    with Store.open(path, lock_timeout=0.05) as store, closing(sqlite3.connect(path, isolation_level=None)) as other:
        async with desk.harness(store, lease_seconds=1) as harness:
            await desk.publish(harness)
            locked = []
            harness.add_hook("before_tool", lambda _: locked.append(locked or other.execute("BEGIN IMMEDIATE")))
            with pytest.raises(StoreError, match="locked") as failed:
                await harness.agents.invoke("support", turns(refund(5)))
            assert desk.effects == []
            other.execute("ROLLBACK")
            await reaches(harness, failed.value.run_id, "lost")
            async with working(harness, resume_lost=True):
                await reaches(harness, failed.value.run_id, "completed")
    assert desk.effects == [["refund", 5]]


async def test_a_worker_and_its_run_outlive_a_restart_of_the_database(desk):
    with own_postgres() as server:
        async with desk.harness(server.url, lease_seconds=60) as harness, working(harness):
            await desk.publish(harness)
            first = await approved(harness, HELD, call("ship"))
            await eventually(lambda: len(desk.effects) == 3)
            await asyncio.to_thread(server.stop)
            desk.release()
            await asyncio.to_thread(server.start)
            await reaches(harness, first, "completed")
            await reaches(harness, await approved(harness), "completed")
    assert json.dumps(desk.effects).count("lookup") == 1


async def test_stopping_the_harness_leaves_its_runs_lost_and_a_worker_can_be_asked_to_resume_them(desk, store_url):
    async def stall(*_):
        desk.note("stalled")
        await asyncio.Event().wait()

    async with desk.harness(store_url) as first:
        await desk.publish(first)
        first.add_hook("after_tool", stall)
        task = asyncio.create_task(first.agents.invoke("support", turns(refund(5), refund(6))))
        await eventually(lambda: len(desk.effects) == 2)
    run_id = (await asyncio.gather(task, return_exceptions=True))[0].run_id
    async with desk.harness(store_url) as second, working(second):
        second.add_hook("after_tool", lambda *_: None)
        await second.reconcile()
        run_control.wake(second.store, run_id, reason="", reviewer="ana")
        await reaches(second, run_id, "completed")
    assert desk.effects == [["refund", 5], ["stalled"], ["refund", 6]]
