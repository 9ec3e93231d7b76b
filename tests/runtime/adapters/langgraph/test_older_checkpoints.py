"""Threads whose checkpoints release 0.1.0 left in LangGraph's own checkpointers."""

import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from cc2.errors import Refused
from cc2.langgraph import AgentDefinition
from cc2.runtime.store.tables import CHECKPOINTS
from cc2.testing import TestHarness
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE, harness_on
from tests.runtime.adapters.leases import texts

THREAD = "undeclared tool"


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path / "store.db"


async def say(store):
    async with harness_on(store, [], "Again.") as harness:
        return texts(await harness.agents.invoke("support", "And now?", thread_id=THREAD))


def alter(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute(statement).rowcount


async def test_a_conversation_goes_on_and_then_needs_the_old_file_no_more(stored):
    old_file = stored.with_name("store.db.checkpoints")
    old_file.chmod(0o644)
    first = await say(stored)
    assert (first[0], first[-3:], old_file.stat().st_mode & 0o777) == (
        "Please help",
        ["Exported.", "And now?", "Again."],
        0o600,
    )
    old_file.unlink()
    assert await say(stored) == [*first, "And now?", "Again."]


async def test_a_conversation_is_refused_until_the_old_file_is_back(stored):
    old_file = stored.with_name("store.db.checkpoints")
    aside = old_file.rename(stored.with_name("aside"))
    with pytest.raises(Refused, match=r"store\.db\.checkpoints are missing"):
        await say(stored)
    aside.rename(old_file)
    assert (await say(stored))[0] == "Please help"


async def test_a_new_store_does_not_read_the_old_file(stored):
    stored.unlink()
    async with harness_on(stored, []) as harness:
        (program := stored.with_name("new.cc2")).write_text('agent :support, runtime: "chat" do\nend')
        await harness.publish(program)
    assert await say(stored) == ["And now?", "Again."]


async def test_checkpoints_of_a_run_that_the_store_does_not_know_are_refused(stored):
    alter(stored, f"UPDATE cc2_runs SET id = id || '0' WHERE thread_id = '{THREAD}'")
    with pytest.raises(Refused, match="belong to another store"):
        await say(stored)


async def test_checkpoints_that_went_on_past_the_stores_pause_are_refused(stored):
    alter(stored.with_name("store.db.checkpoints"), "DELETE FROM writes WHERE channel = '__interrupt__'")
    async with harness_on(stored, effects := []) as harness:
        (run,) = await harness.runs.list(thread_id="paused chat")
        await harness.runs.deny((await harness.runs.pending(run.id))[0])
        with pytest.raises(Refused, match="ahead of this one"):
            await harness.runs.resume(run.id)
        assert ((await harness.runs.get(run.id)).state, effects) == ("paused", [])


class State(MessagesState):
    delta: Annotated[list, DeltaChannel(lambda held, writes: [*held, *(each for write in writes for each in write)])]


def build(asked):
    async def think(state):
        asked.append("think")

    async def ask(state):
        return {"messages": [AIMessage(interrupt("sure?"))]}

    inner = StateGraph(MessagesState).add_sequence([think, ask]).add_edge(START, "think").compile()
    graph = StateGraph(State).add_node("count", lambda state: {"delta": [len(state["delta"])]}).add_node("inner", inner)
    return graph.add_edge(START, "count").add_edge("count", "inner")


@asynccontextmanager
async def old_place(url):
    if "://" not in url:
        async with AsyncSqliteSaver.from_conn_string(url + ".checkpoints") as saver:
            yield saver
        return
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        yield saver


@pytest.mark.parametrize("word", ["plain-word", "marker-90ab12"], ids=["in clear", "encrypted"])
async def test_a_pause_in_a_subgraph_goes_on_with_its_delta_channel(store_url, word):
    definition = AgentDefinition(name="loop", version="1", build=lambda _: build(asked))
    asked = []
    async with old_place(store_url) as saver, TestHarness(store=store_url) as harness:
        harness.redactor.add("marker-90ab12")
        harness.register_agent(harness.agent(definition, checkpointer=saver))
        await harness.agents.invoke("loop", {"messages": [word]}, thread_id="t")
        await harness.agents.invoke("loop", thread_id="t", resume="yes")
        await harness.agents.invoke("loop", {"messages": ["more"]}, thread_id="t")
        with harness.store.write() as tx:
            # As the migration leaves it.
            tx.run(CHECKPOINTS.delete())
            tx.run(CHECKPOINTS.insert().values(thread="t", kind="thread", position=0, changes=b""))

    async with TestHarness(store=store_url) as harness:
        harness.register_agent(harness.agent(definition))
        result = await harness.agents.invoke("loop", thread_id="t", resume="no")
        with harness.store.read() as tx:
            rows = b"".join(bytes(row.changes) for row in tx.all(CHECKPOINTS.select()))
    assert (texts(result), result.output["delta"], asked) == ([word, "yes", "more", "no"], [0, 1], ["think"] * 2)
    assert (word.encode() in rows) == (word == "plain-word")
