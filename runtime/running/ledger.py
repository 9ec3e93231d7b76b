"""Everything that a run writes while it holds its lease. A write that has lost the lease changes nothing."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from sqlalchemy import bindparam, literal_column, select, update

from cc2.errors import StoreError

from ..gate.history import Event
from ..store import certificates
from ..store.run_tables import RUNS, STEPS
from ..store.statements import Statement
from ..store.transactions import Transaction
from .errors import CallPaused, RunCancelled, RunFailed, RunLost, RunStopped, StoreFailed
from .keeping import dumps
from .records import Step
from .rows import find_step, save_step
from .rulings import Ruling
from .services import Services
from .ticket import Ticket

T = TypeVar("T")

_FENCE = Statement(
    update(RUNS)
    .where(RUNS.c.id == bindparam("run"), RUNS.c.epoch == bindparam("held"))
    .values({name: bindparam(name) for name in ("last_certificate", "updated_at", "lease_until")})
    .returning(RUNS.c.state)
)
_LAST_ON_THREAD = Statement(
    select(RUNS.c.last_certificate)
    .where(RUNS.c.thread_id == bindparam("thread"), RUNS.c.last_certificate.is_not(None))
    .order_by(RUNS.c.id.desc())
    .limit(literal_column("1"))
)
_ENDED = ("state", "sentence", "result", "facts", "kept", "updated_at", "ended_at", "version")
_END_CALL = Statement(
    update(STEPS)
    .where(STEPS.c.id == bindparam("step"), STEPS.c.version == bindparam("was"))
    .values({name: bindparam(name) for name in _ENDED})
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One transaction's worth: a change to a step, its certificate, and what the thread's history gains."""

    step: Step
    changes: Mapping[str, Any] = field(default_factory=dict)
    ruling: Ruling | None = None
    events: Sequence[Event] = ()


