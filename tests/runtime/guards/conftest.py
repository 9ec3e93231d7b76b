import asyncio

import pytest

from cc2 import Harness

SUPPORT = """
fact [:found, :open]

agent :support, revision: "1" do
  capability :lookup, may_set: [:found], repeatable: true
  capability :ship, requires: found()
  capability :unlock, sets: [:open]
  capability :lock, clears: [:open]
  capability :enter, requires: open()
  capability :leave, requires: not open()
  capability :note
  capability :refund, args: [order: :string, amount: :number]
  capability :login, args: [name: :string, password: :secret]
  govern do
    hard total(:refund, :amount) <= 1_000, on: :refund
    escalate when: args.amount > 200, on: :refund
  end
end
"""
# With no `:secret` argument, its threads are not encrypted.
PLAIN = SUPPORT.replace(", password: :secret", "")


class Desk:
    """A published program, and harnesses on its store that share nothing else, as two processes would."""

    def __init__(self, store, folder):
        self.store, self._path = store, folder / "support.cc2"
        self.harness = self.another()

    def another(self, **options):
        return Harness(store=self.store, **options)

    def publish(self, text=PLAIN, harness=None):
        self._path.write_text(text)
        harness = harness or self.harness
        harness.run_sync(harness.publish(self._path))
        return self

    def guard(self, thread="chat", **options):
        return self.another().guard("support", thread_id=thread, **options)

    def __getattr__(self, name):
        """The methods of `harness.runs`, without `await`."""
        return lambda *args, **options: self.harness.run_sync(getattr(self.harness.runs, name)(*args, **options))


@pytest.fixture
def bare_desk(store, tmp_path):
    desk = Desk(store, tmp_path)
    yield desk
    desk.harness.run_sync(desk.harness.stop())


@pytest.fixture
def desk(bare_desk):
    return bare_desk.publish()


async def until(condition):
    async with asyncio.timeout(20):
        while not (found := await condition()):
            await asyncio.sleep(0.02)
    return found
