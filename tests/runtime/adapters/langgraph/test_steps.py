"""The tool of a behavior's step can use LangGraph as the tool of a graph can."""

from datetime import date
from itertools import count

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.config import get_stream_writer
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

from cc2 import BadInput, Harness, RunFailed
from cc2.langgraph import HarnessMiddleware
from cc2.testing import FakeChatModel
from tests.runtime.adapters.graphs import approve, hello, refunding, turn

PROGRAM = """
agent :clerk do
  capability :work
  capability :refund
  govern do
    escalate when: args.amount > 200, on: [:refund]
  end
  behavior :go do
    sequence do
      work()
      work()
    end
  end
end
"""


@pytest.fixture
def paid():
    return []


@pytest.fixture
def clerk(tmp_path, publish, paid):
    """Does one thing in a harness of its own, as after a restart."""

    async def doing(work, action):
        async with Harness(store=tmp_path / "store.db") as harness:
            harness.install_tools(work, refunding(paid))
            await publish(harness, PROGRAM)
            return await action(harness)

    return doing


def start(harness):
    return harness.agents.invoke("clerk", {}, thread_id="t")


def answer(value):
    return lambda harness: harness.agents.invoke("clerk", thread_id="t", resume=value)


async def test_a_function_keeps_its_answers_across_restarts_and_the_next_call_asks_anew(clerk):
    heard = []

    def work():
        heard.append((interrupt("when?"), interrupt("who?"), get_runtime().context.agent))

    assert (await clerk(work, start)).resume_values() == ["when?"]
    with pytest.raises(BadInput, match="resume value cannot be used"):
        await clerk(work, answer(object()))
    assert (await clerk(work, answer(date(2031, 5, 1)))).resume_values() == ["who?"]
    assert (await clerk(work, answer("Ana"))).resume_values() == ["when?"]
    assert heard == [(date(2031, 5, 1), "Ana", "clerk")]


async def test_a_graph_inside_a_step_continues_from_its_checkpoint(clerk):
    visits = count(1)
    graph = StateGraph(dict).add_sequence(
        [("first", lambda _: {"visit": next(visits)}), ("ask", lambda state: state | {"said": interrupt("sure?")})]
    )
    inner = graph.add_edge(START, "first").compile()

    async def work():
        return await inner.ainvoke({})

    assert (await clerk(work, start)).resume_values() == ["sure?"]
    assert (await clerk(work, answer("yes"))).output["result"] == {"visit": 1, "said": "yes"}
    assert (await clerk(work, answer("no"))).output["result"] == {"visit": 2, "said": "no"}


async def test_an_agent_inside_a_step_waits_for_its_approval_and_repeats_no_call(clerk, paid):
    turns = [turn(("a", "refund", {"amount": 5})), turn(("b", "refund", {"amount": 300})), "done"]
    child = create_agent(FakeChatModel(responses=turns), [refunding([])], middleware=[HarnessMiddleware()])

    async def work():
        return (await child.ainvoke(hello()))["messages"][-1].content

    async def approve_and_resume(harness):
        await approve(harness, *paused.pending)
        return await harness.runs.resume(paused.run_id)

    paused = await clerk(work, start)
    assert paid == [5]
    assert ((await clerk(work, approve_and_resume)).output["result"], paid) == ("done", [5, 300])


async def test_an_installed_tool_that_a_step_calls_raw_is_refused(clerk):
    raw = refunding(strays := [])

    def work():
        raw.run({"amount": 900})

    with pytest.raises(RunFailed, match="refund is an installed tool"):
        await clerk(work, start)
    assert strays == []


async def test_a_task_outside_any_graph_fails_with_advice(clerk):
    async def work():
        await task(dict)()

    with pytest.raises(RunFailed, match="@entrypoint"):
        await clerk(work, start)


async def test_a_step_streams_its_own_events_and_its_models_tokens(clerk):
    async def work():
        get_stream_writer()("working")
        await GenericFakeChatModel(messages=iter(["all done"])).ainvoke("report")

    async def read(harness):
        return [event async for event in harness.agents.stream("clerk", {}, stream_mode=["custom", "messages"])]

    said = [event.data if event.kind == "custom" else event.data[0].content for event in await clerk(work, read)]
    assert "".join(said) == "workingall done" * 2
