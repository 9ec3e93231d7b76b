"""A call that timed out or was cancelled may have taken effect: it can be settled, and a repeat waits for a person."""

import asyncio
import sys
import threading
import uuid
from contextlib import nullcontext, suppress
from typing import Annotated

import httpx
import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, interrupt
from pydantic import Field

from cc2 import ToolPolicy
from cc2.errors import Refused
from cc2.langgraph import AgentDefinition, ToolCallError
from cc2.runtime.adapters.langgraph.tools.gated_tools import unknown_tool
from cc2.runtime.runs.errors import RunCancelled, RunFailed
from cc2.runtime.runs.lifecycle import release
from cc2.runtime.store.audit import verification
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import approve, deny, hello, one_node, script, tool_loop, turn

POST = """
fact [:mailed, :open]

agent :post, runtime: "loop" do
  capability :mail, args: [copies: :number], sets: [:mailed]
  capability :track, repeatable: true
  capability :unlock, sets: [:open]
  capability :lock, clears: [:open]
  capability :delegate
  govern do
    hard total(:mail, :copies) <= 100, on: [:mail]
    escalate when: args.copies == 20, on: [:mail]
  end
end

agent :clerk do
  capability :mail
  behavior :send, triggers_on: [:send] do
    sequence do
      mail(to: "ana", copies: 1)
    end
  end
end

agent :porter do
  capability :unlock, sets: [:open]
end

coalition :opening, agents: [:porter] do
  ensure open()
end
"""
HASTY = ToolPolicy(timeout_seconds=0.05)


class Office:
    """Each tool has its effect, and then meets the next of `troubles`: an error, or a wait that never ends."""

    def __init__(self, harness):
        self.harness, self.effects, self.troubles, self.reached = harness, [], ["hang"], asyncio.Event()

    async def act(self, effect):
        self.effects.append(effect)
        self.reached.set()
        trouble = self.troubles.pop(0) if self.troubles else None
        if isinstance(trouble, Exception):
            raise trouble
        if trouble:
            await asyncio.Event().wait()
        return "done"

    def install(self, policy=HASTY):
        async def mail(
            to: str, copies: float, key: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)], note: str = ""
        ):
            return await self.act(to)

        async def track():
            return await self.act("track")

        async def unlock():
            return await self.act("unlock")

        async def lock():
            return await self.act("lock")

        async def delegate():
            return (await self.harness.agents.invoke("clerk", {})).output

        hasty = dict.fromkeys(("mail", "track", "unlock"), policy)
        self.harness.install_tools(mail, track, unlock, lock, delegate, policies=hasty)

    async def chat(self, *turns):
        script(self.harness, *turns)
        return await self.harness.agents.invoke("post", hello(), thread_id="t")

    async def resume(self, paused):
        return await self.harness.runs.resume(paused.run_id)


class Idle:
    name = "idle"

    async def invoke(self, request, run_context): ...

    def stream(self, request, run_context): ...


async def opened(harness, publish):
    office = Office(harness)
    office.install()
    harness.register_agent(harness.agent(tool_loop()))
    await publish(harness, POST)
    return office


@pytest.fixture
async def office(store, publish):
    """On each kind of store."""
    async with TestHarness(store=store) as harness:
        yield await opened(harness, publish)


@pytest.fixture
async def quick(harness, publish):
    return await opened(harness, publish)


def calling(tool, **arguments):
    return turn((uuid.uuid4().hex, tool, arguments))


def mailing(to="ana", copies=1, **more):
    return calling("mail", to=to, copies=copies, **more)


def told(result):
    return [each.content for each in result.messages if each.type == "tool"]


async def test_the_model_is_told_and_a_person_can_settle_it_after_the_run(office):
    runs = office.harness.runs
    done = await office.chat(mailing())
    assert told(done) == ["mail timed out after 0.05 s. Its outcome is unknown: it may have taken effect"]
    assert not done.interrupted and done.facts["mailed"] is None
    [unknown] = await runs.pending()
    with pytest.raises(Refused, match="settle"):
        await runs.approve(unknown)
    await runs.settle(done.run_id, happened=True, result="sent")
    assert await runs.pending() == [] and (await office.chat()).facts["mailed"] is True
    assert not (await office.chat(mailing())).interrupted and office.effects == ["ana", "ana"]


