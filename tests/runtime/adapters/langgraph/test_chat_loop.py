"""Malformed calls and `return_direct`, in the chat loop and in users' graphs."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage

from cc2.langgraph import HarnessMiddleware, LangGraphAgent
from tests.runtime.adapters.graphs import hello, refunding, script, tool_loop, turn

PROGRAM = """
agent :shop, runtime: "RUNTIME" do
  capability :refund
  govern do
    hard args.amount <= 100, on: [:refund]
    escalate when: args.amount == 99, on: [:refund]
  end
end
"""


def malformed(*good):
    broken = {"id": "bad", "name": "refund", "args": '{"amount": 5,,', "error": "not JSON"}
    return AIMessage("", tool_calls=turn(*good).tool_calls, invalid_tool_calls=[broken])


def answers_each_call(messages):
    """What a provider asks of a request."""
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        elif isinstance(message, AIMessage):
            waiting = [call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)]
    return not waiting


@pytest.fixture
def opened(harness, publish):
    async def opening(runtime, *responses, direct=False):
        model, refund = script(harness, *responses), refunding(paid := [])
        refund.return_direct = direct
        harness.install_tools(refund)
        harness.register_agent(harness.agent(tool_loop()))
        made = create_agent(model, [refund], middleware=[HarnessMiddleware()])
        harness.register_agent(LangGraphAgent.from_graph(made, name="made", version="1"))
        await publish(harness, PROGRAM.replace("RUNTIME", runtime))
        return model, paid

    return opening


@pytest.mark.parametrize("runtime", ["chat", "loop", "made"])
@pytest.mark.parametrize("good", [[], [("a", "refund", {"amount": 5})]], ids=["alone", "beside a good one"])
async def test_a_malformed_call_is_answered_and_the_thread_goes_on(harness, opened, runtime, good):
    model, paid = await opened(runtime, malformed(*good))
    first, second = [await harness.agents.invoke("shop", hello(), thread_id="t") for _ in range(2)]
    assert all(map(answers_each_call, model.calls)) and paid == [5] * len(good)
    assert (first.text, second.text) == ("done" if good or runtime != "loop" else None, "done")


async def test_a_model_that_writes_only_malformed_calls_is_not_asked_for_ever(harness, opened):
    model, _ = await opened("made", *(malformed() for _ in range(4)))
    assert (await harness.agents.invoke("shop", hello(), thread_id="t")).text is None
    assert len(model.calls) == 3
    assert (await harness.agents.invoke("shop", hello(), thread_id="t")).text == "done"
    assert all(map(answers_each_call, model.calls))


async def test_the_chat_loop_goes_on_from_a_malformed_call_that_was_never_answered(harness, opened):
    model, _ = await opened("chat")
    await harness.agents.invoke("shop", {"messages": ["pay", malformed(), "well?"]})
    assert answers_each_call(model.calls[0])


@pytest.mark.parametrize("runtime", ["chat", "made"])
async def test_no_half_of_a_surrogate_pair_reaches_the_model(harness, opened, runtime):
    model, _ = await opened(runtime, turn(("a", "refund", {"amount": 5, "currency": "é\ud83d"})))
    await harness.agents.invoke("shop", {"messages": ["pay \ud83d"]})
    asked, asking, _ = model.calls[-1]
    assert (asked.text, asking.tool_calls[0]["args"]["currency"]) == ("pay ?", "é?")


@pytest.mark.parametrize("runtime", ["chat", "made"])
@pytest.mark.parametrize("amount", [5, 99], ids=["at once", "after an approval"])
async def test_a_direct_result_is_the_answer(harness, opened, runtime, amount):
    model, _ = await opened(runtime, turn(("a", "refund", {"amount": amount})), direct=True)
    result = await harness.agents.invoke("shop", hello(), thread_id="t", idempotency_key="k")
    if result.interrupted:
        await harness.runs.approve(result.pending[0])
        result = await harness.runs.resume(result.run_id)
    again = await harness.agents.invoke("shop", hello(), thread_id="t", idempotency_key="k")
    assert (result.text, again.text, len(model.calls)) == (f"paid {amount} EUR", f"paid {amount} EUR", 1)


@pytest.mark.parametrize(
    "asking",
    [turn(("a", "refund", {"amount": 500})), malformed(("a", "refund", {"amount": 5}))],
    ids=["denied", "mixed"],
)
async def test_the_model_hears_of_a_direct_call_that_did_not_succeed(harness, opened, asking):
    await opened("chat", asking, direct=True)
    assert (await harness.agents.invoke("shop", hello())).text == "done"
