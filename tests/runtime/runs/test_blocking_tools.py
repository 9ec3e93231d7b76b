"""Blocking tools: each call has a thread before its verdict, and one that hangs holds up nothing else."""

import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SingleInputTool

from cc2 import MODEL, Harness, InvalidSpec, RunFailed, ToolPolicy
from cc2.runtime.calls import execution
from cc2.runtime.calls.extensions import threads
from cc2.runtime.engines import StepCaller, builtin
from cc2.runtime.operations import revoking
from cc2.testing import FakeChatModel
from tests.support.desk import certified, eventually

PROGRAM = """
fact :sent

agent :clerk do
  capability :send, sets: [:sent], repeatable: true
  capability :look
  behavior :send, triggers_on: [:send] do
    sequence do
      send(to: input.to)
    end
  end
  behavior :look, triggers_on: [:look] do
    sequence do
      look()
    end
  end
end

agent :talker, runtime: "chat" do
  capability :send
end

coalition :post, agents: [:clerk] do
  ensure sent()
  owns :clerk, &send/1
end
"""


class Post:
    """`send` blocks until `go` is set, unless it is to "fast"."""

    def __init__(self):
        self.begun, self.go = [], threading.Event()

    def send(self, to: str) -> str:
        """Sends a letter."""
        self.begun.append(threading.current_thread().name)
        assert to == "fast" or self.go.wait(60)
        return "sent"

    def look(self) -> str:
        return "seen"


@pytest.fixture
def post():
    yield (post := Post())
    post.go.set()


def as_subclass(send):
    class Send(BaseTool):
        name: str = "send"
        description: str = "Sends a letter."

        def _run(self, to: str, run_manager=None):
            return send(to)

    return Send()


def with_own_entry(send):
    class Logged(StructuredTool):
        def invoke(self, *args, **kwargs):
            return super().invoke(*args, **kwargs)

    return Logged.from_function(send)


def as_single_input(send):
    return SingleInputTool(name="send", func=send, description="", args_schema=as_subclass(send).get_input_schema())


def start(harness, way, to):
    if way == "chat":
        harness.provide(MODEL, FakeChatModel(responses=[[{"name": "send", "args": {"to": x}} for x in to], "done"]))
        return asyncio.gather(harness.agents.invoke("talker", "go"))
    name, options = ("post", {}) if way == "coalition" else ("clerk", {"event": "send"})
    return asyncio.gather(*(harness.agents.invoke(name, {"to": x}, **options) for x in to), return_exceptions=True)


@pytest.mark.parametrize("way", ["behavior", "behavior without LangGraph", "coalition", "chat"])
async def test_a_call_that_waits_for_a_thread_is_judged_after_a_revocation(store, publish, post, way, monkeypatch):
    if way == "behavior without LangGraph":
        monkeypatch.setattr(builtin, "step_caller_type", lambda: StepCaller)
    async with Harness(store=store, tool_threads=2) as harness:
        harness.install_tools(post.send, post.look)
        await publish(harness, PROGRAM)
        running = start(harness, way, "abcde")
        await eventually(lambda: len(post.begun) == 2)
        assert (await harness.agents.invoke("clerk", {}, event="look")).output["result"] == "seen"
        assert sum(each.data["tool"] == "send" for each in certified(harness, kind="call")) == 2

        revoking.revoke(harness.store, "talker" if way == "chat" else "clerk", reason="stop")
        post.go.set()
        await running

        assert post.begun == ["cc2-tool-send"] * 2
        assert [each.rule for each in certified(harness, outcome="deny")] == ["revocation"] * 3


@pytest.mark.parametrize("form", [StructuredTool.from_function, as_subclass, with_own_entry, as_single_input])
async def test_each_form_of_blocking_langchain_tool_runs_on_its_reserved_thread(publish, post, form):
    async with Harness() as harness:
        harness.install_tools(form(post.send), post.look)
        await publish(harness, PROGRAM)
        (result,) = await start(harness, "chat", ["fast"])

    assert (post.begun, result.messages[2].content) == (["cc2-tool-send"], "sent")


async def test_the_wait_for_a_thread_is_no_part_of_the_time_limit(publish):
    def send(to: str) -> str:
        time.sleep(0.1)
        return to

    async with Harness(tool_threads=1) as harness:
        harness.install_tools(send, policies={"send": ToolPolicy(timeout_seconds=0.7)})
        await publish(harness, PROGRAM)

        assert [each.output["result"] for each in await start(harness, "behavior", "abcdefghij")] == [*"abcdefghij"]


