"""A call is recognised whatever a checkpoint does to its arguments, and is never taken for another with its id."""

import datetime
import json
import os
import pickle
import subprocess
import sys
import time
import uuid
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from cc2.errors import Refused
from cc2.langgraph import AgentDefinition
from cc2.runtime.calls.values.identity import stable_form
from cc2.runtime.runs.errors import RunFailed
from cc2.testing import TestHarness
from tests.runtime.adapters.former_names import calls_named_as_released
from tests.runtime.adapters.graphs import approve, deny, hello, one_node, script, tool_loop, turn

BANK = """
agent :bank, runtime: "loop" do
  capability :wire
  govern do
    escalate when: args.amount > 100, on: [:wire]
  end
end
"""
HALF = "see you \ud83c"


@dataclass
class Parcel:
    tags: set
    size: tuple


class Address(BaseModel):
    lines: frozenset[str]


class Order(TypedDict):
    detail: Any


@pytest.fixture
def bank(publish):
    async def opening(harness, definition=None):
        wired = []

        async def wire(amount: int, detail: Any = None):
            wired.append(amount)
            return f"wired {amount}"

        harness.install_tools(wire)
        harness.register_agent(harness.agent(definition or tool_loop()))
        await publish(harness, BANK)
        return wired

    return opening


@pytest.fixture
async def durable(store):
    async with TestHarness(store=store) as started:
        yield started


def wiring(call_id, *amounts):
    return turn(*((call_id, "wire", {"amount": amount}) for amount in amounts))


def told(result):
    return [each.content if each.status == "success" else None for each in result.messages if each.type == "tool"]


async def small_then_large(state, tools):
    for amount in (5, 500):
        await tools["wire"].ainvoke({"amount": amount, "detail": state["detail"]})


async def finish(harness, paused):
    await approve(harness, *paused.pending)
    done = await harness.runs.resume(paused.run_id)
    assert not done.interrupted
    return done


texts = st.text(st.sampled_from("aé😀\0?\ud83d"), max_size=4)
leaves = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | texts


def nestings(leaves):
    keys = st.text("abc", max_size=2) | st.integers(0, 9)
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner))


@given(nestings(leaves | st.binary() | st.decimals(allow_nan=False) | st.dates() | st.sets(st.text("abc"))))
def test_the_stable_form_survives_a_checkpoint(value):
    serializer = JsonPlusSerializer()
    for copy in (serializer.loads_typed(serializer.dumps_typed([value])), pickle.loads(pickle.dumps([value]))):
        assert json.dumps(stable_form(copy)) == json.dumps(stable_form([value])) != "null"


@given(nestings(leaves))
def test_the_stable_form_survives_json(value):
    assert json.dumps(stable_form(json.loads(json.dumps([value])))) == json.dumps(stable_form([value]))


def test_the_stable_form_tells_different_values_apart():
    values = [None, True, 1, "1", 1.5, 2**70, 2**70 + 1, 10**5000, [1, 2], [2, 1], {"a": 1}, {"a": 2}, "😀", "😃"]
    values += [b"\xff", {"?": 1, "\ud83d": 2}, {"?": 2, "\ud83d": 2}, Parcel({1}, ()), Parcel({2}, ()), Decimal("1.5")]
    assert len({json.dumps(stable_form(value)) for value in values}) == len(values)


def test_the_stable_form_is_the_same_under_every_hash_seed():
    code = f"from {stable_form.__module__} import stable_form as f; "
    code += "print(f({k: {*'abcdef'} for k in {*'uvwxyz'}}))"
    seeded = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    printed = {subprocess.check_output([sys.executable, "-c", code], env=env) for env in seeded}
    assert len(printed) == 1 and b"'u': ['a', 'b'" in printed.pop()


async def test_a_models_call_with_half_a_character_runs_once(durable, bank):
    wired = await bank(durable)
    script(durable, turn(*((HALF, "wire", {"amount": amount, "detail": HALF}) for amount in (5, 500))))
    await finish(durable, await durable.agents.invoke("bank", hello()))
    assert wired == [5, 500]


async def test_a_nodes_calls_run_once_whatever_their_arguments_are_made_of(durable, bank):
    wired = await bank(durable, one_node(small_then_large, state=Order))
    at = datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC)
    mixed = [HALF, (1, (2,)), {8, 0, 16}, b"\xff", deque([at]), {"b": 1, "a": Decimal("1.10")}]
    details = [mixed, Parcel({"x", "y"}, (1, 2)), Address(lines={"a", "b"}), [2**80, (HALF,)], 1e23, -0.0]
    for detail in details:
        await finish(durable, await durable.agents.invoke("bank", {"detail": detail}))
    assert wired == [5, 500] * len(details)


@pytest.mark.parametrize("detail", ["plain", HALF, 2.0, {"a", "b", "c"}], ids=["text", "half", "float", "set"])
async def test_a_run_that_paused_under_the_released_names_repeats_no_call(harness, bank, detail):
    def reordered(arguments):
        return {**arguments, "detail": list(detail)[::-1]} if isinstance(detail, set) else arguments

    wired = await bank(harness, one_node(small_then_large, state=Order))
    with calls_named_as_released(reordered):
        paused = await harness.agents.invoke("bank", {"detail": detail})
    await finish(harness, paused)
    assert wired == [5, 500]


async def test_a_set_inside_an_argument_is_found_under_the_released_names(harness, bank):
    tags = {"a", "b", "c"}
    wired = await bank(harness, one_node(small_then_large, state=Order))
    with calls_named_as_released(lambda arguments: {**arguments, "detail": [{"tags": list(tags)[::-1]}]}):
        paused = await harness.agents.invoke("bank", {"detail": [{"tags": tags}]})
    await finish(harness, paused)
    assert wired == [5, 500]