class Ledger:
    """Hold `writing` from reading the thread's state until the entry that rests on it has been written."""

    def __init__(self, services: Services, ticket: Ticket, on_stop: Callable[[], object]) -> None:
        self._services, self._on_stop = services, on_stop
        self.ticket = ticket
        self.writing = asyncio.Lock()
        self.stopped: RunStopped | None = None
        self.paused_on: dict[str, CallPaused] = {}
        self._follows: str | None = ticket.earlier and ticket.earlier.last_certificate

    def stop(self, error: RunStopped) -> RunStopped:
        """The first cause stands, unless the lease is then lost. A run that fails lets its calls in flight end."""
        if self.stopped is None or (isinstance(error, RunLost) and not isinstance(self.stopped, RunLost)):
            self.stopped = error
        if not isinstance(error, RunFailed):
            self._on_stop()
        return self.stopped

    def fail(self, sentence: str) -> NoReturn:
        raise self.stop(RunFailed(self.ticket.masks.text(sentence), self.ticket.run_id))

    def pause(self, step: Step) -> NoReturn:
        pause = self.paused_on[step.id] = CallPaused(step.id, step.sentence, step.run)
        raise pause

    def new_step(self, step_id: str, *, kind: str, actor: str | None, **fields: Any) -> Step:
        ticket, pin = self.ticket, self.ticket.pin
        ticket.last_number += 1
        revision = pin.actors[actor].gate.plan.revision if actor and actor in pin.actors else pin.revision or ""
        place = {"run": ticket.run_id, "number": ticket.last_number, "actor": actor or pin.name, "revision": revision}
        return Step(id=step_id, kind=kind, **place, **fields)  # type: ignore[arg-type]

    async def find(self, step_id: str) -> Step | None:
        """The step as stored now. Answers are read here and nowhere else."""
        self.paused_on.pop(step_id, None)
        return await self.read(find_step, step_id) if step_id in self.ticket.steps else None

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._services.read(work, *arguments)
        except StoreError as error:
            raise self._store_failed(error) from error

    async def write(self, entry: Entry, *, if_revoked: Callable[[str], Entry] | None = None) -> Step:
        """`if_revoked` gives what to write instead, should the step's tool turn out to be revoked."""
        if self.stopped is not None:
            raise self.stopped
        tried: list[tuple[Entry, Step, str | None]] = []

        def work(tx: Transaction, again: bool) -> tuple[Entry, Step, str | None]:
            if again and (stored := find_step(tx, entry.step.id)):
                for earlier in tried:
                    if (stored.version, stored.certificate) == (earlier[1].version, earlier[1].certificate):
                        return earlier
            chosen = entry
            if if_revoked and (revoked := self._services.registry.revocation(tx, entry.step.actor, entry.step.tool)):
                chosen = if_revoked(revoked.sentence)
            tried.append((chosen, *self._write(tx, chosen)))
            return tried[-1]

        written, step, self._follows = await self._insist(work)
        self.ticket.steps.add(step.id)
        self.ticket.history.advance(written.events)
        if written.ruling is not None:
            self._announce(step, written.ruling)
        return step

    async def end_call(self, entry: Entry) -> Step:
        """Stores an outcome. The step's version is the fence, as losing the run changes every call in flight."""
        if isinstance(self.stopped, RunLost):
            raise self.stopped

        def work(tx: Transaction, again: bool) -> Step:
            step = entry.step.changed(tx.now(), **entry.changes)
            values = {name: getattr(step, name) for name in _ENDED}
            values.update((name, dumps(values[name])) for name in ("result", "facts", "kept"))
            if tx.run(_END_CALL, step=step.id, was=entry.step.version, **values):
                self.ticket.history.store(tx, entry.events)
                return step
            stored = find_step(tx, step.id) if again else None
            if stored is None or (stored.version, stored.state) != (step.version, step.state):
                raise self.fenced()
            return stored

        step = await self._insist(work)
        self.ticket.history.advance(entry.events)
        return step

    async def _insist(self, work: Callable[[Transaction, bool], T]) -> T:
        try:
            return await self._services.insist(work)
        except RunStopped as error:
            raise self.stop(error) from None
        except Exception as error:
            raise self._store_failed(error) from error

    def _write(self, tx: Transaction, entry: Entry) -> tuple[Step, str | None]:
        ticket, changes, follows = self.ticket, dict(entry.changes), self._follows
        if (ruling := entry.ruling) is not None:
            issued = self._certify(tx, entry, ruling)
            changes = {"sentence": ruling.sentence, "rule": ruling.rule, "certificate": issued.id, **changes}
            follows = issued.reference
        now, until = tx.now(), self._services.heartbeat.deadline(tx)
        state = tx.value(
            _FENCE, run=ticket.run_id, held=ticket.epoch, last_certificate=follows, updated_at=now, lease_until=until
        )
        if state != "running":
            raise self.cancelled() if state else self.fenced()
        step = entry.step.changed(now, **changes)
        save_step(tx, step)
        ticket.history.store(tx, entry.events)
        return step, follows

    def _certify(self, tx: Transaction, entry: Entry, ruling: Ruling) -> certificates.Issued:
        ticket, step, follows = self.ticket, entry.step, self._follows
        if follows is None and ticket.thread_id is not None:
            follows = tx.value(_LAST_ON_THREAD, thread=ticket.thread_id)
        data = {"step": step.id, "thread": ticket.thread, **ruling.data}
        if step.tool:
            data |= {"call_id": step.call_id, "tool": step.tool}
            data["arguments"] = entry.changes.get("arguments", step.arguments)
        if ticket.pin.team is not None:
            data["coalition"] = ticket.pin.name
        if (actor := ruling.actor) is not None:
            self._services.registry.keep_plan(tx, actor.gate.plan, actor.digest)
            data |= {"plan": actor.digest, "sources": dict(actor.sources)}
        return certificates.append(
            tx,
            kind=ruling.kind,
            outcome=ruling.outcome,
            sentence=ruling.sentence,
            data=data,
            agent=step.actor,
            revision=step.revision or None,
            generation=ticket.pin.generation,
            run=ticket.run_id,
            rule=ruling.rule,
            follows=follows,
        )

    def _announce(self, step: Step, ruling: Ruling) -> None:
        with self._services.telemetry.span(
            "gate.verdict",
            agent=step.actor,
            agent_revision=step.revision,
            generation_id=self.ticket.pin.generation_id,
            run_id=step.run,
            tool=step.tool,
            outcome=ruling.outcome,
            rule=ruling.rule or "",
            certificate=step.certificate,
        ):
            pass

    def cancelled(self) -> RunCancelled:
        return RunCancelled(f"run {self.ticket.run_id} was cancelled", self.ticket.run_id)

    def fenced(self) -> RunLost:
        run_id = self.ticket.run_id
        return RunLost(f"this worker has lost its lease on run {run_id}, so it goes no further here", run_id)

    def _store_failed(self, error: Exception) -> RunStopped:
        return self.stop(StoreFailed(self.ticket.masks.text(str(error)), self.ticket.run_id))