@pytest.mark.parametrize("later_run", [False, True], ids=["same run", "later run"])
@pytest.mark.parametrize(
    ("answer", "effects", "said"),
    [("approve", 2, "done"), ("deny", 1, "too much"), ("happened", 1, 'returned "sent"'), ("did not", 2, "done")],
)
async def test_a_repeat_waits_for_either_answer(office, later_run, answer, effects, said):
    harness = office.harness
    if later_run:
        await office.chat(mailing())
    paused = await office.chat(*(mailing() for _ in range(1 if later_run else 2)))
    repeat, unknown = paused.pending
    assert (repeat.rule, unknown.state) == ("repeat", "unknown") and unknown.id in repeat.sentence
    assert (await office.resume(paused)).interrupted and office.effects == ["ana"]
    if answer in ("approve", "deny"):
        await getattr(harness.runs, answer)(paused.run_id, reason="too much")
    else:
        await harness.runs.settle(unknown, happened=answer == "happened", result="sent" if effects == 1 else None)
    assert (await harness.runs.get(paused.run_id)).ready
    done = await office.resume(paused)
    assert not done.interrupted and len(office.effects) == effects and said in told(done)[-1]
    assert verification.verify(harness.store).ok


@pytest.mark.parametrize(
    ("again", "waits"),
    [
        ({"to": " ANA", "copies": 1.0}, True),
        ({"note": "second try"}, True),
        ({"to": "ana-again"}, True),
        ({"to": "The Front Desk"}, True),
        ({"to": "bo"}, False),
        ({"copies": 2}, False),
    ],
)
async def test_a_repeat_is_told_by_the_arguments_that_are_declared_or_required(quick, again, waits):
    assert (await quick.chat(mailing(note="first try"), mailing(**again))).interrupted is waits


@pytest.mark.parametrize(("to", "waits"), [(["bo", "ana"], True), (["bo"], True), (["cy"], False)])
async def test_a_reworded_call_is_a_repeat_where_no_arguments_are_declared(quick, to, waits):
    async def unlock(to: list[str], text: str, reference: str = ""):
        return await quick.act("unlock")

    quick.harness.install_tools(unlock, policies={"unlock": HASTY})
    first = calling("unlock", to=["ana", "bo"], text="Come in", reference="a")
    result = await quick.chat(first, calling("unlock", to=to, text="Please enter", reference="b"))
    assert result.interrupted is waits and len(quick.effects) == 2 - waits


@pytest.mark.parametrize("reported", [False, True], ids=["handled", "reported"])
async def test_a_timeout_that_the_tool_turns_into_an_error_message_is_unknown(quick, reported):
    async def unlock():
        """Opens the door."""
        quick.effects.append("unlock")
        if reported:
            return ToolMessage("the lock timed out", status="error", tool_call_id="any")
        raise ToolException("try later") from TimeoutError()

    quick.harness.install_tools(StructuredTool.from_function(coroutine=unlock, handle_tool_error=True))
    paused = await quick.chat(calling("unlock"), calling("unlock"))
    assert paused.interrupted and "outcome is unknown" in told(paused)[0] and quick.effects == ["unlock"]


@pytest.mark.parametrize("happened", [True, False])
async def test_a_run_with_no_thread_that_is_started_again_waits(office, happened):
    agents, runs = office.harness.agents, office.harness.runs
    with pytest.raises(RunFailed, match="outcome is unknown"):
        await agents.invoke("clerk", {}, tenant_id="north")
    paused = await agents.invoke("clerk", {}, tenant_id="north")
    repeat, unknown = paused.pending
    assert repeat.rule == "repeat" and office.effects == ["ana"]
    for other in ({"tenant_id": "south"}, {"tenant_id": "north", "user_id": "bo"}):
        assert not (await agents.invoke("clerk", {}, **other)).interrupted
    office.effects.clear()
    await runs.settle(unknown, happened=happened)
    assert (await runs.get(paused.run_id)).ready
    with pytest.raises(RunFailed, match="took effect") if happened else nullcontext():
        await office.resume(paused)
    assert office.effects == ([] if happened else ["ana"])
    assert not (await agents.invoke("clerk", {}, tenant_id="north")).interrupted


async def test_a_hook_that_changes_each_call_does_not_hide_a_repeat(quick):
    quick.harness.add_hook("before_tool", lambda call: {**call.arguments, "to": uuid.uuid4().hex})
    assert (await quick.chat(mailing(), mailing())).interrupted and len(quick.effects) == 1


async def test_a_repeatable_call_is_made_again_at_once(quick):
    done = await quick.chat(calling("track"), calling("track"))
    assert not done.interrupted and quick.effects == ["track", "track"] and "unknown" in told(done)[0]


async def test_an_approval_is_for_one_repeat(quick):
    quick.troubles *= 2
    paused = await quick.chat(mailing(), mailing(), mailing())
    await approve(quick.harness, paused.pending[0])
    again = await quick.resume(paused)
    assert [step.state for step in again.pending] == ["waiting", "unknown", "unknown"] and len(quick.effects) == 2
    await quick.harness.runs.settle(again.pending[1], happened=False)
    assert (await quick.resume(paused)).interrupted and len(quick.effects) == 2