@pytest.mark.parametrize("fresh", [uuid.uuid4, lambda: uuid.uuid4().hex, time.time, datetime.datetime.now])
async def test_a_node_that_makes_a_new_id_each_time_does_not_repeat_its_call(harness, bank, fresh):
    async def node(state, tools):
        await tools["wire"].ainvoke({"amount": 5, "detail": fresh()})
        await tools["wire"].ainvoke({"amount": 500})

    wired = await bank(harness, one_node(node))
    paused = await harness.agents.invoke("bank", hello())
    with pytest.raises(RunFailed, match="only an id or a time changed"):
        await finish(harness, paused)
    assert wired == [5]


@pytest.mark.parametrize("detail", [HALF, HALF + "\udf89"], ids=["one", "two"])
async def test_halves_in_a_channel_of_text_repeat_no_call(durable, bank, detail):
    wired = await bank(durable, one_node(small_then_large, state=Order))
    paused = await durable.agents.invoke("bank", {"detail": detail})
    await approve(durable, *paused.pending)
    await durable.runs.resume(paused.run_id)
    assert wired.count(5) == 1


async def test_calls_that_differ_only_in_lasting_ids_each_run_once(durable, bank):
    ids = [str(uuid.uuid4()) for _ in range(3)]

    async def node(state, tools):
        for amount, each in zip((5, 500, 5), ids, strict=True):
            await tools["wire"].ainvoke({"amount": amount, "detail": each})

    wired = await bank(durable, one_node(node))
    await finish(durable, await durable.agents.invoke("bank", hello()))
    assert wired == [5, 500, 5]


@pytest.mark.parametrize("call_id", ["same", "", None])
async def test_calls_that_share_an_id_each_have_their_own_approval_and_result(harness, bank, call_id):
    wired = await bank(harness)
    script(harness, wiring(call_id, 500, 7, 500), wiring(call_id, 500))
    paused = await harness.agents.invoke("bank", hello())
    await deny(harness, paused.pending[0])
    await approve(harness, paused.pending[1])
    again = await harness.runs.resume(paused.run_id)
    assert wired == [7, 500] and len(again.pending) == 1
    assert told(await finish(harness, again)) == [None, "wired 7", "wired 500", "wired 500"]


@pytest.mark.parametrize("call_id", ["same", None, HALF * 40], ids=["same", "none", "unstorable"])
async def test_after_a_cancel_each_call_that_shares_an_id_is_told_its_own_fate(durable, bank, call_id):
    await bank(durable)
    script(durable, wiring(call_id, 3), wiring(call_id, 500, 7, 3, 3))
    await durable.runs.cancel((await durable.agents.invoke("bank", hello(), thread_id="t")).run_id)
    after = await durable.agents.invoke("bank", hello(), thread_id="t")
    assert told(after) == ["wired 3", None, "wired 7", "wired 3", "wired 3"]


@pytest.mark.parametrize("between", [[], ["done"]], ids=["next turn", "next run"])
async def test_a_call_that_never_ran_does_not_get_the_result_of_an_equal_one(durable, bank, between):
    wired = await bank(durable)
    script(durable, wiring("same", 3), *between, wiring("same", 3))
    if between:
        await durable.agents.invoke("bank", hello(), thread_id="t")
    stream = durable.agents.stream("bank", hello(), thread_id="t", stream_mode="checkpoints")
    async for event in stream:
        if wired and "tools" in event.data["next"]:
            break
    await stream.aclose()
    assert told(await durable.agents.invoke("bank", hello(), thread_id="t")) == ["wired 3", None] and wired == [3]


async def test_a_call_that_was_made_a_step_before_its_answer_keeps_its_result(harness, bank):
    def build(inputs):
        async def ask(state):
            return {"messages": [wiring("same", 3)]}

        async def act(state):
            await inputs.tools[0].ainvoke(state["messages"][-1].tool_calls[0])

        async def report(state):
            raise OSError("no printer")

        return StateGraph(MessagesState).add_sequence([ask, act, report]).add_edge(START, "ask")

    await bank(harness, AgentDefinition(name="loop", version="1", build=build))
    with pytest.raises(OSError, match="printer"):
        await harness.agents.invoke("bank", hello(), thread_id="t")
    stream = harness.agents.stream("bank", hello(), thread_id="t", stream_mode="values")
    answers = [each for each in (await anext(stream)).data["messages"] if isinstance(each, ToolMessage)]
    await stream.aclose()
    assert [each.content for each in answers] == ["wired 3"]


async def test_a_call_under_the_released_names_is_not_matched_by_a_reused_id(harness, bank):
    await bank(harness)
    script(harness, wiring("same", 500, 7))
    with calls_named_as_released():
        await harness.runs.cancel((await harness.agents.invoke("bank", hello(), thread_id="t")).run_id)
    after = await harness.agents.invoke("bank", hello(), thread_id="t")
    assert ["outcome is unknown" in each.content for each in after.messages if each.type == "tool"] == [True, True]


async def test_going_on_is_refused_when_a_nodes_own_call_has_an_id_of_an_earlier_turn(harness, bank):
    async def pay_and_fail(state, tools):
        await tools["wire"].ainvoke(wiring("old", 3).tool_calls[0])
        raise OSError("no printer")

    wired = await bank(harness, one_node(pay_and_fail))
    earlier = [wiring("old", 1), ToolMessage("wired 1", tool_call_id="old"), ("ai", "done")]
    with pytest.raises(OSError, match="printer"):
        await harness.agents.invoke("bank", {"messages": earlier}, thread_id="t")
    with pytest.raises(Refused, match="could call wire again"):
        await harness.agents.invoke("bank", thread_id="t")
    assert wired == [3]
