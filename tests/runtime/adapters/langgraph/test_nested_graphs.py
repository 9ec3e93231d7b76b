"""Graphs and tasks inside a node repeat no call when the node is retried or resumed, and lose none."""

from itertools import count

import pytest
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, Send

from cc2.langgraph import AgentDefinition, UngatedCall
from cc2.runtime.adapters.langgraph.tools.call_keys import CallKeys
from tests.runtime.adapters.former_names import calls_named_as_released
from tests.runtime.adapters.graphs import approve, hello, one_node, refunding, turn

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)
NESTINGS = [[None], [False], [True], [None, None], [False, None], [None, False], [False, False], [True, False, None]]


def around(node, **options):
    return StateGraph(MessagesState).add_node("node", node, **options).add_edge(START, "node")


def nested(graph, checkpointers, **options):
    """The checkpointers go from the outermost subgraph inwards. The options are for the top graph's node."""
    for checkpointer in reversed(checkpointers[1:]):
        graph = around(graph.compile(checkpointer))
    return around(graph.compile(checkpointers[0]), **options)


def paying(tools, *amounts):
    async def pay(_):
        for amount in amounts:
            await tools[0].ainvoke({"amount": amount})

    return pay


def failing_once():
    faults = [ConnectionError()]

    async def flaky(_):
        if faults:
            raise faults.pop()

    return flaky


def in_sequence(*nodes):
    named = [(f"step{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(MessagesState).add_sequence(named).add_edge(START, "step0")


def asking_for(amount):
    """As a model does, it gives each call a new id."""
    ids = count()
    return lambda _: {"messages": [turn((f"call{next(ids)}", "refund", {"amount": amount}))]}


@pytest.fixture(params=[None, "t"], ids=["no thread", "thread"])
def payments(request, harness, shop):
    async def running(build):
        paid = await shop(AgentDefinition(name="loop", version="1", build=lambda inputs: build(inputs.tools)))
        result = await harness.agents.invoke("shop", hello(), thread_id=request.param)
        if result.pending:
            await approve(harness, result.pending[0])
            result = await harness.runs.resume(result.run_id)
        assert not result.interrupted
        return paid

    return running


@pytest.mark.parametrize("checkpointers", NESTINGS, ids=str)
async def test_a_retry_and_then_a_resume_repeat_no_call(payments, checkpointers):
    def build(tools):
        flaky = failing_once()

        async def pay_and_fail(state):
            await paying(tools, 6, 6)(state)
            await flaky(state)

        inner = in_sequence(paying(tools, 5), pay_and_fail, paying(tools, 5, 500))
        return nested(inner, checkpointers, retry_policy=AT_ONCE)

    assert await payments(build) == [5, 6, 6, 5, 500]


@pytest.mark.parametrize("options", [{}, {"timeout": 60}], ids=["plain", "with a timeout"])
async def test_a_retried_subgraph_does_not_ask_its_model_again(payments, options):
    def build(tools):
        inner = in_sequence(asking_for(5), ToolNode(tools), failing_once()).compile()

        async def node(state):
            await inner.ainvoke(state, {"callbacks": []})

        return around(node if options else inner, retry_policy=AT_ONCE, **options)

    assert await payments(build) == [5]


@pytest.mark.parametrize("then", ["fails", "pauses"])
async def test_subgraphs_that_have_ended_do_not_run_again(payments, then):
    def build(tools):
        inner = in_sequence(asking_for(5), ToolNode(tools)).compile()
        afterwards = failing_once() if then == "fails" else paying(tools, 500)

        async def twice(state):
            for _ in range(2):
                await inner.ainvoke(state)
            await afterwards(state)

        return around(twice, retry_policy=AT_ONCE)

    assert await payments(build) == [5, 5, *[500] * (then == "pauses")]


async def test_the_tasks_of_a_retried_node_repeat_no_call(payments):
    def build(tools):
        flaky = failing_once()

        @task
        async def pay(amount):
            await paying(tools, amount)(None)
            if amount == 6:
                await flaky(None)

        async def node(_):
            for amount in (5, 5, 6):
                await pay(amount)

        return around(node, retry_policy=AT_ONCE)

    assert await payments(build) == [5, 5, 6]


@pytest.mark.parametrize("checkpointer", [None, False, True])
@pytest.mark.parametrize("way", ["loop", "fan"])
async def test_equal_calls_in_each_visit_to_a_subgraph_are_all_made(payments, way, checkpointer):
    def build(tools):
        visits = count(1)
        middle = StateGraph(MessagesState).add_node("visit", around(paying(tools, 5)).compile(checkpointer))
        if way == "fan":
            middle.add_conditional_edges(START, lambda state: [Send("visit", state)] * 3)
        else:
            middle.add_edge(START, "visit")
            middle.add_conditional_edges("visit", lambda _: "visit" if next(visits) < 3 else END)
        return nested(middle, [False])

    assert await payments(build) == [5, 5, 5]


@pytest.mark.parametrize("checkpointers", [[True], [None, None]], ids=str)
async def test_a_run_that_paused_under_release_0_1_0_repeats_no_call(harness, shop, checkpointers):
    def as_then(_, config):
        namespace, metadata = config["configurable"]["checkpoint_ns"], config["metadata"]
        return f"{namespace.rpartition(':')[0]} {metadata['langgraph_step']} {metadata['langgraph_path']} "

    def build(inputs):
        return nested(around(paying(inputs.tools, 5, 500)), checkpointers)

    paid = await shop(AgentDefinition(name="loop", version="1", build=build))
    with calls_named_as_released() as earlier:
        earlier.setattr(CallKeys, "task", as_then)
        paused = await harness.agents.invoke("shop", hello())
    await approve(harness, paused.pending[0])
    assert not (await harness.runs.resume(paused.run_id)).interrupted and paid == [5, 500]


@pytest.mark.parametrize("inside", ["node", "tool"])
async def test_a_run_started_inside_another_has_its_own_calls_and_its_own_guard(harness, shop, inside):
    raw = refunding(strays := [])

    async def inner(state, tools):
        below = around(paying([tools["refund"]], 5)).compile()
        await below.ainvoke(state, get_config())
        with pytest.raises(UngatedCall):
            await raw.arun({"amount": 5000})

    async def delegate():
        await harness.agents.invoke("inner", hello())

    async def outer(state, tools):
        for _ in range(2):
            await (delegate() if inside == "node" else tools["delegate"].ainvoke({}))

    harness.install_tools(delegate)
    harness.register_agent(harness.agent(one_node(inner, name="inner")))
    paid = await shop(one_node(outer))
    await harness.agents.invoke("shop", hello())
    assert (paid, strays) == ([5, 5], [])