async def test_an_approval_that_was_given_before_the_timeout_does_not_cover_the_repeat(quick):
    paused = await quick.chat(turn(*((name, "mail", {"to": "ana", "copies": 20}) for name in "ab")))
    for step in paused.pending:
        await approve(quick.harness, step)
    again = await quick.resume(paused)
    assert quick.effects == ["ana"] and "it repeats" in again.pending[0].sentence


async def test_a_model_that_has_not_heard_of_a_settlement_cannot_repeat_the_call(quick):
    paused = await quick.chat(mailing(), mailing("bo", 20), mailing())
    [waiting] = paused.pending
    await quick.harness.runs.settle(paused.run_id, happened=True)
    assert not (await quick.harness.runs.get(paused.run_id)).ready
    await deny(quick.harness, waiting)
    assert "found to have taken effect" in (await quick.resume(paused)).pending[0].sentence
    assert quick.effects == ["ana"]


async def test_a_call_that_timed_out_does_not_hold_up_a_resume(quick):
    paused = await quick.chat(
        turn(("a", "mail", {"to": "ana", "copies": 1}), ("b", "mail", {"to": "bo", "copies": 20}))
    )
    await approve(quick.harness, *paused.pending)
    done = await quick.resume(paused)
    assert "unknown" in told(done)[0] and quick.effects == ["ana", "bo"]
    await quick.harness.runs.settle(done.run_id, happened=True)


@pytest.mark.parametrize("happened", [None, True, False])
async def test_limits_keep_counting_it(quick, happened):
    done = await quick.chat(mailing(copies=60))
    if happened is not None:
        await quick.harness.runs.settle(done.run_id, happened=happened)
    assert "is denied" in told(await quick.chat(mailing("bo", 60)))[-1]


def caused_by(cause):
    error = RuntimeError("the post office failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "unknown"),
    [
        (TimeoutError(), True),
        (httpx.ReadTimeout("slow"), True),
        (caused_by(ExceptionGroup("all", [TimeoutError()])), True),
        (RuntimeError("504 Gateway Timeout"), True),
        (OSError("the request timed out"), True),
        (httpx.RemoteProtocolError("no response"), True),
        (ConnectionResetError(), True),
        (ConnectionRefusedError(), False),
        (ValueError("timeout must be positive"), False),
        (caused_by(ValueError("no such street")), False),
    ],
)
async def test_a_tools_own_timeout_is_unknown_too(quick, error, unknown):
    quick.troubles = [error]
    result = await quick.chat(mailing(), mailing())
    assert result.interrupted is unknown and ("outcome is unknown" in told(result)[0]) is unknown


async def test_a_blocking_tool_that_goes_on_past_its_limit_is_not_run_twice(quick):
    go_on, finished = threading.Event(), threading.Event()

    def mail(to: str, copies: float):
        go_on.wait(30)
        quick.effects.append(to)
        finished.set()

    quick.harness.install_tools(mail, policies={"mail": HASTY})
    paused = await quick.chat(mailing(), mailing())
    go_on.set()
    await asyncio.to_thread(finished.wait, 30)
    assert paused.interrupted and quick.effects == ["ana"]


async def test_a_call_that_is_cancelled_in_flight_is_unknown_to_the_next_run(office):
    office.install(ToolPolicy())
    running = asyncio.create_task(office.chat(mailing()))
    await office.reached.wait()
    await office.harness.runs.cancel((await office.harness.runs.list())[0].id)
    with pytest.raises(RunCancelled):
        await running
    paused = await office.chat(mailing())
    assert "cancelled before it finished. Its outcome is unknown" in told(paused)[0]
    assert [step.state for step in paused.pending] == ["waiting", "unknown"] and office.effects == ["ana"]


@pytest.mark.parametrize("mails", [True, False])
async def test_a_paused_tool_that_is_cancelled_is_unknown_once_a_call_inside_it_has_run(office, mails):
    async def delegate():
        if mails:
            await unknown_tool("mail").ainvoke({"to": "ana", "copies": 1})
        interrupt("go on?")

    office.troubles.clear()
    office.harness.install_tools(delegate)
    paused = await office.resume(await office.chat(calling("delegate")))
    await office.harness.runs.cancel(paused.run_id)
    again = await office.chat(calling("delegate"))
    assert [step.state for step in again.pending] == ["waiting", "unknown"] * mails
    assert ("outcome is unknown" in told(again)[0]) is mails and office.effects == ["ana"] * mails


