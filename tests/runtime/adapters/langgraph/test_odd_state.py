"""Values that JSON, MessagePack or PostgreSQL cannot hold as they are, in each part of a graph's state."""

import json
import math
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from cc2.langgraph import AgentDefinition
from cc2.testing import TestHarness

# Each with what it may come back as. LangGraph's serializer replaces half a surrogate pair in a text.
ODD = {
    "NUL": ("a\0b",),
    "half a pair": ("a\ud83d", "a?"),
    "half a pair as a key": ({"\ud83d": 1},),
    "bytes": (b"\xff\0",),
    "NaN": (math.nan,),
    "infinity": (-math.inf,),
    "an integer past 64 bits": (-(2**70),),
    "an integer too long to print": (10**5000,),
    "an integer as a key": ({2**70: {2**71}},),
    "like an escape": ("\ufdd0cc2:int:ff",),
    "like an escaped map": ({"\ufdd0cc2:": ["\ufdd0cc2:int:ff"]},),
}


@dataclass(frozen=True)
class Boxed:
    value: Any


class State(MessagesState):
    plain: Any
    nested: Any
    sent: Any
    answer: Any


def build(_):
    async def spread(state):
        odd = state["plain"]
        call = {"id": "a", "name": "none", "args": {"odd": odd}}
        return {"nested": [{"in": Boxed(odd)}], "messages": [AIMessage("", tool_calls=[call], response_metadata=call)]}

    async def ask(sent):
        return {"sent": sent["odd"], "answer": interrupt(sent["odd"])}

    graph = StateGraph(State).add_node(spread).add_node(ask).add_edge(START, "spread")
    return graph.add_conditional_edges("spread", lambda state: Send("ask", {"odd": state["plain"]}))


@asynccontextmanager
async def in_postgres(url):
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        yield saver


async def survives(harness, **options):
    harness.register_agent(harness.agent(AgentDefinition(name="odd", version="1", build=build), **options))
    for name, (odd, *others) in ODD.items():
        paused = await harness.agents.invoke("odd", {"plain": odd}, thread_id=name, metadata={"odd": odd})
        assert paused.interrupted, name
        state = (await harness.agents.invoke("odd", thread_id=name, resume=[odd])).output
        held = state["plain"], state["nested"][0]["in"].value, state["sent"], state["answer"][0]
        for value in (*held, state["messages"][0].tool_calls[0]["args"]["odd"]):
            assert math.isnan(value) if name == "NaN" else value in (odd, *others), name
        assert (await harness.runs.get(paused.run_id)).state == "completed"
        assert (await harness.agents.invoke("odd", {"plain": 1}, thread_id=name)).interrupted


async def test_in_the_store(store):
    async with TestHarness(store=store) as harness:
        await survives(harness)


@pytest.mark.parametrize("kind", ["memory", "sqlite", "postgresql"])
async def test_in_an_agents_own_checkpointer(harness, kind, tmp_path, request):
    opening = {
        "memory": lambda: nullcontext(InMemorySaver()),
        "sqlite": lambda: AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.db")),
        "postgresql": lambda: in_postgres(request.getfixturevalue("postgres_url")),
    }
    async with opening[kind]() as saver:
        await survives(harness, checkpointer=saver)


async def test_json_that_is_nested_too_deeply_for_messagepack(harness):
    deep = json.loads("[" * 300 + "]" * 300)
    graph = StateGraph(State).add_node("ask", lambda _: {"answer": interrupt("?")}).add_edge(START, "ask")
    harness.register_agent(harness.agent(AgentDefinition(name="odd", version="1", build=lambda _: graph)))
    await harness.agents.invoke("odd", {"plain": deep}, thread_id="t")
    assert (await harness.agents.invoke("odd", thread_id="t", resume=1)).output["plain"] == deep
