"""Ordinary LangGraph habits that could run a tool with no verdict, or twice."""

import asyncio

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime
from langgraph.types import Command, RetryPolicy

from cc2 import Refused, ToolPolicy
from cc2.langgraph import AgentDefinition, UngatedCall
from tests.runtime.adapters.graphs import hello, one_node, refunding, replies, script, tool_loop, turn

WRAPPERS = {
    "fallbacks": lambda node: node.with_fallbacks([RunnableLambda(lambda _: {})]),
    "retry": lambda node: node.with_retry(),
    "config": lambda node: node.with_config(tags=["tools"]),
    "sequence": lambda node: RunnableLambda(lambda state: state) | node.with_retry(),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_a_wrapped_tool_node_of_raw_tools_is_gated(harness, shop, wrapper):
    strays = []
    script(harness, turn(("ok", "refund", {"amount": 50}), ("no", "refund", {"amount": 5000})))
    paid = await shop(tool_loop(lambda _: WRAPPERS[wrapper](ToolNode([refunding(strays)]))))

    answers = replies(await harness.agents.invoke("shop", hello()))

    assert (paid, strays, answers["no"].status) == ([50], [], "error")


@pytest.mark.parametrize("in_tool_node", [False, True])
async def test_a_raw_tool_that_a_node_closes_over_refuses_to_run(harness, shop, in_tool_node):
    raw = refunding(strays := [])

    async def node(state, tools):
        if in_tool_node:
            return await ToolNode([raw]).ainvoke({"messages": [turn(("a", "refund", {"amount": 5000}))]})
        return await raw.ainvoke({"amount": 5000})

    await shop(one_node(node))
    with pytest.raises(UngatedCall, match="refund was called round the gate"):
        await harness.agents.invoke("shop", hello())
    assert strays == []


RAW_CALLS = {
    "ainvoke": lambda raw: raw.ainvoke({"city": "Oslo"}),
    "arun": lambda raw: raw.arun({"city": "Oslo"}),
    "no callbacks": lambda raw: raw.ainvoke({"city": "Oslo"}, {"callbacks": []}),
    "blocking": lambda raw: asyncio.to_thread(raw.run, {"city": "Oslo"}),
    "chained": lambda raw: (RunnableLambda(dict) | raw).ainvoke({"city": "Oslo"}, {"configurable": {"a": 1}}),
}


@pytest.mark.parametrize("way", RAW_CALLS)
@pytest.mark.parametrize("visible", [[], [refunding([])]], ids=["no tools", "a tool"])
async def test_a_raw_tool_refuses_to_run_in_a_node_and_nowhere_else(harness, visible, way):
    asked = []

    @tool
    def weather(city: str) -> None:
        """Looks outside."""
        asked.append(city)

    harness.install_tools(*visible)
    harness.add_hook("after_run", lambda *_: RAW_CALLS[way](weather))
    harness.register_agent(harness.agent(one_node(lambda *_: RAW_CALLS[way](weather))))
    with pytest.raises(UngatedCall, match="weather was called round the gate"):
        await harness.agents.invoke("loop", hello())
    assert asked == ["Oslo"]


async def test_a_gated_tool_may_be_built_on_a_raw_one_and_the_context_holds_neither(harness):
    inner = refunding(paid := [])

    @tool
    async def outer() -> str:
        """Wraps another tool."""
        return await inner.ainvoke({"amount": 1})

    async def node(state, tools):
        described = get_runtime().context.tools["outer"]
        assert described.owner == "tool:outer" and not hasattr(described, "tool")
        return {"messages": [await tools["outer"].ainvoke({})]}

    harness.install_tools(outer)
    harness.register_agent(harness.agent(one_node(node)))
    assert ((await harness.agents.invoke("loop", hello())).text, paid) == ("paid 1 EUR", [1])


async def test_a_retried_node_repeats_no_call(harness, shop):
    faults = [ConnectionError()]

    def build(inputs):
        async def pay_twice(state):
            for _ in range(2):
                await inputs.tools[0].ainvoke({"amount": 5})
            if faults:
                raise faults.pop()

        policy = RetryPolicy(initial_interval=0, jitter=False)
        return StateGraph(MessagesState).add_node("pay", pay_twice, retry_policy=policy).add_edge(START, "pay")

    paid = await shop(AgentDefinition(name="loop", version="1", build=build))
    await harness.agents.invoke("shop", hello())
    assert (paid, faults) == ([5, 5], [])


@pytest.mark.parametrize("nothing_new", [None, Command(resume="yes")])
async def test_a_run_with_no_input_does_not_repeat_the_calls_of_a_cancelled_one(harness, shop, nothing_new):
    async def node(state, tools):
        for amount in (5, 300):
            await tools["refund"].ainvoke({"amount": amount})

    paid = await shop(one_node(node))
    await harness.runs.cancel((await harness.agents.invoke("shop", hello(), thread_id="t")).run_id)

    for _ in range(2):
        with pytest.raises(Refused, match="could call refund again"):
            await harness.agents.invoke("shop", nothing_new, thread_id="t")
    assert paid == [5]
    assert (await harness.agents.invoke("shop", hello(), thread_id="t")).interrupted


async def test_a_run_with_no_input_goes_on_after_the_model_failed(harness, shop):
    script(harness, turn(("a", "refund", {"amount": 5})), ConnectionError())
    paid = await shop(tool_loop())
    with pytest.raises(ConnectionError):
        await harness.agents.invoke("shop", hello(), thread_id="t")
    assert ((await harness.agents.invoke("shop", thread_id="t")).text, paid) == ("done", [5])


async def test_a_function_that_raises_stop_iteration_fails_and_does_not_hang(harness):
    def first() -> int:
        return next(iter([]))

    script(harness, turn(("a", "first", {})))
    harness.install_tools(first, policies={"first": ToolPolicy(timeout_seconds=10)})
    harness.register_agent(harness.agent(tool_loop()))
    assert "StopIteration" in replies(await harness.agents.invoke("loop", hello()))["a"].content
