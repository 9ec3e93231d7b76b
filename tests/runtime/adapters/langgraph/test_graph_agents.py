"""Wiring, the run context, checkpoints, Store, streaming, interrupts and the result."""

import asyncio
import subprocess
import sys
from typing import TypedDict

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from cc2.agent_spec import AgentSpec
from cc2.errors import BadInput, Refused
from cc2.langgraph import AgentDefinition, LangGraphAgent
from cc2.runtime.composition.api.capabilities import MODEL
from cc2.runtime.runs.contract import AgentRuntime
from cc2.testing import FakeChatModel
from tests.runtime.adapters.graphs import hello, one_node, refunding, script, tool_loop, turn


class Counter(TypedDict):
    count: int


def saying(text):
    return {"messages": [AIMessage(str(text))]}


async def asking(state, tools):
    return saying(f"you said {interrupt('proceed?')}")


async def test_a_registered_graph_runs_its_tools_and_reports_where_it_ran(harness):
    paid = []
    script(harness, turn(("a", "refund", {"amount": 5})))
    harness.install_tools(refunding(paid))
    agent = harness.agent(tool_loop(), checkpointer=InMemorySaver())
    harness.register_agent(agent)

    result = await harness.agents.invoke("loop", hello(), thread_id="t-1")

    assert isinstance(agent, AgentRuntime)
    assert paid == [5]
    assert [message.content for message in result.messages] == ["hi", "", "paid 5 EUR", "done"]
    assert (result.agent, result.thread_id, result.text, result.interrupted) == ("loop", "t-1", "done", False)
    assert result.generation_id == harness.current_generation.generation_id
    assert result.run_id and result.duration_seconds > 0 and result.metadata["snapshot_digest"]


async def test_a_spec_narrows_the_tools_and_its_revision_reaches_context_events_and_traces(harness):
    seen, traced = {}, []

    async def look(state, tools):
        context = get_runtime().context
        seen.update(snapshot=harness.run_snapshot(context).agent_identity, tools=context.tools, **vars(context))
        seen["built_with"] = list(tools)
        return saying("seen")

    class Tracer(AsyncCallbackHandler):
        async def on_chain_start(self, serialized, inputs, *, metadata, **_):
            traced.append((metadata["agent"], metadata["agent_revision"], metadata["generation_id"]))

    def spreadsheet() -> str:
        return "cells"

    harness.install_tools(spreadsheet, refunding([]))
    harness.register_agent(harness.agent(one_node(look, name="finance-graph"), config={"callbacks": [Tracer()]}))
    harness.agents.install(AgentSpec(name="finance", revision="17", runtime_ref="finance-graph", tools=["spreadsheet"]))

    result = await harness.agents.invoke("finance", hello(), thread_id="t", user_id="u", tenant_id="acme")
    assert (result.agent, result.agent_revision) == ("finance", "17")
    assert (seen["built_with"], list(seen["tools"]), seen["snapshot"]) == (
        ["spreadsheet"],
        ["spreadsheet"],
        "finance@17",
    )
    assert (seen["user_id"], seen["tenant_id"], seen["thread_id"], seen["run_id"]) == ("u", "acme", "t", result.run_id)
    assert set(traced) == {("finance", "17", result.generation_id)}
    events = [event async for event in harness.agents.stream("finance", hello())]
    assert [(event.kind, event.agent, event.agent_revision) for event in events] == [("updates", "finance", "17")]


async def test_a_node_keeps_the_model_of_its_generation_when_another_is_published(harness):
    entered, swapped = asyncio.Event(), asyncio.Event()

    async def slow(state, tools):
        entered.set()
        await swapped.wait()
        return {"messages": [await get_runtime().context.require_capability(MODEL).ainvoke("hi")]}

    harness.provide(MODEL, FakeChatModel(responses=["old"]))
    harness.register_agent(harness.agent(one_node(slow)))
    pinned = asyncio.create_task(harness.agents.invoke("loop", hello()))
    await entered.wait()
    harness.provide(MODEL, FakeChatModel(responses=["new"]))
    await harness.reconcile()
    swapped.set()
    assert ((await pinned).text, (await harness.agents.invoke("loop", hello())).text) == ("old", "new")


