"""Approvals, tools' own interrupts, replay and cancelling, as LangGraph meets them."""

import asyncio
import datetime
import operator
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

from cc2 import RunCancelled, ThreadBusy
from cc2.langgraph import AgentDefinition, harness_tool_node
from tests.runtime.adapters.graphs import (
    SHOP,
    approve,
    deny,
    hello,
    one_node,
    refunding,
    replies,
    script,
    tool_loop,
    turn,
)

LARGE = ("large", "refund", {"amount": 500})


class Noted(MessagesState):
    notes: Annotated[list, operator.add]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(harness, publish, paid):
    async def opening(definition, *tools, **options):
        harness.install_tools(refunding(paid), *tools)
        harness.register_agent(harness.agent(definition, **options))
        await publish(harness, SHOP)
        return await harness.agents.invoke("shop", hello(), thread_id="t")

    return opening


async def answer(harness, value):
    return await harness.agents.invoke("shop", thread_id="t", resume=value)


async def test_a_resume_value_approves_nothing(harness, shop, paid):
    script(harness, turn(LARGE))
    paused = await shop(tool_loop())
    assert paused.interrupted and paused.resume_values()[0]["call"] == paused.pending[0].id
    for value in ("yes", True, {"approved": True}, {paused.interrupts[0].interrupt_id: "approve"}):
        assert (await answer(harness, value)).interrupted
    assert paid == []
    await approve(harness, paused.pending[0])
    assert ((await answer(harness, "no")).text, paid) == ("done", [500])


async def test_a_graph_waits_for_every_approval_and_goes_on_past_an_expiry(harness, publish, paid):
    terms = "> 200, approvals: 2, on: [:refund]\nescalate when: args.amount > 600, expires: seconds(0.2), on:"
    script(harness, turn(LARGE), turn(("larger", "refund", {"amount": 700})))
    harness.install_tools(refunding(paid))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, SHOP.replace("> 200, on:", terms).replace("1_000", "5_000"))
    paused = await harness.agents.invoke("shop", hello(), thread_id="t")
    for name in ("bo", "cy"):
        assert paid == []
        await harness.runs.approve(paused.pending[0], reviewer=name)
        paused = await harness.runs.resume(paused.run_id)
    await asyncio.sleep(0.25)
    done = await harness.runs.resume(paused.run_id)
    assert (done.text, paid) == ("done", [500]) and "has expired" in done.output["messages"][-2].content


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_command_given_as_input_resumes_the_paused_run_and_approves_nothing(harness, shop, paid, streamed):
    async def node(state, tools):
        return {"messages": [await tools["refund"].ainvoke({"amount": interrupt("how much?")})]}

    async def give(command, name="shop"):
        if streamed:
            return {event.run_id async for event in harness.agents.stream(name, command, thread_id="t")}
        return {(await harness.agents.invoke(name, command, thread_id="t")).run_id}

    paused = await shop(one_node(node))
    for command, name in ((Command(update=hello()), "shop"), (Command(resume=5), "loop")):
        with pytest.raises(ThreadBusy):
            await give(command, name)
    assert await give(Command(resume=500)) == await give(Command(resume="approve")) == {paused.run_id}
    assert paid == []
    await approve(harness, *await harness.runs.pending())
    await give(Command(resume=True))
    assert (paid, (await harness.runs.get(paused.run_id)).state) == ([500], "completed")


@pytest.mark.parametrize(("edited", "expected"), [(300, [300]), (5000, [])])
async def test_an_edited_call_is_judged_afresh(harness, shop, paid, edited, expected):
    script(harness, turn(LARGE))
    paused = await shop(tool_loop())
    await approve(harness, paused.pending[0], arguments={**paused.pending[0].arguments, "amount": edited})
    assert ((await harness.runs.resume(paused.run_id)).text, paid) == ("done", expected)


async def test_an_approval_does_not_fit_the_same_id_and_arguments_in_a_later_turn(harness, shop, paid):
    script(harness, turn(LARGE), turn(LARGE))
    first = await shop(tool_loop())
    await approve(harness, first.pending[0])
    second = await harness.runs.resume(first.run_id)
    assert paid == [500] and second.pending[0].id != first.pending[0].id


async def test_a_refused_call_routed_straight_to_the_tool_node_does_not_run(harness, shop, paid):
    def build(inputs):
        graph = StateGraph(MessagesState).add_node("ask", lambda _: {"messages": [turn(LARGE)]})
        graph.add_node("tools", ToolNode(inputs.tools)).add_node("again", lambda _: {"messages": [turn(LARGE)]})
        graph.add_node("tools_again", ToolNode(inputs.tools)).add_edge(START, "ask").add_edge("ask", "tools")
        return graph.add_edge("tools", "again").add_edge("again", "tools_again")

    result = await shop(AgentDefinition(name="loop", version="1", build=build))
    for _ in range(2):
        await deny(harness, result.pending[0])
        result = await harness.agents.invoke("shop", thread_id="t", resume=Command(resume="approve"))
    assert paid == [] and not result.interrupted and "too much" in result.messages[-1].text


