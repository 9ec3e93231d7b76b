"""Writes paused_plans.zip: behaviors and coalitions that commit 39ba5fd left at each kind of node of its graphs.

mkdir old && git archive 39ba5fd | tar -x -C old
PYTHONPATH=old/src python -m tests.production.stored.commit_39ba5fd.paused_plans
"""

import asyncio
import json
import sqlite3
import tempfile
import zipfile
from contextlib import chdir, closing
from pathlib import Path

from langchain.agents import create_agent
from langgraph.types import interrupt

from cc2 import Harness
from cc2.langgraph import HarnessMiddleware
from cc2.testing import FakeChatModel

ARCHIVE = Path(__file__).with_suffix(".zip")
BEHAVIORS = {
    "deliberating": "deliberate when: known_unknown(:fraud)",
    "emitting": "emit_event :large, amount: 500",
    "mid_stage": "pay(amount: 1) & pay(amount: 300) & pay(amount: 4)",
    "asking": "ask()",
    "delegating": "delegate()",
    "stopped": "pay(amount: 3)",
}
PROGRAM = (
    """
fact :fraud, initially: :unknown
fact [:built, :shipped]

agent :builder do
  capability :build, sets: :built
  capability :ship, requires: built(), sets: :shipped
end
coalition :recovering, agents: [:builder] do
  ensure shipped()
end

agent :clerk do
  capability :count
  capability :pay, args: [amount: :number]
  capability :ask
  capability :delegate
  govern do
    escalate when: args.amount > 200, on: [:pay, :emit_event]
  end
"""
    + "".join(
        f"behavior :{name} do\n sequence do\n count()\n {step}\n pay(amount: last(:count).result)\n end\n end\n"
        for name, step in BEHAVIORS.items()
    )
    + "end\n"
)


def harness_on(store, effects, *responses, broken=False):
    def count():
        effects.append("count")
        return 7

    def pay(amount: int):
        """Pays."""
        effects.append(f"pay {amount}")

    def ask():
        effects.append(f"{interrupt('who?')} {interrupt('when?')}")

    async def delegate():
        await child.ainvoke({"messages": ["Pay them"]})

    def build():
        effects.append("build")

    def ship():
        if broken:
            raise ValueError("no van")
        effects.append("ship")

    child = create_agent(FakeChatModel(responses=responses), [pay], middleware=[HarnessMiddleware()])
    harness = Harness(store=store)
    harness.install_tools(count, pay, ask, delegate, build, ship)
    return harness


async def fill():
    """Gives the id of each run, by the name of its behavior or coalition."""
    runs, effects, paid = {}, [], asyncio.Event()
    Path("program.cc2").write_text(PROGRAM)
    turns = [{"name": "pay", "args": {"amount": amount}} for amount in (5, 400)]

    async def stall(call, outcome):
        if call.arguments == {"amount": 3}:
            paid.set()
            await asyncio.Event().wait()

    async with harness_on("store.db", effects, *turns, broken=True) as harness:
        harness.add_hook("after_tool", stall)
        await harness.publish("program.cc2")
        for name in BEHAVIORS.keys() - {"stopped"}:
            runs[name] = (await harness.agents.invoke("clerk", {}, event=name)).run_id
        await harness.runs.resume(runs["asking"], resume="Ana")
        runs["recovering"] = (await harness.agents.invoke("recovering", {})).run_id
        stopping = asyncio.create_task(harness.agents.invoke("clerk", {}, event="stopped"))
        await paid.wait()
        runs["stopped"] = (await harness.runs.list(state="running"))[0].id
        # The databases as a crash would leave them: the call has returned, and its node has not.
        for name in ("store.db", "store.db.checkpoints"):
            with closing(sqlite3.connect(name, isolation_level=None)) as database:
                if name == "store.db":
                    database.execute("UPDATE cc2_workers SET host = 'example'")
                database.execute(f"VACUUM INTO 'copy.{name}'")
        stopping.cancel()
    return runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        written = asyncio.run(fill())
        with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as packed:
            for name in ("store.db", "store.db.checkpoints"):
                packed.write(f"copy.{name}", name)
            packed.writestr("runs.json", json.dumps(written, indent=2))
