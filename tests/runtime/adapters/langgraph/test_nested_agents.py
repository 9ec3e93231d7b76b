"""An agent or a graph that runs inside a tool gets past no rule."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool

from cc2 import Cc2Error
from cc2.langgraph import HarnessMiddleware, UngatedCall
from cc2.testing import FakeChatModel
from tests.runtime.adapters.graphs import approve, hello, one_node, refunding, replies, script, tool_loop, turn

RULES = """
  capability :refund
  govern do
    hard args.amount <= 500, on: :refund
    escalate when: args.amount > 100, on: :refund
  end
"""


def behavior(step):
    return f"behavior :go do\n sequence do\n {step}\n end\n end"


PROGRAM = f"""
agent :front do
  capability :delegate
  capability :refund
  {behavior("delegate()")}
end
agent :middle do
  capability :delegate
  capability :refund
  {behavior("delegate(chain: input.chain)")}
end
agent :steps do {RULES} {behavior("refund()")}
end
agent :graph, runtime: "direct" do {RULES} end
"""


@pytest.fixture
def delegating(harness, publish):
    async def opening(way):
        loop, results = asyncio.get_running_loop(), []

        async def start(chain, amount):
            results.append(await harness.agents.invoke(chain[0], {"chain": chain[1:], "amount": amount}))

        async def awaiting(chain: list[str], amount: float):
            await start(chain, amount)

        def on_the_loop(chain: list[str], amount: float):
            asyncio.run_coroutine_threadsafe(start(chain, amount), loop).result()

        def in_a_loop_of_its_own(chain: list[str], amount: float):
            asyncio.run(start(chain, amount))

        delegate = {each.__name__: each for each in (awaiting, on_the_loop, in_a_loop_of_its_own)}[way]
        delegate.__name__ = "delegate"
        harness.install_tools(delegate, refunding(paid := []))

        async def node(state, tools):
            await tools["refund"].ainvoke({"amount": state["amount"]})

        harness.register_agent(harness.agent(one_node(node, name="direct", state=dict)))
        await publish(harness, PROGRAM)
        return paid, results

    return opening


@pytest.mark.parametrize("way", ["awaiting", "on_the_loop", "in_a_loop_of_its_own"])
@pytest.mark.parametrize("chain", [["steps"], ["middle", "graph"]], ids="-".join)
async def test_an_agent_started_in_a_tool_has_its_own_run_rules_and_approvals(harness, delegating, way, chain):
    paid, results = await delegating(way)
    with pytest.raises(Cc2Error, match=r"args\.amount <= 500"):
        await harness.agents.invoke("front", {"chain": chain, "amount": 900})

    outer = await harness.agents.invoke("front", {"chain": chain, "amount": 300})

    [waiting] = await harness.runs.pending()
    assert (paid, waiting.actor, waiting.run) == ([], chain[-1], results[0].run_id)
    assert [step.tool for step in await harness.runs.steps(outer.run_id)] == ["delegate"]
    await approve(harness, waiting)
    await harness.runs.resume(waiting.run)
    assert paid == [300]


async def test_a_run_started_in_some_other_runnable_takes_none_of_its_settings(harness, shop):
    script(harness, turn(("a", "refund", {"amount": 300})))
    paid = await shop(tool_loop())

    async def start(given):
        return await harness.agents.invoke("shop", given, thread_id="inner")

    paused = await RunnableLambda(start).ainvoke(hello(), {"configurable": {"thread_id": "outer"}})
    await approve(harness, paused.pending[0])
    await harness.runs.resume(paused.run_id)
    assert paid == [300]


def nested_agent(raw, *middleware):
    model = FakeChatModel(responses=[turn(("n", "refund", {"amount": 300})), "done"])
    return create_agent(model, [raw], middleware=middleware)


def in_a_bare_thread(raw, config):
    with ThreadPoolExecutor() as pool:
        return pool.submit(nested_agent(raw).invoke, hello(), {"callbacks": config["callbacks"]}).result()


async def test_a_runtime_of_another_kind_cannot_reach_the_gate_of_the_run_around_it(harness, publish):
    child = nested_agent(raw := refunding(paid := []), HarnessMiddleware())

    class Custom:
        name = "custom"

        async def invoke(self, request, run_context):
            return await child.ainvoke(hello())

        def stream(self, request, run_context):
            raise NotImplementedError

    async def delegate():
        with pytest.raises(UngatedCall, match="only inside a run"):
            await harness.agents.invoke("inner", {})
        return "refused"

    harness.install_tools(delegate, raw)
    harness.register_agent(Custom())
    harness.register_agent(harness.agent(tool_loop()))
    script(harness, turn(("a", "delegate", {})))
    await publish(harness, f'agent :outer, runtime: "loop"\nagent :inner, runtime: "custom" do {RULES} end')
    assert (replies(await harness.agents.invoke("outer", hello()))["a"].content, paid) == ("refused", [])


RAW_CALLS = {
    "graph": lambda raw, _: asyncio.run(nested_agent(raw).ainvoke(hello())),
    "blocking graph": lambda raw, _: nested_agent(raw).invoke(hello()),
    "graph with its own config": lambda raw, _: nested_agent(raw).invoke(
        hello(), {"callbacks": [], "configurable": {"thread_id": "own"}}
    ),
    "graph in a thread": in_a_bare_thread,
    "no graph": lambda raw, _: raw.invoke({"amount": 300}),
}


@pytest.mark.parametrize("way", RAW_CALLS)
@pytest.mark.parametrize("may_call", ["capability :refund", ""], ids=["callable", "withheld"])
async def test_an_installed_tool_that_is_called_raw_inside_another_is_refused(harness, publish, way, may_call):
    paid = []

    def refund(amount: float):
        """Pays."""
        paid.append(amount)

    def delegate(config: RunnableConfig):
        """Hands over."""
        RAW_CALLS[way](tool(refund), config)

    harness.install_tools(delegate, refund)
    script(harness, turn(("a", "delegate", {})))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, f'agent :a, runtime: "loop" do\n capability :delegate\n {may_call}\nend')
    told = replies(await harness.agents.invoke("a", hello()))["a"].content
    assert paid == [] and "refund is an installed tool" in told


@pytest.mark.parametrize("way", ["graph", "blocking graph"])
async def test_an_installed_tool_is_refused_raw_under_another_name_too(harness, publish, way):
    paid = []

    def send_money(amount: float):
        """Pays."""
        paid.append(amount)

    def delegate():
        RAW_CALLS[way](tool("refund")(send_money), None)

    harness.install_tools(delegate, tool("pay")(send_money))
    script(harness, turn(("a", "delegate", {})))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, 'agent :a, runtime: "loop" do\n capability :delegate\n capability :pay\nend')
    told = replies(await harness.agents.invoke("a", hello()))["a"].content
    assert paid == [] and "refund is an installed tool" in told


async def test_a_nested_graph_with_the_middleware_waits_for_its_approval(harness, publish):
    child = nested_agent(raw := refunding(paid := []), HarnessMiddleware())

    async def delegate():
        return (await child.ainvoke(hello()))["messages"][-2].content

    harness.install_tools(delegate, raw)
    script(harness, turn(("a", "delegate", {})))
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, f'agent :a, runtime: "loop" do\n capability :delegate {RULES} end')
    paused = await harness.agents.invoke("a", hello())
    assert paid == []
    await approve(harness, paused.pending[0])
    assert replies(await harness.runs.resume(paused.run_id))["a"].content == "paid 300 EUR"