@pytest.mark.parametrize("saver", [InMemorySaver, lambda: None])
async def test_a_thread_remembers_and_other_threads_do_not(harness, saver):
    script(harness)
    harness.register_agent(harness.agent(tool_loop(), checkpointer=saver()))
    lengths = [len((await harness.agents.invoke("loop", hello(), thread_id=name)).messages) for name in "aab"]
    assert lengths == [2, 4, 2]


async def test_a_checkpointer_of_ones_own_requires_a_thread(harness):
    harness.register_agent(harness.agent(one_node(asking), checkpointer=InMemorySaver()))
    with pytest.raises(ValueError, match="thread_id"):
        await harness.agents.invoke("loop", hello())


async def test_nodes_reach_langgraphs_store(harness):
    async def remember(state, tools):
        await get_store().aput(("notes",), "last", {"text": state["messages"][-1].content})

    store = InMemoryStore()
    harness.register_agent(harness.agent(one_node(remember), store=store))
    await harness.agents.invoke("loop", hello())
    assert store.get(("notes",), "last").value == {"text": "hi"}


@pytest.mark.parametrize("answer", ["yes", False, {"choice": 2}, Command(resume="wrapped")])
async def test_an_interrupt_surfaces_and_is_resumed(harness, answer):
    harness.register_agent(harness.agent(one_node(asking), checkpointer=InMemorySaver()))
    paused = await harness.agents.invoke("loop", hello(), thread_id="t")
    assert paused.interrupted and paused.resume_values() == ["proceed?"] and list(paused.output) == ["messages"]

    result = await harness.agents.invoke("loop", thread_id="t", resume=answer)
    assert (result.text, result.run_id) == (f"you said {getattr(answer, 'resume', answer)}", paused.run_id)


async def test_an_ambiguous_resume_is_refused_and_the_run_stays_paused(harness):
    def build(_):
        graph = StateGraph(MessagesState)
        for name in ("left", "right"):
            graph.add_node(name, lambda state, name=name: saying(f"{name} {interrupt(name)}")).add_edge(START, name)
        return graph

    harness.register_agent(harness.agent(AgentDefinition(name="both", version="1", build=build)))
    paused = await harness.agents.invoke("both", hello(), thread_id="t")
    with pytest.raises(BadInput, match="2 interrupts"):
        await harness.agents.invoke("both", thread_id="t", resume="yes")
    with pytest.raises(BadInput, match="does not wait on"):
        await harness.agents.invoke("both", thread_id="t", resume={"0" * 32: "yes"})

    by_id = {each.interrupt_id: each.value.upper() for each in paused.interrupts}
    result = await harness.agents.invoke("both", thread_id="t", resume=by_id)
    assert sorted(message.content for message in result.messages[1:]) == ["left LEFT", "right RIGHT"]


async def test_an_interrupt_in_memory_with_no_thread_or_tool_says_what_it_needs(harness):
    harness.register_agent(harness.agent(one_node(asking)))
    paused = await harness.agents.invoke("loop", hello())
    assert paused.resume_values() == ["proceed?"]
    with pytest.raises(Refused, match="thread_id"):
        await harness.runs.resume(paused.run_id, resume="yes")


async def test_a_breakpoint_pauses_the_run(harness):
    builder = StateGraph(Counter).add_node("add", lambda state: {"count": state["count"] + 1}).add_edge(START, "add")
    harness.register_agent(LangGraphAgent.from_graph(builder.compile(interrupt_before=["add"]), name="g", version="1"))
    paused = await harness.agents.invoke("g", {"count": 1})
    assert paused.interrupted and paused.output == {"count": 1}
    assert (await harness.runs.resume(paused.run_id)).output == {"count": 2}


async def test_a_resume_is_refused_when_the_checkpoints_are_gone(harness):
    saver = InMemorySaver()
    harness.register_agent(harness.agent(one_node(asking), checkpointer=saver))
    paused = await harness.agents.invoke("loop", hello(), thread_id="t")
    saver.delete_thread("t")
    with pytest.raises(Refused, match="checkpoints"):
        await harness.agents.invoke("loop", thread_id="t", resume="yes")
    assert (await harness.runs.get(paused.run_id)).state == "paused"