@pytest.mark.parametrize("node", [harness_tool_node, ToolNode])
async def test_a_run_pauses_once_its_slow_siblings_have_ended_and_repeats_none(harness, shop, paid, node):
    counted = []

    async def count():
        await asyncio.sleep(0.02)
        counted.append(1)
        return len(counted)

    script(harness, turn(LARGE, ("a", "count", {}), ("a", "count", {})))
    paused = await shop(tool_loop(node), count)
    assert counted == [1, 1]
    await approve(harness, paused.pending[0])
    result = await harness.runs.resume(paused.run_id)
    assert (counted, paid, len(result.messages)) == ([1, 1], [500], 6)


async def test_direct_calls_keep_their_ids_and_values_across_a_resume(harness, shop, paid):
    def today():
        paid.append("today")
        return datetime.date(2026, 1, len(paid))

    async def direct(state, tools):
        days = [await tools["today"].ainvoke({}) for _ in range(2)]
        await tools["refund"].ainvoke({"amount": 500})
        return {"messages": [f"{days[0].day} {days[1].day} {interrupt('anything else?')}"]}

    paused = await shop(one_node(direct), today)
    await approve(harness, paused.pending[0])
    assert (await answer(harness, "meant for nobody")).resume_values() == ["anything else?"]
    assert ((await answer(harness, "no")).text, paid) == ("1 2 no", ["today", "today", 500])


async def test_each_tool_gets_its_own_answers_around_an_approval_and_is_charged_once(harness, shop, paid):
    @tool
    def survey(who: str) -> str:
        """Asks twice."""
        return f"{interrupt(f'{who} 1')}, {interrupt(f'{who} 2')}"

    script(harness, turn(("a", "survey", {"who": "a"}), LARGE, ("b", "survey", {"who": "b"})))
    result = await shop(tool_loop(), survey)
    asked = []
    while isinstance(question := result.resume_values()[0], str):
        asked.append(question)
        result = await answer(harness, question.upper())
    await approve(harness, result.pending[0])
    result = await harness.runs.resume(result.run_id)

    assert asked == ["a 1", "a 2", "b 1", "b 2"]
    assert [replies(result)[name].content for name in "ab"] == ["A 1, A 2", "B 1, B 2"]
    assert len([step for step in await harness.runs.steps(result.run_id) if step.tool == "survey"]) == 2


async def test_graphs_inside_sibling_tools_keep_their_own_checkpoints(harness, shop):
    inner = StateGraph(MessagesState).add_node(
        "ask", lambda state: {"messages": [interrupt(state["messages"][0].content)]}
    )
    inner = inner.add_edge(START, "ask").compile()

    @tool
    async def delegate(topic: str) -> str:
        """Runs a graph."""
        return " ".join(message.content for message in (await inner.ainvoke({"messages": [topic]}))["messages"])

    script(harness, turn(("a", "delegate", {"topic": "x"}), ("b", "delegate", {"topic": "y"})))
    result = await shop(tool_loop(), delegate)
    while result.interrupted:
        result = await answer(harness, result.resume_values()[0].upper())
    assert [replies(result)[name].content for name in "ab"] == ["x X", "y Y"]


@pytest.mark.parametrize("checkpointer", [None, False])
async def test_calls_in_a_subgraph_are_not_repeated(harness, shop, paid, checkpointer):
    def build(inputs):
        inner = StateGraph(MessagesState).add_node("tools", ToolNode(inputs.tools))
        inner.add_node("ask", lambda _: {"messages": [turn(("small", "refund", {"amount": 5}), LARGE)]})
        inner.add_edge(START, "ask").add_edge("ask", "tools")
        return StateGraph(MessagesState).add_node("inner", inner.compile(checkpointer)).add_edge(START, "inner")

    paused = await shop(AgentDefinition(name="loop", version="1", build=build))
    await approve(harness, paused.pending[0])
    assert not (await harness.runs.resume(paused.run_id)).interrupted and paid == [5, 500]


