"""Changes made by a process that gets `kill -9` part way, and what the store holds of each right afterwards."""

import itertools
import os
import random
import signal
import threading
import time
from contextlib import contextmanager

from sqlalchemy import select

from cc2.runtime.registry import bindings, revocations
from cc2.runtime.runs.stored import reads
from cc2.runtime.store.audit import certificates, searching
from cc2.runtime.store.repositories.registry import registry_state
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import GENERATIONS
from tests.production.faults import bank
from tests.production.faults.operating import Operator
from tests.production.processes import forks

# Their numbers share no factor, so going round both lists comes to every pair.
DEEDS = ("publish", "retire", "revoke", "approve")
MOMENTS = ("at any moment", "between its writes", "during its commit", "after its commit", "once acknowledged")
WAIT_SECONDS = 60


def aims(chance):
    """Each is a deed, a moment, and a reason that marks whatever the deed writes."""
    deeds, moments = (itertools.cycle(chance.sample(each, len(each))) for each in (DEEDS, MOMENTS))
    return zip(deeds, moments, map("doomed change {:06}".format, itertools.count()), strict=False)


def kill_one(operator, deed, moment, reason):
    """The workers go on meanwhile. The operator waits, so that no other change is made."""
    with operator.turn:
        operator.reopen()
        target = _target(operator, deed)
        with operator.store.read() as tx:
            before, began = registry_state.read(tx), tx.now()
        arguments = (operator.store.address, operator.folder, operator.chance.random(), deed, target, moment, reason)
        process = forks().Process(target=_do_and_die, args=arguments, daemon=True)
        process.start()
        process.join(WAIT_SECONDS)
        if process.exitcode != -signal.SIGKILL:
            process.kill()
            raise RuntimeError(f"the process that was to {deed} {target} ended with {process.exitcode}")
        with operator.store.read() as tx:
            marked = searching.find(
                tx, certificates.CertificateFilter(since=began - 1), text=reason, limit=9
            ).certificates
            parts = {"certificate": bool(marked), **_parts(tx, deed, target, reason, before)}
        operator.journal.add(did="kill a change", deed=deed, moment=moment, reason=reason, parts=parts)
        # What was stored binds the workers, though nobody was told of it.
        if marked and deed == "revoke":
            operator.journal.add(did="find revoked", agent=target)
        elif marked and deed != "approve":
            operator.journal.add(did="find published", generation=marked[0].generation)
        process.close()
        operator.plans.insert(0, operator.reopen)


def _target(operator, deed):
    if deed != "approve":
        return operator.next_revision() if deed == "publish" else operator.chance.choice(bank.AGENTS)
    deadline = time.monotonic() + WAIT_SECONDS
    while time.monotonic() < deadline:
        with operator.store.read() as tx:
            # A run that is still going may fail on another call, and withdraw this one.
            resting = [run for run in reads.runs(tx, state="paused") if not run.ready]
            if waiting := [step.id for run in resting for step in reads.waiting(tx, run.id) if step.state == "waiting"]:
                return operator.chance.choice(waiting)
        time.sleep(0.05)
    raise TimeoutError(f"no call came to wait for an approval; see {operator.folder}")


def _parts(tx, deed, target, reason, before):
    """Whether the store holds each thing that the deed writes beside its certificate."""
    if deed == "approve":
        return {"answer": reads.step(tx, target).reason == reason}
    now = registry_state.read(tx)
    parts = {"edition": now.edition > before.edition}
    if deed == "revoke":
        return parts | {"revocation": any(each.reason == reason for each in revocations.active(tx, target))}
    parts["generation"] = bool(tx.all(select(GENERATIONS.c.number).where(GENERATIONS.c.reason == reason)))
    parts["current generation"] = now.generation > before.generation
    for agent in bank.AGENTS if deed == "publish" else [target]:
        binding = bindings.at(tx, "agent", agent, before.generation + 1)
        parts[agent] = (binding and binding.revision) == (target if deed == "publish" else None)
    return parts


def _do_and_die(location, folder, seed, deed, target, moment, reason):
    chance = random.Random(seed)
    store = _Doomed.open(location)
    store.fuse = _Fuse(moment, chance)
    operator = Operator(store, folder, chance, reason)
    getattr(operator, deed)(target)
    operator.journal.add(did="acknowledge", reason=reason)
    _die()


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


class _Fuse:
    """Changes differ tenfold in time and in statements, so both are drawn evenly over their orders of magnitude."""

    def __init__(self, moment, chance):
        self.moment = moment
        self.statements_left = int(2 ** chance.uniform(1, 6))
        longest = 0.2 if moment == "at any moment" else 0.004
        self.timer = threading.Timer(longest / 2 ** chance.uniform(0, 6), _die)

    def light_at(self, moment):
        if moment == self.moment and self.timer.ident is None:
            self.timer.start()

    def die_at(self, moment):
        if moment == self.moment:
            _die()

    def count_a_statement(self):
        self.statements_left -= 1
        if not self.statements_left:
            self.die_at("between its writes")


class _Doomed(Store):
    # Until the store is open, one that never goes off.
    fuse = _Fuse(None, random.Random(0))

    def read(self):
        self.fuse.light_at("at any moment")
        return super().read()

    @contextmanager
    def write(self):
        self.fuse.light_at("at any moment")
        with super().write() as tx:
            yield _Counted(tx, self.fuse)
            self.fuse.die_at("between its writes")
            self.fuse.light_at("during its commit")
        self.fuse.die_at("after its commit")


class _Counted:
    def __init__(self, tx, fuse):
        self._tx, self._fuse = tx, fuse

    def __getattr__(self, name):
        self._fuse.count_a_statement()
        return getattr(self._tx, name)
