"""The checkpoints that the store keeps."""

import asyncio
import operator
import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from cc2 import RunLost
from cc2.langgraph import AgentDefinition, LangGraphAgent
from cc2.runtime.runs import checkpoint_log
from cc2.runtime.store.tables import CHECKPOINTS
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import hello, refunding, replies, script, tool_loop, turn
from tests.runtime.adapters.leases import SlowModel, freeze_heartbeat, take_away, texts


def rows(store):
    with store.read() as tx:
        return [bytes(row.changes) for row in tx.all(CHECKPOINTS.select().order_by(*CHECKPOINTS.primary_key))]


def register(harness, graph):
    harness.register_agent(harness.agent(AgentDefinition(name="loop", version="1", build=lambda _: graph)))


@pytest.fixture
def always_compacting(monkeypatch):
    monkeypatch.setattr(checkpoint_log, "SLACK_BYTES", -(10**9))


async def test_a_worker_that_has_lost_its_run_stores_nothing(store_url, monkeypatch):
    freeze_heartbeat(monkeypatch)
    slow = SlowModel()
    async with TestHarness(store=store_url) as frozen, TestHarness(store=store_url) as other:
        frozen.register_agent(frozen.agent(tool_loop(model=slow.answer)))
        other.register_agent(other.agent(tool_loop()))
        script(other, "fresh")
        waking = asyncio.create_task(frozen.agents.invoke("loop", hello(), thread_id="t"))
        await slow.asked.wait()
        await other.runs.resume(take_away(other.store, "t"))
        before = rows(other.store)

        slow.go.set()
        with pytest.raises(RunLost):
            await waking
        assert rows(other.store) == before
        assert texts(await other.agents.invoke("loop", hello(), thread_id="t")) == ["hi", "fresh", "hi", "done"]


class Growing(MessagesState):
    notes: Annotated[dict, operator.or_]
    story: str


def growing(nested):
    async def reply(state):
        more = random.Random(len(state["messages"])).randbytes(200).hex()
        return {"messages": [AIMessage(more)], "notes": {more: 1}, "story": state.get("story", "") + more}

    graph = StateGraph(Growing).add_node(reply).add_edge(START, "reply")
    return StateGraph(Growing).add_node("inner", graph.compile()).add_edge(START, "inner") if nested else graph


@pytest.mark.parametrize("nested", [False, True], ids=["a graph", "a subgraph"])
async def test_storage_keeps_in_proportion_to_the_state(harness, nested):
    register(harness, growing(nested))
    for turns in range(1, 61):
        result = await harness.agents.invoke("loop", hello(), thread_id="t")
        assert sum(map(len, rows(harness.store))) < 20_000 * turns + 50_000
    assert (len(result.messages), len(result.output["notes"]), len(result.output["story"])) == (120, 60, 24_000)


async def test_a_turn_stores_its_own_messages_in_four_commits(store_url, monkeypatch):
    monkeypatch.setattr(checkpoint_log, "LINGER_SECONDS", 60)
    async with TestHarness(store=store_url) as harness:
        harness.install_tools(refunding([]))
        harness.register_agent(harness.agent(tool_loop()))
        script(harness, "done", turn(("a", "refund", {"amount": 1})))
        await harness.agents.invoke("loop", {"messages": ["an early word"]}, thread_id="t")
        before = rows(harness.store)
        await harness.agents.invoke("loop", hello(), thread_id="t")
        added = rows(harness.store)[len(before) :]
    assert len(added) == 4 and b"an early word" in b"".join(before) and b"an early word" not in b"".join(added)


def extend(held, writes):
    return [*held, *(item for write in writes for item in write)]


class Mixed(TypedDict):
    messages: Annotated[list, add_messages]
    transcript: Annotated[list, TranscriptChannel]
    delta: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]
    fanned: Annotated[list, operator.add]
    move: str


def mixed():
    async def edit(state):
        messages, count = state["messages"], len(state["delta"])
        update = {"delta": [count], "transcript": [AIMessage(f"t{count}", id=f"t{count % 5}")]}
        if state["move"] == "change in place":
            messages[0].content += "!"
            messages[0].additional_kwargs.setdefault("marks", []).append(count)
            return update | {"messages": [messages[0]]}
        if state["move"] == "trim":
            return update | {"messages": [RemoveMessage(messages[0].id), AIMessage("trimmed", id=f"a{count}")]}
        return update

    async def fan(number):
        return {"fanned": [interrupt("which?") if number == "ask" else number], "delta": [number]}

    def route(state):
        return [Send("fan", each) for each in (1, "ask" if state["move"] == "ask" else 2)] + ["memory"]

    class Counting(TypedDict):
        fanned: list
        count: int

    # Synchronous, and with checkpoints that last from turn to turn.
    counter = StateGraph(Counting).add_node("add", lambda state: {"count": state.get("count", 0) + 1})
    counter = counter.add_edge(START, "add").compile(checkpointer=True)

    def memory(state):
        return {"fanned": [-counter.invoke({"fanned": []})["count"]]}

    graph = StateGraph(Mixed).add_node(edit).add_node(fan).add_node(memory)
    return graph.add_edge(START, "edit").add_conditional_edges("edit", route)


