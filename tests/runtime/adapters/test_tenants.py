"""A thread belongs to the tenant that began it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from cc2.errors import BadInput, Refused
from cc2.runtime.runs.stored.threads import enter_thread
from cc2.testing import TestHarness
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE, harness_on
from tests.runtime.adapters.graphs import SHOP, approve, hello, refunding, script, tool_loop, turn


@pytest.mark.parametrize(("first", "second"), [("north", "south"), ("north", None), (None, "south")])
async def test_another_tenant_is_refused_and_not_told_whose_thread_it_is(store, first, second):
    async with TestHarness(store=store) as harness:
        harness.register_agent(harness.agent(tool_loop()))
        model = script(harness)
        await harness.agents.invoke("loop", hello(), thread_id="1", tenant_id=first)
        with pytest.raises(Refused, match="thread 1 was begun") as refusal:
            await harness.agents.invoke("loop", hello(), thread_id="1", tenant_id=second)
        assert "north" not in str(refusal.value) and len(model.calls) == len(await harness.runs.list()) == 1
        assert len((await harness.agents.invoke("loop", hello(), thread_id="1", tenant_id=first)).messages) == 4


async def test_a_paused_run_is_woken_by_its_own_tenant_or_with_none_given(harness, shop):
    paid = await shop(tool_loop())
    script(harness, turn(("a", "refund", {"amount": 500})))
    paused = await harness.agents.invoke("shop", hello(), thread_id="1", tenant_id="north")
    await approve(harness, paused.pending[0])
    for options in ({}, {"resume": "yes"}, {"input": hello()}):
        with pytest.raises(Refused, match="another tenant"):
            await harness.agents.invoke("shop", thread_id="1", tenant_id="south", **options)
    assert paid == []
    await harness.agents.invoke("shop", thread_id="1")
    assert paid == [500]


async def test_a_run_with_no_thread_cannot_be_reached_by_its_id(harness, publish):
    harness.install_tools(refunding([]))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, SHOP)
    script(harness, turn(("a", "refund", {"amount": 5})), "paid", turn(("b", "refund", {"amount": 500})))
    ended, paused = [await harness.agents.invoke("shop", hello(), tenant_id="north") for _ in range(2)]
    with pytest.raises(Refused, match="another tenant"):
        await harness.agents.invoke("shop", hello(), thread_id=ended.run_id, tenant_id="south")
    with pytest.raises(BadInput, match="cannot begin with"):
        await harness.agents.invoke("shop", hello(), thread_id=f"cc2-run:{paused.run_id}", tenant_id="south")


async def test_an_agents_own_checkpointer_remembers_the_tenant_when_the_store_does_not():
    saver = InMemorySaver()

    async def say(tenant):
        async with TestHarness() as harness:
            harness.register_agent(harness.agent(tool_loop(), checkpointer=saver))
            script(harness)
            return await harness.agents.invoke("loop", hello(), thread_id="1", tenant_id=tenant)

    await say("north")
    with pytest.raises(Refused, match="another tenant"):
        await say("south")
    assert len((await say("north")).messages) == 4


async def test_a_thread_from_before_the_migration_goes_to_the_tenant_of_its_first_run(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.db")) as old, old:
        ended = old.execute("SELECT id FROM cc2_runs WHERE live_thread IS NULL ORDER BY id").fetchall()
        for tenant, (run,) in zip(("north", "south"), ended, strict=False):
            old.execute("UPDATE cc2_runs SET thread_id = 'shared', tenant_id = ? WHERE id = ?", (tenant, run))
    async with harness_on(tmp_path / "store.db", []) as harness:
        assert [run.tenant_id for run in await harness.runs.list(thread_id="shared")] == ["south", "north"]
        with harness.store.write() as tx:
            enter_thread(tx, "shared", "north")()
            with pytest.raises(Refused, match="another tenant"):
                enter_thread(tx, "shared", "south")()
