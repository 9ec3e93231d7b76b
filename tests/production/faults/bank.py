"""The agents that the faults are aimed at, and the life of one worker. Their effects go to a file outside the store."""

import asyncio
import gc
import json
import logging
import os
import random
import signal
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.runtime import get_runtime

from cc2 import KeyReused, plugin
from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source
from cc2.errors import Cc2Error, StoreError
from cc2.runtime.operations.publishing import publish_without_app
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.registry.registry import Registry
from cc2.runtime.runs import RunStopped
from cc2.runtime.runs.worker import Worker
from cc2.runtime.store.store import Store
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import tool_loop, turn

AGENTS = ("clerk", "teller")
MOST_PAID = 700
MOST_CALLS = 9
NEEDS_APPROVAL_ABOVE = 200
LEASE_SECONDS = 1.5

# A worker waits at these for its kill. At the others it goes on, so that the kill lands in or near a commit.
HELD = ("before the effect", "after the effect", "before the checkpoint")
MOMENTS = (*HELD, "storing the verdict", "storing the outcome")

_RULES = f"""
  capability :pay, args: [item: :number, amount: :number]
  govern do
    hard total(:pay, :amount) <= {MOST_PAID}, on: [:pay]
    escalate when: args.amount > {NEEDS_APPROVAL_ABOVE}, on: [:pay]
    budget calls: {MOST_CALLS}
  end
"""


def program(revision):
    """Each revision has a till of its own, which signs its effects."""
    return f"""
agent :teller, revision: "{revision}", runtime: "loop" do
  plugin :till, revision: "{revision}"
  {_RULES}
end

agent :clerk, revision: "{revision}" do
  plugin :till, revision: "{revision}"
  {_RULES}
  behavior :pay_all do
    sequence do
      pay(item: 0, amount: input.a)
      pay(item: 1, amount: input.b) & pay(item: 2, amount: input.c)
      pay(item: 3, amount: input.d)
    end
  end
end
"""


def as_change(revision):
    compiled = analyze([Source("bank.cc2", program(revision))])
    return Change(files=compiled.require_program(), sources=compiled.sources)


def publish(location, revision):
    with Store.open(location) as store:
        publish_without_app(Registry(store), as_change(revision)).unless_refused()


def order(agent, amounts):
    if agent == "clerk":
        return dict(zip("abcd", amounts, strict=True))
    return {"messages": [{"role": "user", "content": json.dumps(amounts)}]}


async def model(state):
    """Pays the four amounts in three turns. Like a real model, it never gives a call the same id twice."""
    messages = state["messages"]
    asked = max(at for at, message in enumerate(messages) if isinstance(message, HumanMessage))
    amounts = json.loads(messages[asked].content)
    items = [(0,), (1, 2), (3,), ()][sum(isinstance(message, AIMessage) for message in messages[asked:])]
    calls = [(uuid.uuid4().hex, "pay", {"item": item, "amount": amounts[item]}) for item in items]
    return {"messages": [turn(*calls) if calls else AIMessage("done")]}


@dataclass(frozen=True)
class Book:
    """JSON lines. Each is one write, so a kill leaves all of it or none."""

    path: Path

    def add(self, **entry):
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"time": time.time(), "pid": os.getpid(), **entry}).encode() + b"\n")

    def read(self):
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        return [json.loads(line) for line in lines]


def books(folder):
    """The ledger of effects, and the journal of what callers and operators were told."""
    return Book(folder / "ledger.jsonl"), Book(folder / "journal.jsonl")


def till(ledger, passing=lambda moment: None):
    @plugin(name="till")
    async def setup(context):
        async def pay(item: int, amount: int):
            run = get_runtime().context
            await asyncio.sleep(0.005)
            passing("before the effect")
            where = {"run": run.run_id, "thread": run.checkpoint_thread, "agent": run.agent}
            ledger.add(item=item, amount=amount, revision=context.config["revision"], **where)
            passing("after the effect")
            await asyncio.sleep(0.005)
            passing("storing the outcome")
            return {"paid": amount}

        context.tools.register(pay)
        context.hooks.add("before_tool", lambda _: passing("storing the verdict"))
        context.hooks.add("after_tool", lambda *_: passing("before the checkpoint"))

    return setup


def equip(harness, ledger, **options):
    harness.register_plugin_type("till", till(ledger, **options))
    harness.register_agent(harness.agent(tool_loop(model=model)))
    return harness


class Sights:
    """Tells the parent when the moment of its aim comes. An aim is a serial number and a moment."""

    def __init__(self, parent):
        self.parent = parent
        self.aim = None

    def passing(self, moment):
        while self.parent.poll():
            self.aim = self.parent.recv()
        if self.aim is not None and moment == self.aim[1]:
            self.parent.send(self.aim)
            self.aim = None
            if moment in HELD:
                self.parent.poll(5)


def work(store, folder, parent, seed, takes_orders):
    # Or the first collection would copy every page that it shares with its parent.
    gc.freeze()
    logging.basicConfig(filename=folder / "workers.log", format="%(asctime)s %(process)d %(name)s %(message)s")
    # A worker that starts while the database is down exits, as `cc2 worker` does, and is started again.
    with suppress(StoreError):
        asyncio.run(_work(store, folder, parent, random.Random(seed), takes_orders))


async def _work(store, folder, parent, chance, takes_orders):
    ledger, journal = books(folder)
    harness = equip(TestHarness(store=store, lease_seconds=LEASE_SECONDS), ledger, passing=Sights(parent).passing)
    async with harness, asyncio.TaskGroup() as tasks:
        worker = Worker(harness.runs, concurrency=4, resume_lost=True, report=logging.warning)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.stop)
        ordering = tasks.create_task(_take_orders(harness, journal, chance, takes_orders))
        await worker.serve()
        ordering.cancel()


def _an_order(chance):
    agent = chance.choice(AGENTS)
    # The workers share a few threads at a time, so that they compete for them and use their budgets up.
    thread = chance.choice([None, *(f"{agent}-{int(time.time() / 8)}-{n}" for n in range(3))])
    return agent, order(agent, [chance.choice([5, 40, 150, 190, 190, 260]) for _ in range(4)]), thread


async def _take_orders(harness, journal, chance, takes_orders):
    while takes_orders.value:
        # Every worker may be given the same order under its key, and again. The user's id shows it in the store.
        key = chance.choice([None, f"order-{int(time.time() * 2)}"])
        user = key or uuid.uuid4().hex
        agent, asked, thread = _an_order(random.Random(key or chance.random()))
        try:
            result = await harness.agents.invoke(agent, asked, thread_id=thread, user_id=user, idempotency_key=key)
        except KeyReused:
            # Its thread's name has changed since.
            await asyncio.sleep(0.05)
        except Cc2Error as error:
            if key is None and not isinstance(error, RunStopped):
                journal.add(did="start nothing", user=user, error=str(error))
            await asyncio.sleep(0.05)
        except Exception as error:
            logging.exception("a run raised")
            journal.add(did="raise", error=repr(error))
        else:
            journal.add(
                did="pause" if result.interrupted else "complete",
                run=result.run_id,
                again="repeated" in result.metadata,
            )
            await asyncio.sleep(chance.uniform(0, 0.1))
