"""An agent that brings its checkpointer."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from cc2 import RunLost
from cc2.errors import NotFound, Refused
from cc2.langgraph import AgentDefinition, GraphCache
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import SHOP, hello, one_node, refunding, script, tool_loop, turn
from tests.runtime.adapters.leases import SlowModel, freeze_heartbeat, take_away, texts

THREAD = {"configurable": {"thread_id": "t"}}
SECRET = "marker-5f1e0c"


async def test_a_nodes_error_is_masked_and_the_thread_goes_on(harness, tmp_path):
    harness.redactor.add(SECRET)
    script(harness, RuntimeError(f"the key {SECRET} was refused"))
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver:
        harness.register_agent(harness.agent(tool_loop(), checkpointer=saver))
        with pytest.raises(RuntimeError):
            await harness.agents.invoke("loop", hello(), thread_id="t")
        result = await harness.agents.invoke("loop", hello(), thread_id="t")

    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"the key [redacted] was refused" in written and SECRET.encode() not in written
    assert [message.content for message in result.messages] == ["hi", "hi", "done"]


async def test_the_one_that_build_compiles_with_is_used_by_each_agent_that_shares_the_graph(harness):
    saver, loop, cache = InMemorySaver(), tool_loop(), GraphCache()
    definition = replace(loop, build=lambda inputs: loop.build(inputs).compile(saver))
    script(harness)

    for thread in ("built", "cached"):
        harness.register_agent(harness.agent(definition, cache=cache))
        await harness.agents.invoke("loop", hello(), thread_id=thread)
        assert saver.get({"configurable": {"thread_id": thread}})["channel_values"]["messages"][-1].content == "done"


class StallingSaver(InMemorySaver):
    """Holds back the checkpoint of a stale answer, as a worker would that froze after its lease was checked."""

    def __init__(self):
        super().__init__()
        self.stalled, self.go = asyncio.Event(), asyncio.Event()

    async def aput(self, config, checkpoint, *rest):
        stale = any(each.text == "stale" for each in checkpoint["channel_values"].get("messages", ()))
        if stale and not self.stalled.is_set():
            self.stalled.set()
            await self.go.wait()
            # And its clock is ahead, so that this is the checkpointer's latest.
            checkpoint = checkpoint | {"id": "f" + checkpoint["id"][1:]}
        return await super().aput(config, checkpoint, *rest)


@pytest.mark.parametrize("freezes", ["before the check", "after the check"])
async def test_a_worker_that_has_lost_its_run_erases_no_turn(store_url, monkeypatch, freezes):
    freeze_heartbeat(monkeypatch)
    slow, saver = SlowModel(), StallingSaver()
    async with TestHarness(store=store_url) as frozen, TestHarness(store=store_url) as other:
        frozen.register_agent(frozen.agent(tool_loop(model=slow.answer), checkpointer=saver))
        other.register_agent(other.agent(tool_loop(), checkpointer=saver))
        script(other)
        waking = asyncio.create_task(frozen.agents.invoke("loop", hello(), thread_id="t"))
        await slow.asked.wait()
        if freezes == "after the check":
            slow.go.set()
            await saver.stalled.wait()
        await other.runs.resume(take_away(other.store, "t"))
        acknowledged = texts(await other.agents.invoke("loop", hello(), thread_id="t"))
        count = len(list(saver.list(THREAD)))

        slow.go.set()
        saver.go.set()
        with pytest.raises(RunLost):
            await waking
        assert len(list(saver.list(THREAD))) == count + (freezes == "after the check")
        assert texts(await other.agents.invoke("loop", hello(), thread_id="t")) == [*acknowledged, "hi", "done"]


class Files:
    """A store and a checkpointer, each in a file that can be backed up alone."""

    def __init__(self, folder, publish):
        self.folder, self.publish, self.paid = folder, publish, []

    @asynccontextmanager
    async def harness(self, *responses, store="store", definition=None):
        async with (
            AsyncSqliteSaver.from_conn_string(str(self.folder / "own")) as self.saver,
            TestHarness(store=store and self.folder / store) as harness,
        ):
            script(harness, *responses)
            harness.install_tools(refunding(self.paid))
            harness.register_agent(harness.agent(definition or tool_loop(), checkpointer=self.saver))
            await self.publish(harness, SHOP)
            yield harness

    async def say(self, *responses, **options):
        async with self.harness(*responses, **options) as harness:
            return await harness.agents.invoke("shop", hello(), thread_id="t")

    def copy(self, source, target):
        with (
            closing(sqlite3.connect(self.folder / source)) as old,
            closing(sqlite3.connect(self.folder / target)) as new,
        ):
            old.backup(new)


@pytest.fixture
def files(tmp_path, publish):
    return Files(tmp_path, publish)


@pytest.mark.parametrize(("first", "second"), [("store", "another"), ("store", None), (None, "store")])
async def test_another_stores_thread_is_refused_until_it_is_updated_outside_a_run(files, first, second):
    await files.say(store=first)
    with pytest.raises(Refused, match="belong to another store"):
        await files.say(store=second)
    async with AsyncSqliteSaver.from_conn_string(str(files.folder / "own")) as saver:
        graph = StateGraph(MessagesState).add_node("model", lambda _: None).add_edge(START, "model").compile(saver)
        await graph.aupdate_state(THREAD, {"messages": [AIMessage("noted")]}, "model")
    assert texts(await files.say(store=second)) == ["hi", "done", "noted", "hi", "done"]


@pytest.mark.parametrize(("name", "cause"), [("store", "ahead of this one"), ("own", "behind the store")])
@pytest.mark.parametrize("paused", [False, True], ids=["between turns", "in a pause"])
async def test_either_one_restored_alone_is_refused(files, name, cause, paused):
    first = await files.say(*[turn(("a", "refund", {"amount": 300}))] * paused)
    files.copy(name, "old")

    async def go_on():
        async with files.harness(turn(("b", "refund", {"amount": 400}))) as harness:
            if pending := await harness.runs.pending():
                await harness.runs.approve(pending[0])
            if await harness.runs.list(state="live"):
                return await harness.runs.resume((await harness.runs.list())[0].id)
            return await harness.agents.invoke("shop", hello(), thread_id="t")

    assert first.interrupted == paused and (await go_on()).interrupted
    files.copy(name, "new")
    files.copy("old", name)
    with pytest.raises(Refused, match=cause):
        await go_on()
    assert files.paid == [300] * paused
    if name == "own":
        files.copy("new", name)
        await go_on()
        assert files.paid == [300] * paused + [400]


@pytest.mark.parametrize(("name", "cause"), [("store", "ahead of this one"), ("own", "behind the store")])
async def test_a_restore_within_one_step_is_refused(files, name, cause):
    def build(inputs):
        graph = StateGraph(MessagesState)
        for amount in (300, 400):

            async def pay(state, amount=amount):
                return {"messages": [AIMessage(await inputs.tools[0].ainvoke({"amount": amount}))]}

            graph.add_node(f"pay{amount}", pay).add_edge(START, f"pay{amount}")
        return graph

    options = {"definition": AgentDefinition(name="loop", version="1", build=build)}
    paused = await files.say(**options)
    files.copy(name, "old")
    async with files.harness(**options) as harness:
        await harness.runs.approve(paused.pending[0])
        assert (await harness.runs.resume(paused.run_id)).interrupted
    files.copy("old", name)
    async with files.harness(**options) as harness:
        with pytest.raises(Refused, match=cause):
            await harness.runs.resume(paused.run_id)
        assert (await harness.runs.get(paused.run_id)).state == "paused"


async def test_a_thread_from_before_positions_were_recorded_is_held_against_its_runs(files, monkeypatch):
    async def unrecorded(saver, context, runtime):
        return saver

    with monkeypatch.context() as patch:
        patch.setattr("cc2.runtime.adapters.langgraph.agents.graph_runtime.own_saver", unrecorded)
        await files.say()
        files.copy("own", "old")
        await files.say()
    with pytest.raises(Refused, match="another store"):
        await files.say(store="another")
    files.copy("own", "new")
    files.copy("old", "own")
    with pytest.raises(Refused, match="behind the store"):
        await files.say()
    files.copy("new", "own")
    assert len((await files.say()).messages) == 6


async def test_a_thread_whose_checkpoints_are_gone_is_refused(files):
    await files.say()
    (files.folder / "own").unlink()
    with pytest.raises(Refused, match="are missing"):
        await files.say()


async def test_a_thread_that_was_in_an_in_memory_saver_starts_afresh_with_a_warning(tmp_path, caplog):
    for life in range(2):
        async with TestHarness(store=tmp_path / "store.db") as harness:
            harness.register_agent(harness.agent(tool_loop(), checkpointer=InMemorySaver()))
            script(harness)
            for turns in (1, 2):
                assert len((await harness.agents.invoke("loop", hello(), thread_id="t")).messages) == 2 * turns
        assert caplog.text.count("starts afresh") == life


@pytest.mark.parametrize(("shared", "lengths"), [(True, [2, 4, 6, 8]), (False, [2, 2, 4, 4])])
async def test_two_agents_take_turns_on_a_thread(tmp_path, shared, lengths):
    savers = [InMemorySaver()] * 2 if shared else [InMemorySaver(), InMemorySaver()]
    async with TestHarness(store=tmp_path / "store.db") as harness:
        script(harness)
        for name, saver in zip("ab", savers, strict=True):
            harness.register_agent(harness.agent(replace(tool_loop(), name=name), checkpointer=saver))
        assert [len((await harness.agents.invoke(name, hello(), thread_id="t")).messages) for name in "abab"] == lengths


async def test_a_new_harness_resumes_what_only_the_checkpointer_knows_to_be_paused(files):
    async def ask_twice(state, tools):
        return {"messages": [AIMessage(f"{interrupt('one?')} {interrupt('two?')} {interrupt('three?')}")]}

    options = {"store": None, "definition": one_node(ask_twice)}
    await files.say(**options)
    async with files.harness(**options) as harness:
        with pytest.raises(NotFound, match="no paused run"):
            await harness.agents.invoke("shop", thread_id="other", resume="a")
        with pytest.raises(Refused, match="tenant"):
            await harness.agents.invoke("shop", thread_id="t", resume="x", tenant_id="south")
    async with files.harness(**options) as harness:
        assert (await harness.agents.invoke("shop", thread_id="t", resume="a")).resume_values() == ["two?"]
        assert (await harness.agents.invoke("shop", thread_id="t", resume="b")).resume_values() == ["three?"]
    async with files.harness(**options) as harness:
        assert (await harness.agents.invoke("shop", thread_id="t", resume="c")).text == "a b c"
        with pytest.raises(NotFound, match="no paused run"):
            await harness.agents.invoke("shop", thread_id="t", resume="d")


async def test_a_resume_value_in_a_new_harness_approves_nothing(files):
    await files.say(turn(("a", "refund", {"amount": 300})), store=None)
    async with files.harness(store=None) as harness:
        paused = await harness.agents.invoke("shop", thread_id="t", resume="yes")
        assert paused.pending and not files.paid
        await harness.runs.approve(paused.pending[0])
        assert ((await harness.runs.resume(paused.run_id)).text, files.paid) == ("done", [300])


async def test_a_new_harness_does_not_repeat_a_call_that_only_the_old_one_remembers(files):
    async def pay_then_ask(state, tools):
        await tools["refund"].ainvoke({"amount": 5})
        interrupt("more?")

    options = {"store": None, "definition": one_node(pay_then_ask)}
    await files.say(**options)
    async with files.harness(**options) as harness:
        with pytest.raises(Refused, match="could call it again"):
            await harness.agents.invoke("shop", thread_id="t", resume="no")
    assert files.paid == [5]


async def test_a_cancelled_run_is_not_resumed_from_the_checkpointer(files):
    async def ask(state, tools):
        interrupt("sure?")

    async with files.harness(store=None, definition=one_node(ask)) as harness:
        await harness.runs.cancel((await harness.agents.invoke("shop", hello(), thread_id="t")).run_id)
        with pytest.raises(NotFound, match="no paused run"):
            await harness.agents.invoke("shop", thread_id="t", resume="yes")