@pytest.mark.parametrize("replayed", [False, True])
async def test_commands_injection_and_artifacts_work_live_and_replayed(harness, shop, replayed):
    ran = []

    @tool
    def note(text: str, call: Annotated[str, InjectedToolCallId], seen: Annotated[list, InjectedState("messages")]):
        """Updates the state."""
        ran.append("note")
        return Command(update={"notes": [text], "messages": [ToolMessage(f"saw {len(seen)}", tool_call_id=call)]})

    @tool(response_format="content_and_artifact")
    async def chart(runtime: ToolRuntime, store: Annotated[object, InjectedStore()]):
        """Draws."""
        ran.append("chart")
        await store.aput(("charts",), runtime.tool_call_id, {"agent": runtime.context.agent})
        return "drawn", {"bytes": b"\x89PNG", "day": datetime.date(2026, 1, 2)}

    def plain(runtime: ToolRuntime):
        return {"messages": len(runtime.state["messages"])}

    calls = [("n", "note", {"text": "x", "seen": []}), ("c", "chart", {}), ("p", "plain", {}), *[LARGE] * replayed]
    script(harness, turn(*calls))
    result = await shop(tool_loop(state=Noted), note, chart, plain, store=(store := InMemoryStore()))
    if replayed:
        await approve(harness, result.pending[0])
        result = await harness.runs.resume(result.run_id)

    answers = replies(result)
    assert (sorted(ran), result.output["notes"], answers["n"].content) == (["chart", "note"], ["x"], "saw 2")
    assert answers["c"].artifact == {"bytes": b"\x89PNG", "day": datetime.date(2026, 1, 2)}
    assert (answers["p"].content, store.get(("charts",), "c").value) == ('{"messages": 2}', {"agent": "shop"})
    steps = await harness.runs.steps(result.run_id)
    assert [step.arguments for step in steps if step.tool == "note"] == [{"text": "x"}]


async def test_a_tool_hands_over_to_the_parent_graph(harness, shop):
    @tool
    def hand_over():
        """Leaves the subgraph."""
        return Command(graph=Command.PARENT, goto="other")

    def build(inputs):
        inner = StateGraph(MessagesState).add_node("tools", harness_tool_node(inputs.tools)).add_edge(START, "tools")
        graph = StateGraph(MessagesState).add_node("ask", lambda _: {"messages": [turn(("a", "hand_over", {}))]})
        graph.add_node("inner", inner.compile(), destinations=("other",))
        return (
            graph.add_node("other", lambda _: {"messages": ["taken"]}).add_edge(START, "ask").add_edge("ask", "inner")
        )

    assert (await shop(AgentDefinition(name="loop", version="1", build=build), hand_over)).text == "taken"


async def test_a_tool_may_call_a_gated_tool_that_pauses(harness, shop, paid):
    @tool
    async def settle_up(runtime: ToolRuntime) -> str:
        """Refunds twice."""
        refund = next(each for each in runtime.tools if each.name == "refund")
        return ", ".join([await refund.ainvoke({"amount": amount}) for amount in (5, 500)])

    script(harness, turn(("a", "settle_up", {})))
    paused = await shop(tool_loop(), settle_up)
    await approve(harness, paused.pending[0])
    result = await harness.runs.resume(paused.run_id)
    assert (replies(result)["a"].content, paid) == ("paid 5 EUR, paid 500 EUR", [5, 500])


async def test_after_a_paused_run_is_cancelled_the_next_turn_sees_a_result_for_each_call(harness, shop, paid):
    model = script(harness, turn(("small", "refund", {"amount": 5}), LARGE))
    paused = await shop(tool_loop())
    await harness.runs.cancel(paused.run_id, reason="enough", reviewer="reviewer")
    await harness.agents.invoke("shop", hello(), thread_id="t")

    *_, small, large, human = model.calls[-1]
    assert (small.content, large.tool_call_id, large.status, human.content) == ("paid 5 EUR", "large", "error", "hi")
    assert "cancel" in large.content and paid == [5]


async def test_cancelling_a_running_call_leaves_its_result_in_the_checkpoint(harness):
    started, saver = asyncio.Queue(), InMemorySaver()

    async def hang(runtime: ToolRuntime):
        started.put_nowait(runtime.context.run_id)
        await asyncio.Event().wait()

    script(harness, turn(("a", "hang", {}), ("b", "refund", {"amount": 5})))
    harness.install_tools(hang, refunding([]))
    harness.register_agent(harness.agent(tool_loop(), checkpointer=saver))
    running = asyncio.create_task(harness.agents.invoke("loop", hello(), thread_id="t"))
    await harness.runs.cancel(await started.get(), reason="enough", reviewer="reviewer")
    with pytest.raises(RunCancelled):
        await running

    messages = saver.get({"configurable": {"thread_id": "t"}})["channel_values"]["messages"]
    assert [message.tool_call_id for message in messages if isinstance(message, ToolMessage)] == ["a", "b"]
