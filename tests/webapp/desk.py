"""A worker with real tools and real runs. It lives in the tests' process, so the server sees it only by the store."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from cc2 import Cc2Error, Harness
from cc2.runtime.runs.worker import Worker
from tests.webapp.servers import eventually

AGENT = """
agent :{atom}, revision: "{revision}"{scope} do
  view tools: [:refund, :hold, :crash]
  capability :refund, args: [order: :string, amount: :number]
  capability :hold, args: [order: :string]
  capability :crash, args: [order: :string]
  govern do
    hard args.amount <= {limit}, on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
    {more}
  end
  behavior :now, triggers_on: [:now] do
    sequence do
      refund(order: input.order, amount: input.amount)
    end
  end
  behavior :later, triggers_on: [:later] do
    sequence do
      hold(order: input.order)
      refund(order: input.order, amount: input.amount)
    end
  end
  behavior :doomed, triggers_on: [:doomed] do
    sequence do
      crash(order: input.order)
      refund(order: input.order, amount: input.amount)
    end
  end
end
"""


def equip(harness, refunds, released):
    async def refund(order: str, amount: float) -> dict:
        """Pays money back."""
        refunds.append((order, amount))
        return {"refunded": order}

    async def hold(order: str) -> None:
        """Waits until the order is released."""
        while order not in released:
            await asyncio.sleep(0.05)

    async def crash(order: str) -> None:
        """Takes its worker down."""
        os._exit(9)

    harness.install_tools(refund, hold, crash)


class Desk:
    def __init__(self, folder, store=None):
        self.store = store or folder / "store.db"
        self.program = folder / "program"
        self.program.mkdir()
        self.refunds, self.released = [], set()
        self._numbers = itertools.count(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.harness = Harness(store=self.store)
        equip(self.harness, self.refunds, self.released)
        self.do(self.harness.start())
        self._worker = Worker(self.harness.runs, grace_seconds=0)
        self._working = asyncio.run_coroutine_threadsafe(self._worker.serve(), self._loop)

    def do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    def publish(self, file, text):
        (self.program / file).write_text(text, encoding="utf-8")
        return self.do(self.harness.publish(self.program))

    def agent(self, name=None, *, revision=1, limit=1000, more=""):
        """Publishes a revision of an agent, and returns its name."""
        name = name or f"clerk{next(self._numbers)}"
        plain = name.isidentifier()
        atom, scope = (name, "") if plain else (f'"{name}"', ', scope: "/odd"')
        text = AGENT.format(atom=atom, scope=scope, revision=revision, limit=limit, more=more)
        self.publish(f"{name if plain else 'odd'}.cc2", text)
        return name

    def start(self, agent, amount, event="now", *, order=None, until=None, user=None):
        """Starts a run, and returns it once it has ended or paused, or is in the state `until`."""
        thread = f"thread-{next(self._numbers)}"

        async def invoke():
            with suppress(Cc2Error):
                data = {"order": order or agent, "amount": amount}
                await self.harness.agents.invoke(agent, data, event=event, thread_id=thread, user_id=user)

        started = asyncio.run_coroutine_threadsafe(invoke(), self._loop)
        if until is None:
            started.result(120)
        return eventually(lambda: self.do(self.harness.runs.list(thread_id=thread, state=until)))[0]

    def crash(self, agent, moment):
        """Another worker starts a run, and dies "before" its first call or "during" it."""
        root = Path(__file__).parents[2]
        died = subprocess.run([sys.executable, "-m", __name__, self.store, agent, moment], cwd=root, check=False)
        assert died.returncode == 9

    def waiting(self, run):
        return self.do(self.harness.runs.pending(run.id))[0]

    def ended(self, run):
        return eventually(lambda: not (now := self.do(self.harness.runs.get(run.id))).live and now)

    def paid(self, order):
        return [amount for each, amount in self.refunds if each == order]

    def close(self):
        self._loop.call_soon_threadsafe(self._worker.stop)
        self._working.result(60)
        self.do(self.harness.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _run_and_die(store, agent, moment):
    harness = Harness(store=store, lease_seconds=1)
    equip(harness, [], set())
    if moment == "before":
        harness.add_hook("before_tool", lambda _: os._exit(9))
    await harness.agents.invoke(agent, {"order": agent, "amount": 5}, event="now" if moment == "before" else "doomed")


if __name__ == "__main__":
    asyncio.run(_run_and_die(*sys.argv[1:]))
