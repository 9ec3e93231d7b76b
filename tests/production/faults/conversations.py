"""Faults that threaten a conversation's checkpoints. Each drill is given a new store, and yields faults."""

import asyncio
import math
import multiprocessing
import os
import shutil
import signal
import uuid
from contextlib import asynccontextmanager, contextmanager, nullcontext

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from cc2 import RunLost
from cc2.errors import Refused
from cc2.testing import TestHarness
from tests.production.processes import forks
from tests.runtime.adapters.graphs import tool_loop, turn
from tests.support.stores import fresh_database, own_postgres

LEASE_SECONDS = 1
WAIT_SECONDS = 60
ODD = ["a\0b", "\ud83d", b"\xff", math.nan, 2**70]


async def echo(state):
    return {"messages": [AIMessage(f"heard {state['messages'][-1].text}")]}


@asynccontextmanager
async def talker(location, own=None, model=echo, **options):
    """`own` is the file of the agent's own checkpointer, if it has one."""
    async with (
        AsyncSqliteSaver.from_conn_string(str(own)) if own else nullcontext() as saver,
        TestHarness(store=location, **options) as harness,
    ):
        harness.register_agent(harness.agent(tool_loop(model=model), checkpointer=saver))
        yield harness


async def say(harness, text, thread="t"):
    result = await harness.agents.invoke("loop", {"messages": [text]}, thread_id=thread)
    return [message.text for message in result.messages]


def _be_frozen(location, own, thread, parent):
    async def model(state):
        # Long enough for the checkpoints so far to be written, so that it does not freeze with a file locked.
        await asyncio.sleep(0.3)
        with harness.store.write():
            pass
        parent.send("freezing")
        os.kill(os.getpid(), signal.SIGSTOP)
        return {"messages": [AIMessage("stale")]}

    async def live():
        nonlocal harness
        async with talker(location, own, model, lease_seconds=LEASE_SECONDS) as harness:
            try:
                parent.send(await say(harness, "one", thread))
            except RunLost:
                parent.send("lost")

    harness = None
    asyncio.run(live())


async def a_woken_worker_erases_no_turn(location, folder):
    for own in (None, folder / "own.db"):
        thread, (ours, theirs) = uuid.uuid4().hex, multiprocessing.Pipe()
        async with talker(location, own) as harness:
            worker = forks().Process(target=_be_frozen, args=(location, own, thread, theirs), daemon=True)
            worker.start()
            theirs.close()
            try:
                ours.recv()
                async with asyncio.timeout(WAIT_SECONDS):
                    while not (lost := await harness.runs.list(thread_id=thread, state="lost")):
                        await asyncio.sleep(0.1)
                await harness.runs.resume(lost[0].id)
                acknowledged = await say(harness, "two", thread)
                os.kill(worker.pid, signal.SIGCONT)
                if (told := ours.recv()) != "lost":
                    yield f"the woken worker's caller got {told}"
            finally:
                worker.kill()
                worker.join()
            if (seen := await say(harness, "three", thread))[:-2] != acknowledged or "stale" in seen:
                yield f"after {acknowledged}, the thread holds {seen}"


async def restored_checkpoints_are_not_continued(location, folder):
    own, backup = folder / "restored.db", folder / "restored.backup"
    for text in ("one", "two"):
        if own.exists():
            shutil.copy(own, backup)
        async with talker(location, own) as harness:
            await say(harness, text, "restored")
    for case, store, file in (("behind the store", location, backup), ("of another store", folder / "new.db", own)):
        async with talker(store, file) as harness:
            try:
                yield f"checkpoints {case} went on as {await say(harness, 'three', 'restored')}"
            except Refused as refusal:
                if "the checkpoints of thread restored" not in str(refusal):
                    yield f"checkpoints {case} were refused with: {refusal}"


async def odd_messages_strand_no_run(location, folder):
    async def model(state):
        if state["messages"][-1].type == "tool":
            return {"messages": [AIMessage("done", response_metadata={"odd": ODD})]}
        asking = turn(("a", "absent", {"odd": ODD}))
        asking.invalid_tool_calls = [{"id": "b", "name": "absent", "args": "{,", "error": "not JSON"}]
        return {"messages": [asking]}

    for turns in (1, 2):
        async with talker(location, model=model) as harness:
            # The question, the two calls, an answer to each, and the reply.
            if len(seen := await say(harness, "a\0b\ud83d", "odd")) != 5 * turns or seen[-1] != "done":
                yield f"turn {turns} left {seen!a}"


DRILLS = (a_woken_worker_erases_no_turn, restored_checkpoints_are_not_continued, odd_messages_strand_no_run)


async def found_by(drill, location, folder):
    return [fault async for fault in drill(location, folder)]


@contextmanager
def _new_store(database, folder):
    if database == "sqlite":
        yield str(folder / "store.db")
        return
    with own_postgres() as server, fresh_database(server.url) as url:
        yield url


def faults(database, folder):
    (folder := folder / "conversations").mkdir()
    with _new_store(database, folder) as location:
        return {each.__name__.replace("_", " "): asyncio.run(found_by(each, location, folder)) for each in DRILLS}