@pytest.mark.parametrize("slack", [-(10**9), 10**9], ids=["compacted", "never compacted"])
async def test_a_graph_comes_to_the_same_state_as_with_langgraphs_checkpointer(store, monkeypatch, slack):
    monkeypatch.setattr(checkpoint_log, "SLACK_BYTES", slack)
    reference, config = mixed().compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    moves = ["plain", "ask", "change in place", "trim"] * 3
    random.Random(1).shuffle(moves)
    async with TestHarness(store=store) as harness:
        register(harness, mixed())
        for number, move in enumerate(moves):
            given = [{"move": move, "messages": [HumanMessage(move, id=f"h{number}")]} for _ in range(2)]
            expected = await reference.ainvoke(given[0], config, durability="sync")
            result = await harness.agents.invoke("loop", given[1], thread_id="t")
            if move == "ask":
                expected = await reference.ainvoke(Command(resume=number), config)
                result = await harness.agents.invoke("loop", thread_id="t", resume=number)
            assert result.output == expected


async def test_a_node_can_read_its_runs_earlier_checkpoints(harness):
    async def look(state, config):
        saver, thread = config["configurable"]["__pregel_checkpointer"], {"configurable": {"thread_id": "t"}}
        steps = [each.metadata["step"] async for each in saver.alist(thread)]
        loops = [each.metadata["step"] for each in saver.list(thread, filter={"source": "input"}, limit=1)]
        return {"messages": [AIMessage(f"{steps} {loops}")]}

    graph = StateGraph(MessagesState).add_sequence([("first", lambda _: None), look]).add_edge(START, "first")
    register(harness, graph)
    assert (await harness.agents.invoke("loop", hello(), thread_id="t")).text == "[1, 0, -1] [-1]"


async def test_compaction_spares_what_answers_an_open_call(harness, always_compacting):
    def build(inputs):
        async def model(state):
            first = len(state["messages"]) == 1
            return {"messages": [turn(("a", "refund", {"amount": 5})) if first else AIMessage("done")]}

        async def pay(state):
            if state["messages"][-1].tool_calls:
                await inputs.tools[0].ainvoke(state["messages"][-1].tool_calls[0])

        async def breaks(state):
            if state["messages"][-1].tool_calls:
                raise ValueError("broken")

        return StateGraph(MessagesState).add_sequence([model, pay, breaks]).add_edge(START, "model")

    harness.install_tools(refunding([]))
    harness.register_agent(harness.agent(AgentDefinition(name="loop", version="1", build=build)))
    with pytest.raises(ValueError, match="broken"):
        await harness.agents.invoke("loop", hello(), thread_id="t")
    assert replies(await harness.agents.invoke("loop", hello(), thread_id="t"))["a"].text == "paid 5 EUR"


async def test_a_tasks_result_is_stored_before_the_call_that_uses_it(store_url, monkeypatch):
    monkeypatch.setattr(checkpoint_log, "LINGER_SECONDS", 60)
    stored = []

    async def send(word: str):
        stored.append(word.encode() in b"".join(rows(harness.store)))

    def build(inputs):
        @task
        async def choose():
            return "a chosen word"

        @entrypoint()
        async def flow(_):
            return await inputs.tools[0].ainvoke({"word": await choose()})

        return flow

    async with TestHarness(store=store_url) as harness:
        harness.install_tools(send)
        harness.register_agent(LangGraphAgent(AgentDefinition(name="flow", version="1", build=build)))
        await harness.agents.invoke("flow", "go")
    assert stored == [True]


async def test_a_thread_that_comes_to_hold_a_secret_keeps_nothing_in_clear(store_url):
    async with TestHarness(store=store_url) as harness:
        harness.redactor.add("marker-77c1e0")
        harness.register_agent(harness.agent(tool_loop()))
        script(harness)
        await harness.agents.invoke("loop", {"messages": ["an early word"]}, thread_id="t")
        assert b"an early word" in b"".join(rows(harness.store))
        for _ in range(2):
            result = await harness.agents.invoke("loop", {"messages": ["use marker-77c1e0"]}, thread_id="t")
        stored = b"".join(rows(harness.store))
    assert len(result.messages) == 6 and b"an early word" not in stored and b"marker-77c1e0" not in stored