async def test_hung_calls_leave_their_pool_until_there_are_too_many(publish, post, monkeypatch):
    monkeypatch.setattr(threads, "MAX_OVERDUE_CALLS", 4)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    async with Harness(tool_threads=1) as harness:
        harness.install_tools(post.send, post.look, policies={"send": ToolPolicy(timeout_seconds=0.2)})
        await publish(harness, PROGRAM)

        assert all("timed out" in str(each) for each in await start(harness, "behavior", "abc"))
        assert (await start(harness, "behavior", ["fast"]))[0].output["result"] == "sent"
        await publish(harness, PROGRAM.replace("capability :look", "capability :look, cost: 1"))
        await start(harness, "behavior", "d")
        with pytest.raises(RunFailed, match="4 of its calls are still running"):
            await harness.agents.invoke("clerk", {"to": "fast"}, event="send")
        assert (await harness.agents.invoke("clerk", {}, event="look")).output["result"] == "seen"

        post.go.set()
        await eventually(lambda: not any(each.name == "cc2-tool-send" for each in threading.enumerate()))
        assert (await start(harness, "behavior", ["fast"]))[0].output["result"] == "sent"


async def test_a_cancelled_or_denied_call_gives_its_thread_back(publish, post):
    async with Harness(tool_threads=1) as harness:
        harness.install_tools(post.send, post.look)
        harness.add_hook("before_tool", lambda call: call.arguments["to"] != "nobody")
        await publish(harness, PROGRAM)
        running = start(harness, "behavior", "ab")
        await eventually(lambda: post.begun)
        running.cancel()
        await asyncio.wait([running])

        refused, sent = await start(harness, "behavior", ["nobody", "fast"])

        assert "denied" in str(refused) and sent.output["result"] == "sent" and len(post.begun) == 2


async def test_a_blocking_tool_may_start_a_run_that_needs_its_own_full_pool(publish):
    def send(to: str) -> str:
        if not to:
            return "end"
        return asyncio.run(harness.agents.invoke("clerk", {"to": to[1:]}, event="send")).output["result"]

    async with Harness(tool_threads=1) as harness:
        harness.install_tools(send, policies={"send": ToolPolicy(timeout_seconds=20)})
        await publish(harness, PROGRAM)

        assert (await start(harness, "behavior", ["ab"]))[0].output["result"] == "end"


async def test_a_call_that_was_held_up_after_its_verdict_does_not_begin_once_revoked(store, publish, post, monkeypatch):
    monkeypatch.setattr(execution, "STALE_VERDICT_SECONDS", 0.01)

    class Stall:
        """The verdict's span is recorded between its commit and the tool's start."""

        def event(self, name, attributes):
            pass

        def span(self, name, attributes):
            if name == "gate.verdict":
                revoking.revoke(harness.store, "clerk", reason="stop")
                time.sleep(0.02)
            return threading.Lock()

    async with Harness(store=store) as harness:
        harness.install_tools(post.send, post.look)
        harness.telemetry.add_sink(Stall())
        await publish(harness, PROGRAM)

        (failure,) = await start(harness, "behavior", ["fast"])

        assert "cancelled before it began" in str(failure) and "revoked" in str(failure)
        assert not post.begun and not await harness.runs.pending()


def test_a_hung_tool_does_not_keep_its_process_from_exiting(tmp_path):
    (tmp_path / "program.cc2").write_text(PROGRAM)
    script = """
import asyncio, threading
from cc2 import Harness, ToolPolicy
def look(): threading.Event().wait()
harness = Harness(store="store.db")
harness.install_tools(look, policies={"look": ToolPolicy(timeout_seconds=0.1)})
asyncio.run(harness.publish("program.cc2"))
asyncio.run(harness.agents.invoke("clerk", {}, event="look"))
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60)

    assert "look timed out after 0.1 s" in ended.stderr


@pytest.mark.parametrize("size", [0, -1, 2.5, "8"])
def test_a_pool_needs_a_whole_number_of_threads(size):
    with pytest.raises(InvalidSpec, match="tool_threads"):
        Harness(tool_threads=size)
