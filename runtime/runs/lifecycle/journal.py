"""Everything that a run writes while it holds its lease. A write that has lost the lease changes nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from operator import attrgetter
from typing import Any, NoReturn, TypeVar

from sqlalchemy import bindparam, literal_column, select

from cc2.errors import StoreError
from cc2.runtime.calls.decisions import Actor, CertifiedDecision
from cc2.runtime.calls.entries import outcome_batch, step_batch
from cc2.runtime.calls.history import APPEND_EVENT, thread_events
from cc2.runtime.calls.interfaces import JournalEntry
from cc2.runtime.calls.requests import MoveObserved, Waiting
from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.gate.thread.events import Event
from cc2.runtime.registry.revocations import Revocation
from cc2.runtime.store.fenced_write import FencedWrite
from cc2.runtime.store.run_tables import RUNS
from cc2.runtime.store.statements import Statement
from cc2.runtime.store.transactions import Transaction

from ..errors import RunCancelled, RunFailed, RunLost, RunStopped, StoreFailed
from ..services import RunServices
from ..stored.rows import find_step, open_in_unnamed_threads, run_row, steps_in
from ..stored.threads import SAVE_SECRET
from .acquire import RunClaim

T = TypeVar("T")

_MARKS = attrgetter("version", "state", "certificate")
_LAST_ON_THREAD = Statement(
    select(RUNS.c.last_certificate)
    .where(RUNS.c.thread_id == bindparam("thread"), RUNS.c.last_certificate.is_not(None))
    .order_by(RUNS.c.id.desc())
    .limit(literal_column("1"))
)


class RunJournal:
    """Hold `writing` from reading the thread's state until the entry that rests on it has been written."""

    def __init__(self, services: RunServices, ticket: RunClaim, on_stop: Callable[[], object]) -> None:
        self._services, self._on_stop = services, on_stop
        self.ticket = ticket
        self.writing = asyncio.Lock()
        self.stopped: RunStopped | None = None
        self.paused_on: dict[str, Waiting] = {}
        self._follows: str | None = ticket.earlier and ticket.earlier.last_certificate
        self._prepared_for: set[Actor | None] = set()
        self._unknown_elsewhere: list[StepRecord] | None = None if ticket.thread_id is None else []

    def stop(self, error: RunStopped) -> RunStopped:
        """The first cause stands, unless the lease is then lost. A run that fails lets its calls in flight end."""
        if self.stopped is None or (isinstance(error, RunLost) and not isinstance(self.stopped, RunLost)):
            self.stopped = error
        if not isinstance(error, RunFailed):
            self._on_stop()
        return self.stopped

    def fail(self, sentence: str) -> NoReturn:
        raise self.stop(RunFailed(self.ticket.masks.text(sentence), self.ticket.run_id))

    def is_stop(self, error: BaseException) -> bool:
        # The run of an agent that a tool invoked may fail like anything else that the tool does.
        return isinstance(error, RunStopped) and (
            error.run_id == self.ticket.run_id or not isinstance(error, RunFailed)
        )

    def new_step(self, step_id: str, *, kind: str, actor: str | None, **fields: Any) -> StepRecord:
        ticket, pin = self.ticket, self.ticket.pin
        ticket.last_number += 1
        revision = pin.actors[actor].gate.plan.revision if actor and actor in pin.actors else pin.revision or ""
        run_id, number, name = ticket.run_id, ticket.last_number, actor or pin.name
        return StepRecord(id=step_id, run=run_id, kind=kind, actor=name, number=number, revision=revision, **fields)

    async def find(self, step_id: str) -> StepRecord | None:
        """The step as stored now. Answers are read here and nowhere else."""
        self.paused_on.pop(step_id, None)
        return await self.read(find_step, step_id) if step_id in self.ticket.steps else None

    async def find_all(self, ids: Sequence[str]) -> list[StepRecord]:
        """Read afresh, since a person may settle a call at any time."""
        found = await self.read(lambda tx: [find_step(tx, each) for each in ids]) if ids else []
        return [step for step in found if step is not None]

    async def queued_moves(self) -> list[StepRecord]:
        return await self.read(steps_in, self.ticket.run_id, "queued")

    async def thread_events(self) -> list[Event]:
        return await self.read(thread_events, self.ticket.thread)

    async def unknown_in_other_runs(self) -> list[StepRecord]:
        """For a run with no thread, which may be an earlier one started again. Read once in each stretch."""
        if self._unknown_elsewhere is None:
            ticket = self.ticket
            whose = ticket.pin.name, ticket.situation.tenant, ticket.situation.user
            found = await self.read(open_in_unnamed_threads, "unknown", *whose)
            self._unknown_elsewhere = [step for step in found if step.run != ticket.run_id]
        return self._unknown_elsewhere

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._services.read(work, *arguments)
        except StoreError as error:
            raise self._store_failed(error) from error

    async def write(
        self,
        entry: JournalEntry,
        *,
        if_revoked: Callable[[str], JournalEntry] | None = None,
        unless_moved: bool = False,
    ) -> StepRecord:
        """`if_revoked` gives what to write instead, should the step's tool turn out to be revoked.

        With `unless_moved`, it writes nothing and raises `MoveObserved` if the run has a move queued.
        """
        if self.stopped is not None:
            raise self.stopped
        services, ticket = self._services, self.ticket
        try:
            if entry.decision is not None and entry.decision.actor not in self._prepared_for:
                await self._prepare_to_certify(entry.decision.actor)
            while True:
                now, until = services.store.now(), services.heartbeat.deadline()
                batch, step, follows = step_batch(ticket, entry, self._follows, now, until, revocable=bool(if_revoked))
                if await self._commit(batch, step, entry.events, unless_moved=unless_moved):
                    break
                if (revoked := await self._insist_on_reading(self._hindrance, step)) and if_revoked:
                    entry, if_revoked = if_revoked(revoked.sentence), None
        except RunStopped as error:
            raise self.stop(error) from None
        except MoveObserved:
            raise
        except Exception as error:
            raise self._store_failed(error) from error
        self._follows = follows
        ticket.steps.add(step.id)
        if entry.decision is not None:
            self._announce(step, entry.decision)
        return step

    async def end_call(self, entry: JournalEntry) -> None:
        """Stores an outcome, even of a run that has been cancelled or has failed."""
        if isinstance(self.stopped, RunLost):
            raise self.stopped
        self.ticket.masks.expect(entry.changes.get("result"), self.ticket.pin.secret_results(entry.step.tool))
        try:
            stored = await self._commit(
                *outcome_batch(entry, self._services.store.now(), self.ticket.key), entry.events
            )
        except Exception as error:
            raise self._store_failed(error) from error
        if not stored:
            raise self.stop(self.fenced())

    async def _prepare_to_certify(self, actor: Actor | None) -> None:
        """A certificate names the one before it on its thread, and its plan."""
        if self._follows is None and (thread := self.ticket.thread_id) is not None:
            self._follows = await self._insist_on_reading(lambda tx: tx.value(_LAST_ON_THREAD, thread=thread))
        if actor is not None:
            await self._services.insist(lambda _: self._services.registry.keep_plan(actor.gate.plan, actor.digest))
        self._prepared_for.add(actor)

    async def _commit(
        self, batch: FencedWrite, step: StepRecord, events: Sequence[Event], *, unless_moved: bool = False
    ) -> bool:
        services, ticket, history = self._services, self.ticket, self.ticket.history
        for row in history.rows(events, ticket.key):
            batch.add(APPEND_EVENT, row)
        secrets = ticket.secret_rows()
        for row in secrets:
            batch.add(SAVE_SECRET, row)

        def commit() -> Awaitable[bool]:
            if unless_moved:
                return services.write(_apply_unless_moved, batch, step.run)
            return services.store.commit(batch)

        applied = await services.insist(lambda again: self._commit_again(commit, step) if again else commit())
        if applied:
            history.advance(events)
            del ticket.masks.unsaved[: len(secrets)]
        return applied

    async def _commit_again(self, commit: Callable[[], Awaitable[bool]], step: StepRecord) -> bool:
        """The last try may have been committed unseen: before this one, or while this one waited for its locks."""

        async def landed() -> bool:
            stored = await self._services.read(find_step, step.id)
            return stored is not None and _MARKS(stored) == _MARKS(step)

        try:
            return await landed() or await commit() or await landed()
        except MoveObserved:
            if await landed():
                return True
            raise

    def _hindrance(self, tx: Transaction, step: StepRecord) -> Revocation | None:
        """Why a batch did not apply. With None, it was a revocation that has been lifted since."""
        row = run_row(tx, step.run)
        if row.epoch != self.ticket.epoch:
            raise self.fenced()
        if row.state != "running":
            raise self.cancelled()
        return self._services.registry.revocation(tx, step.actor, step.tool)

    def _insist_on_reading(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return self._services.insist(lambda _: self._services.read(work, *arguments))

    def _announce(self, step: StepRecord, ruling: CertifiedDecision) -> None:
        about = {
            "agent": step.actor,
            "agent_revision": step.revision,
            "generation_id": self.ticket.pin.generation_id,
            "run_id": step.run,
            "tool": step.tool,
            "outcome": ruling.outcome,
            "rule": ruling.rule or "",
            "certificate": step.certificate,
        }
        self._services.telemetry.instant("gate.verdict", about)

    def cancelled(self) -> RunCancelled:
        return RunCancelled(f"run {self.ticket.run_id} was cancelled", self.ticket.run_id)

    def fenced(self) -> RunLost:
        run_id = self.ticket.run_id
        return RunLost(f"this worker has lost its lease on run {run_id}, so it goes no further here", run_id)

    def _store_failed(self, error: Exception) -> RunStopped:
        return self.stop(StoreFailed(self.ticket.masks.text(str(error)), self.ticket.run_id))


def _apply_unless_moved(tx: Transaction, batch: FencedWrite, run_id: str) -> bool:
    """A move is queued under the lock on the run's row, so it is either seen here or comes after the step began.

    A condition in the batch's own update would not do: PostgreSQL takes its snapshot before it waits for that lock.
    """
    if batch.shares is not None:
        # Before the row, which is the order in which every batch takes the two.
        tx.lock(batch.shares, shared=True)
    run_row(tx, run_id, lock=True)
    if steps_in(tx, run_id, "queued"):
        raise MoveObserved
    return batch.apply(tx)