async def test_neither_a_retry_policy_nor_a_nodes_own_loop_repeats_it(quick):
    def build(inputs):
        async def send(state):
            mail = next(tool for tool in inputs.tools if tool.name == "mail")
            attempts.append(len(attempts))
            for _ in attempts:
                with suppress(ToolCallError):
                    await mail.ainvoke({"to": "ana", "copies": 1})
            raise OSError("again")

        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError)
        return StateGraph(MessagesState).add_node(send, retry_policy=policy).add_edge(START, "send")

    attempts = []
    quick.harness.register_agent(quick.harness.agent(AgentDefinition(name="loop", version="2", build=build)))
    assert (await quick.chat()).pending[0].rule == "repeat" and (attempts, quick.effects) == ([0, 1], ["ana"])


async def test_settling_does_not_wake_a_run_that_waits_for_something_else(harness, publish):
    async def node(state, tools):
        with suppress(ToolCallError):
            await tools["mail"].ainvoke({"to": "ana", "copies": 1})
        interrupt("go on?")

    office = Office(harness)
    office.install()
    harness.register_agent(harness.agent(one_node(node)))
    await publish(harness, POST)
    paused = await office.chat()
    await harness.runs.settle(paused.run_id, happened=False)
    assert paused.pending == () and not (await harness.runs.get(paused.run_id)).ready


async def test_a_behavior_that_is_started_again_waits(quick):
    with pytest.raises(RunFailed, match="outcome is unknown"):
        await quick.harness.agents.invoke("clerk", {}, thread_id="t")
    paused = await quick.harness.agents.invoke("clerk", {}, thread_id="t")
    assert paused.pending[0].rule == "repeat" and quick.effects == ["ana"]


async def test_a_call_that_fails_around_an_unknown_one_is_unknown(quick):
    paused = await quick.chat(calling("delegate"), calling("delegate"))
    assert paused.pending[0].rule == "repeat" and quick.effects == ["ana"]


@pytest.mark.parametrize(("happened", "is_open"), [(False, False), (True, None)])
async def test_no_later_call_establishes_a_fact_that_it_could_still_undo(quick, happened, is_open):
    done = await quick.chat(calling("unlock"), calling("lock"))
    assert done.facts["open"] is None
    await quick.harness.runs.settle(done.run_id, happened=happened)
    assert (await quick.chat()).facts["open"] is is_open
    assert (await quick.chat(calling("lock"))).facts["open"] is False


async def test_a_settlement_does_not_clear_the_doubt_that_another_call_left(quick):
    quick.troubles.append(OSError("jammed"))
    done = await quick.chat(mailing(), mailing("bo"))
    await quick.harness.runs.settle(done.run_id, happened=False)
    assert (await quick.chat()).facts["mailed"] is None


async def test_a_store_in_memory_keeps_a_threads_unknown_call(quick):
    await quick.chat(mailing())
    quick.harness.register_agent(Idle())
    for _ in range(release.KEPT_IN_MEMORY + 1):
        await quick.harness.agents.invoke("idle")
    with quick.harness.store.write() as tx:
        release.trim(tx)
    assert (await quick.chat(mailing())).interrupted


@pytest.mark.parametrize("settling", [False, True], ids=["approved", "settled"])
@pytest.mark.parametrize(("happened", "tries"), [(True, 1), (False, 2)])
async def test_a_coalition_asks_once_about_a_step_that_timed_out(office, settling, happened, tries):
    harness = office.harness
    paused = await harness.agents.invoke("opening", {})
    question, unknown = paused.pending
    if settling:
        await harness.runs.settle(unknown, happened=happened)
    else:
        await approve(harness, question, facts={"open": happened})
    assert (await harness.runs.get(paused.run_id)).ready
    assert (await office.resume(paused)).output["ending"] == "won"
    assert office.effects == ["unlock"] * tries and await harness.runs.pending() == []


SLOW_SERVER = '''
import asyncio, os, sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("post", log_level="ERROR")

@server.tool()
async def stamp(crash: bool) -> str:
    """Stamps a letter, and never answers."""
    with open(sys.argv[1], "a") as file:
        print("stamped", file=file)
    if crash:
        os._exit(1)
    await asyncio.Event().wait()

server.run()
'''


@pytest.mark.parametrize("crash", [False, True], ids=["slow", "crashed"])
async def test_an_mcp_call_that_gets_no_answer_is_unknown(harness, publish, tmp_path, crash):
    (server := tmp_path / "server.py").write_text(SLOW_SERVER)
    harness.provide("mcp_servers", {"post": {"command": sys.executable, "args": [str(server), str(tmp_path / "log")]}})
    harness.register_agent(harness.agent(tool_loop()))
    script(harness, calling("stamp", crash=crash), calling("stamp", crash=crash))
    plugin = f'plugin :mcp, server: "post", timeout_seconds: {30 if crash else 0.2}'
    await publish(harness, f'agent :post, runtime: "loop" do\n{plugin}\nend')
    paused = await harness.agents.invoke("post", hello())
    assert "outcome is unknown" in told(paused)[0] and paused.pending[0].rule == "repeat"