async def test_stream_modes_come_from_the_constructor_or_the_call(harness):
    async def model(state, runtime):
        get_stream_writer()("thinking")
        return {"messages": [await runtime.context.require_capability(MODEL).ainvoke(state["messages"])]}

    harness.provide(MODEL, FakeChatModel(responses=["one two three"]))
    harness.register_agent(harness.agent(tool_loop(model=model), stream_mode=["custom", "updates"]))

    events = [event async for event in harness.agents.stream("loop", hello())]
    assert [event.kind for event in events] == ["custom", "updates"] and events[0].data == "thinking"
    tokens = [event async for event in harness.agents.stream("loop", hello(), thread_id="t", stream_mode="messages")]
    assert [(event.kind, event.data[0].content) for event in tokens] == [
        ("messages", t) for t in ("one ", "two ", "three")
    ]


async def test_a_caller_who_stops_reading_at_an_interrupt_finds_the_run_paused(harness):
    harness.register_agent(harness.agent(one_node(asking)))
    events = harness.agents.stream("loop", hello(), thread_id="t")
    assert (await anext(events)).data["__interrupt__"][0].value == "proceed?"
    await events.aclose()
    resumed = [event async for event in harness.agents.stream("loop", thread_id="t", resume="yes")]
    assert resumed[-1].data["only"]["messages"][0].content == "you said yes"


async def test_an_abandoned_stream_leaves_no_task_and_frees_its_thread(harness):
    async def endless(state, tools):
        get_stream_writer()("started")
        if state["messages"][-1].content == "hi":
            await asyncio.Event().wait()

    harness.register_agent(harness.agent(one_node(endless)))
    await harness.agents.invoke("loop", {"messages": ["warm"]})
    before = asyncio.all_tasks()
    events = harness.agents.stream("loop", hello(), thread_id="t", stream_mode="custom")
    await anext(events)
    await events.aclose()
    await asyncio.sleep(0)
    assert asyncio.all_tasks() <= before
    assert (await harness.agents.invoke("loop", {"messages": ["again"]}, thread_id="t")).messages[-1].text == "again"


async def test_the_output_follows_the_graphs_output_schema(harness):
    class Working(Counter):
        scratch: str

    def build(_):
        graph = StateGraph(Working, output_schema=Counter)
        return graph.add_node("n", lambda state: {"count": 2, "scratch": "x"}).add_edge(START, "n")

    harness.register_agent(harness.agent(AgentDefinition(name="g", version="1", build=build)))
    result = await harness.agents.invoke("g", {"count": 1})
    assert (result.output, result.messages, result.text) == ({"count": 2}, [], None)


async def test_an_agent_may_invoke_another_from_inside_a_node(harness):
    async def inner(state, tools):
        return saying(get_config()["metadata"]["agent"])

    async def outer(state, tools):
        return saying((await harness.agents.invoke("inner", {"messages": [HumanMessage("?")]})).text)

    harness.register_agent(harness.agent(one_node(inner, name="inner")))
    harness.register_agent(harness.agent(one_node(outer, name="outer")))
    result = await harness.agents.invoke("outer", hello(), thread_id="t")
    assert [message.content for message in result.messages] == ["hi", "inner"]


async def test_a_build_that_gives_no_graph_is_named(harness):
    harness.register_agent(harness.agent(AgentDefinition(name="g", version="1", build=lambda _: None)))
    with pytest.raises(BadInput, match="must return a StateGraph"):
        await harness.agents.invoke("g", {})
    with pytest.raises(BadInput, match="version"):
        AgentDefinition(name="g", version=1, build=print)


def test_without_the_extra_the_core_imports_and_the_adapter_names_it():
    program = """
import sys
sys.modules["langgraph"] = sys.modules["langchain_core"] = None
from cc2 import Harness
from cc2.errors import MissingExtraError
for name in ("cc2.langgraph", "cc2.testing"):
    try:
        __import__(name)
    except MissingExtraError as error:
        print(error.extra)
"""
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert shown.stdout.split() == ["langgraph", "langgraph"]
