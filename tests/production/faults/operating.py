"""The person who runs the bank: answers what waits, and changes what is published. Only what returns is journalled."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import replace

from cc2.errors import Refused, StoreError
from cc2.runtime.operations import answers, revoking, run_control
from cc2.runtime.operations.publishing import publish_without_app
from cc2.runtime.registry import revocations
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.registry.registry import Registry
from cc2.runtime.runs.leases import expiry
from cc2.runtime.runs.stored import reads
from cc2.runtime.store.audit import chain
from tests.production.faults import bank


class Operator:
    """Whoever holds `turn` is the only one who changes anything."""

    def __init__(self, store, folder, chance, reason="checked"):
        self.store, self.folder, self.chance = store, folder, chance
        self.by = {"reason": reason, "reviewer": "operator"}
        self.turn = threading.Lock()
        self.registry = Registry(store)
        self.ledger, self.journal = bank.books(folder)
        self.revision = 0
        self.plans = []

    def act(self):
        """What stops an agent is soon undone, so that runs keep coming."""
        rounds = [[self.publish], [self.retire, self.publish], [self.revoke, self.lift], [self.note_head, self.cancel]]
        if not self.plans:
            self.plans = [step for steps in self.chance.sample(rounds, len(rounds)) for step in steps]
        with suppress(StoreError):
            with suppress(Refused):
                self.plans[0]()
            del self.plans[0]

    def answer(self):
        with suppress(StoreError):
            expiry.mark_lost(self.store)
            with self.store.read() as tx:
                waiting = reads.waiting(tx)
            for step in waiting:
                with suppress(Refused):
                    self._answer(step)

    def _answer(self, step):
        if step.state == "unknown":
            call = (step.run, step.arguments["item"])
            happened = any((effect["run"], effect["item"]) == call for effect in self.ledger.read())
            self._note_answer("settle", answers.settle(self.store, step.id, happened=happened, **self.by))
        elif self.chance.random() < 0.85:
            self.approve(step.id)
        else:
            self._note_answer("deny", answers.deny(self.store, step.id, **self.by))

    def approve(self, step):
        self._note_answer("approve", answers.approve(self.store, step, **self.by))

    def _note_answer(self, did, answered):
        self.journal.add(did=did, step=answered.step.id, state=answered.step.state)

    def next_revision(self):
        self.revision += 1
        return str(self.revision)

    def publish(self, revision=None):
        revision = revision or self.next_revision()
        self._apply("publish", bank.as_change(revision), dict.fromkeys(bank.AGENTS, revision))

    def retire(self, agent=None):
        agent = agent or self.chance.choice(bank.AGENTS)
        self._apply("retire", Change(retire=[agent]), {agent: None})

    def _apply(self, did, change, revisions):
        done = publish_without_app(self.registry, replace(change, **self.by)).unless_refused()
        self.journal.add(did=did, generation=done.generation, certificate=done.certificate, revisions=revisions)

    def revoke(self, agent=None):
        agent = agent or self.chance.choice(bank.AGENTS)
        revoked = revoking.revoke(self.store, agent, tool=self.chance.choice([None, "pay"]), **self.by)
        self.journal.add(did="revoke", agent=agent, certificate=revoked.certificate)

    def lift(self):
        with self.store.read() as tx:
            standing = revocations.active(tx)
        for each in standing:
            self.journal.add(did="begin to lift", agent=each.agent)
            lifted = revoking.lift(self.store, each.agent, tool=each.tool, **self.by)
            self.journal.add(did="lift", certificate=lifted.certificate)

    def reopen(self):
        """Leaves every agent live, and none revoked."""
        self.lift()
        with self.store.read() as tx:
            live = [self.registry.agent(tx, agent, self.registry.current(tx)) for agent in bank.AGENTS]
        if not all(live):
            self.publish()

    def cancel(self):
        if live := self.live_runs():
            self.journal.add(
                did="cancel", run=run_control.cancel(self.store, self.chance.choice(live).id, **self.by).run.id
            )

    def note_head(self):
        chain.seal(self.store)
        with self.store.read() as tx:
            self.journal.add(did="note the head", head=chain.state(tx).head)

    def live_runs(self):
        with self.store.read() as tx:
            return reads.runs(tx, state="live", limit=1_000)

    def work_until(self, stopping):
        while not stopping.wait(self.chance.uniform(0.1, 0.4)):
            with self.turn:
                self.answer()
                if self.chance.random() < 0.5:
                    self.act()

    def wind_down(self, seconds, tend):
        """Answers until no run is left, or none has ended for that long. It cancels none."""
        self.lift()
        fewest = deadline = math.inf
        while (live := len(self.live_runs())) and time.monotonic() < deadline:
            if live < fewest:
                fewest, deadline = live, time.monotonic() + seconds
            tend()
            self.answer()
            time.sleep(0.2)
        # A cancelled run may have left a call to settle.
        self.answer()
