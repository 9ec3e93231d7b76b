"""Pauses that outlast a process, on each kind of store, with the default checkpointer."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sqlalchemy import select

from cc2.runtime.operations import answers as actions
from cc2.runtime.runs.leases import expiry
from cc2.runtime.runs.stored import reads
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import CHECKPOINTS, RUNS
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import SHOP, hello, one_node, refunding, script, tool_loop, turn
from tests.runtime.adapters.restarted import MARKER, PIN

BY = {"reason": "checked", "reviewer": "reviewer"}


@pytest.fixture
def process(store_url, tmp_path):
    def living(*arguments):
        command = [sys.executable, "-m", "tests.runtime.adapters.restarted", str(store_url), str(tmp_path), *arguments]
        ended = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
        assert ended.returncode in (0, 9) and MARKER not in ended.stdout + ended.stderr, ended.stderr
        return json.loads(ended.stdout or "null")

    return living


def effects(folder):
    return (folder / "effects").read_text().splitlines()


def checkpoint_rows(store):
    with store.read() as tx:
        return len(tx.all(CHECKPOINTS.select()))


def every_byte(store):
    if store.kind == "sqlite":
        path = Path(store.address)
        # Read by another process: closing a file here would drop the locks that SQLite holds on it.
        return subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True).stdout
    import psycopg

    with psycopg.connect(store.address) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return repr([connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables]).encode()


def test_one_turn_of_counted_and_gated_calls_is_answered_out_of_order_across_restarts(process, store_url, tmp_path):
    paused = process("shop")
    with Store.open(store_url) as store:
        with store.read() as tx:
            waiting = {step.arguments["amount"]: step.id for step in reads.waiting(tx)}
        assert effects(tmp_path) == ["count"] and sorted(waiting) == [300, 400]
        held = every_byte(store)
        assert b"counted with" in held and MARKER.encode() not in held

        actions.approve(store, waiting[400], **BY)
        assert "version 1 of the runtime loop" in process("upgraded", paused["run"])["refused"]
        assert process("resume", paused["run"])["pending"] == [waiting[300]]
        actions.deny(store, waiting[300], **BY)
        answers = process("resume", paused["run"])["answers"]

        assert effects(tmp_path) == ["count", "refund 400"]
        assert answers["c"] == ["success", "counted with [redacted]", {"key": "[redacted]"}]
        assert [answers[name][0] for name in ("r300", "r400", "l")] == ["error", "success", "error"]
        assert MARKER.encode() not in every_byte(store) and checkpoint_rows(store) == 0


def test_a_behavior_goes_on_after_a_crash_in_a_call_that_a_person_settles(process, store_url, tmp_path):
    assert process("clerk") is None
    with Store.open(store_url) as store:
        waiting = []
        while not waiting:
            time.sleep(0.1)
            expiry.mark_lost(store)
            with store.read() as tx:
                waiting = reads.waiting(tx)
        assert PIN.encode() not in every_byte(store)
        actions.settle(store, waiting[0].id, happened=True, **BY)
        assert process("resume", waiting[0].run)["pending"] == []
    assert effects(tmp_path) == ["count", "sign True", "crash", "count"]


def test_a_step_takes_no_default_for_what_a_crash_has_lost_of_a_large_result(process, store_url, tmp_path):
    assert process("sweeper") is None
    with Store.open(store_url) as store:
        run = None
        while run is None:
            time.sleep(0.1)
            expiry.mark_lost(store)
            with store.read() as tx:
                run = tx.one(select(RUNS.c.id).where(RUNS.c.state != "running"))
    assert "the argument drawer of sweep cannot be had" in process("resume", run.id)["refused"]
    assert effects(tmp_path) == ["export"]


@pytest.mark.parametrize("ending", ["cancel", "resume"])
async def test_the_checkpoints_of_a_run_with_no_thread_go_when_it_ends(store_url, publish, ending):
    async with TestHarness(store=store_url) as harness:
        script(harness, turn(("a", "refund", {"amount": 500})))
        harness.install_tools(refunding([]))
        harness.register_agent(harness.agent(tool_loop()))
        await publish(harness, SHOP)
        paused = await harness.agents.invoke("shop", hello())
        assert checkpoint_rows(harness.store)
        await harness.runs.approve(paused.pending[0])
        await getattr(harness.runs, ending)(paused.run_id)
        await harness.agents.invoke("shop", hello())
        assert not checkpoint_rows(harness.store)


async def test_a_nodes_error_is_masked_in_its_checkpoint(store_url):
    async def broken(state, tools):
        raise ValueError(f"the provider refused {MARKER}")

    async with TestHarness(store=store_url) as harness:
        harness.redactor.add(MARKER)
        harness.register_agent(harness.agent(one_node(broken)))
        with pytest.raises(ValueError, match="refused"):
            await harness.agents.invoke("loop", hello(), thread_id="t")
        assert checkpoint_rows(harness.store) and MARKER.encode() not in every_byte(harness.store)
