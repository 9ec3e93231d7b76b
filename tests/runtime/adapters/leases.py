"""Takes a run from a worker that does not notice, as when it is frozen."""

import asyncio

from langchain_core.messages import AIMessage

from cc2.runtime.runs.leases import lose
from cc2.runtime.store.repositories import runs


def freeze_heartbeat(monkeypatch):
    monkeypatch.setattr("cc2.runtime.runs.leases.heartbeat.Heartbeat.watch", lambda *_: None)


def take_away(store, thread):
    with store.write() as tx:
        row = runs.live_on_thread(tx, thread)
        lose(tx, row, "its worker froze")
    return row.id


class SlowModel:
    """A node that answers "stale" once it is let go."""

    def __init__(self):
        self.asked, self.go = asyncio.Event(), asyncio.Event()

    async def answer(self, state):
        self.asked.set()
        await self.go.wait()
        return {"messages": [AIMessage("stale")]}


def texts(result):
    return [message.text for message in result.messages]
