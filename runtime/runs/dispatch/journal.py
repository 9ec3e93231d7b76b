"""A run's implementation of the `Journal` through which the call protocol reads and writes the store."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from cc2.errors import StoreError
from cc2.runtime.calls import (
    SEPARATOR,
    Actor,
    CertifiedDecision,
    JournalEntry,
    Judgment,
    Moment,
    MoveObserved,
    NeedsStore,
    StepAnswered,
    StepRecord,
    StepState,
    Waiting,
)
from cc2.runtime.gate import Event
from cc2.runtime.observability import Telemetry
from cc2.runtime.registry import Registry, Revocation, revocations
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import runs, steps

from ..claim import RunClaim
from ..errors import RunCancelled, RunFailed, RunLost, RunStopped, StoreFailed
from ..leases import Heartbeat
from ..past import KeyLocks, RunPast
from ..pins import Pin
from ..stored import find_step, find_steps, steps_in, thread_events, to_steps
from .commits import StepCommits
from .writes import StepWrite, entry_write, outcome_write

T = TypeVar("T")


class RunJournal:
    """Stores a claimed run's steps, and remembers why the run has stopped or paused.

    A write changes nothing once the claim is lost. Any failure of the store stops the run, and calls `on_stop`.
    `calls.interfaces.Journal` documents the methods that the call protocol uses.
    """

    def __init__(
        self,
        claim: RunClaim,
        registry: Registry,
        heartbeat: Heartbeat,
        telemetry: Telemetry,
        on_stop: Callable[[], object],
    ) -> None:
        self.claim = claim
        self.writing = asyncio.Lock()
        self.stopped: RunStopped | None = None
        # The steps that wait for a person, by id. The run pauses if there are any when its engine returns.
        self.paused_on: dict[str, Waiting] = {}
        self._store, self._registry = registry.store, registry
        self._heartbeat, self.telemetry, self._on_stop = heartbeat, telemetry, on_stop
        self.past = RunPast(self._store, claim)
        self._commits = StepCommits(claim, registry, heartbeat, self.past)
        self._last_certificate = None if claim.resumed_from is None else claim.resumed_from.last_certificate
        self._ready_to_certify: set[Actor | None] = set()
        self._unknown_elsewhere: list[StepRecord] | None = None if claim.thread_id is None else []

    # Stopping

    def stop(self, error: RunStopped) -> RunStopped:
        """Stops the run, and returns the error to raise: the first one, unless the run has since been lost."""
        if self.stopped is None or (isinstance(error, RunLost) and not isinstance(self.stopped, RunLost)):
            self.stopped = error
        # A run that fails lets its calls in flight end.
        if not isinstance(error, RunFailed):
            self._on_stop()
        return self.stopped

    def fail(self, sentence: str) -> NoReturn:
        raise self.stop(RunFailed(self.claim.masker.text(sentence), self.claim.run_id))

    def is_stop(self, error: BaseException) -> bool:
        # The run of an agent that a tool invoked may fail like anything else that the tool does.
        return isinstance(error, RunStopped) and (error.run_id == self.claim.run_id or not isinstance(error, RunFailed))

    def cancelled_error(self) -> RunCancelled:
        return RunCancelled(f"run {self.claim.run_id} was cancelled", self.claim.run_id)

    def lost_lease_error(self) -> RunLost:
        run_id = self.claim.run_id
        return RunLost(f"this worker has lost its lease on run {run_id}, so it goes no further here", run_id)

    def _store_failed(self, error: Exception) -> RunStopped:
        return self.stop(StoreFailed(self.claim.masker.text(str(error)), self.claim.run_id))

    # Reading

    def now(self) -> float:
        return self._store.now()

    async def find(self, step_id: str) -> StepRecord | None:
        self.paused_on.pop(step_id, None)
        return await self._read(find_step, step_id) if step_id in self.claim.step_ids else None

    async def find_all(self, ids: Sequence[str]) -> list[StepRecord]:
        return await self._read(find_steps, ids) if ids else []

    async def queued_moves(self) -> list[StepRecord]:
        return await self._read(steps_in, self.claim.run_id, "queued")

    async def waiting_steps(self) -> list[StepRecord]:
        return await self._read(steps_in, self.claim.run_id, "waiting")

    async def revocations(self) -> list[Revocation]:
        return await self._read(revocations.active)

    async def steps_in(self, *states: StepState) -> list[StepRecord]:
        """The run's steps in any of these states, in order."""
        found = await self._read(lambda tx: [step for each in states for step in steps_in(tx, self.claim.run_id, each)])
        return sorted(found, key=lambda step: step.number)

    async def thread_events(self) -> list[Event]:
        return await self._read(thread_events, self.claim.thread)

    async def unknown_in_other_runs(self) -> list[StepRecord]:
        # A run with no thread may be an earlier one started again. The store is read once for each claim.
        if self._unknown_elsewhere is None:
            claim = self.claim
            owner = claim.pin.name, claim.situation.tenant, claim.situation.user
            found = await self._read(lambda tx: to_steps(tx, steps.open_without_thread(tx, "unknown", *owner)))
            self._unknown_elsewhere = [step for step in found if step.run != claim.run_id]
        return self._unknown_elsewhere

    async def evaluate(self, work: Callable[[Moment], T]) -> T:
        """Does work that evaluates conditions and certifies nothing. It may be begun more than once."""
        with suppress(NeedsStore):
            return work(self.past.in_memory())
        try:
            async with self.writing:
                return await self._heartbeat.retry(
                    lambda _: self.past.in_store(lambda _tx, _calls, moment: work(moment), KeyLocks())
                )
        except StoreError as error:
            if isinstance(error, RunStopped):
                raise
            raise self._store_failed(error) from error

    async def _read(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await self._heartbeat.retry(lambda _: self._store.alookup(work, *arguments))
        except StoreError as error:
            raise self._store_failed(error) from error

    # Writing

    def new_step(self, step_id: str, *, kind: str, actor: str | None, **fields: Any) -> StepRecord:
        claim, pin = self.claim, self.claim.pin
        claim.last_step_number += 1
        revision = claim.actor(actor).gate.plan.revision if actor else pin.revision or ""
        run_id, number, name = claim.run_id, claim.last_step_number, (actor or pin.name).rpartition(SEPARATOR)[2]
        return StepRecord(id=step_id, run=run_id, kind=kind, actor=name, number=number, revision=revision, **fields)

    async def write(
        self,
        entry: JournalEntry | Judgment,
        *,
        if_revoked: Callable[[str], JournalEntry] | None = None,
        unless_moved: bool = False,
    ) -> StepRecord:
        if self.stopped is not None:
            raise self.stopped

        def prepare(entry: JournalEntry, unless_indexed: bool = False) -> StepWrite:
            fences = {"unless_revoked": if_revoked is not None, "unless_indexed": unless_indexed}
            now, lease_until = self._store.now(), self._heartbeat.deadline()
            return entry_write(self.claim, entry, self._last_certificate, now, lease_until, **fences)

        try:
            citing = entry if isinstance(entry, Judgment) else entry.decision
            if citing is not None and citing.actor not in self._ready_to_certify:
                await self._prepare_to_certify(citing.actor)
            while True:
                if isinstance(entry, Judgment):
                    stored = await self._commits.commit_verdict(entry, prepare, unless_moved=unless_moved)
                else:
                    stored = await self._commits.commit(prepare(entry), unless_moved=unless_moved)
                if stored is not None:
                    break
                if (revoked := await self._read_retrying(self._why_fenced, entry.step)) and if_revoked:
                    entry, if_revoked = if_revoked(revoked.sentence), None
        except RunStopped as error:
            raise self.stop(error) from None
        except (MoveObserved, StepAnswered):
            raise
        except Exception as error:
            raise self._store_failed(error) from error
        self._last_certificate = stored.last_certificate
        self.claim.step_ids.add(stored.step.id)
        if stored.entry.decision is not None:
            trace_verdict(self.telemetry, self.claim.pin, stored.step, stored.entry.decision)
        return stored.step

    async def list_members(self, revisions: Mapping[str, str]) -> None:
        """Stores a coalition's members for those who list runs. The run itself goes by its events."""
        await self._heartbeat.retry(lambda _: self._store.awrite(runs.set_members, self.claim.run_id, revisions))

    async def why_not_begin(self, step: StepRecord) -> str | None:
        try:
            revoked = await self._read_retrying(self._why_fenced, step)
        except RunStopped as error:
            return str(self.stop(error))
        except StoreError as error:
            return str(self._store_failed(error))
        return None if revoked is None else revoked.sentence

    async def end_call(self, entry: JournalEntry) -> None:
        if isinstance(self.stopped, RunLost):
            raise self.stopped
        self.claim.masker.expect(entry.changes.get("result"), self.claim.pin.secret_results(entry.step.tool))
        try:
            stored = await self._commits.commit(outcome_write(self.claim, entry, self._store.now()))
        except Exception as error:
            raise self._store_failed(error) from error
        if stored is None:
            raise self.stop(self.lost_lease_error())
        await self._commits.index_outcome(stored.step)

    async def _prepare_to_certify(self, actor: Actor | None) -> None:
        """Finds the thread's last certificate and stores the actor's plan, since a certificate cites both."""
        if self._last_certificate is None and (thread := self.claim.thread_id) is not None:
            self._last_certificate = await self._read_retrying(runs.last_certificate_on_thread, thread)
        for each in () if actor is None else (actor, *actor.callers):
            await self._heartbeat.retry(partial(self._keep_plan, each))
        self._ready_to_certify.add(actor)

    async def _keep_plan(self, actor: Actor, _retrying: bool) -> None:
        await self._registry.keep_plan(actor.gate.plan, actor.digest)

    def _why_fenced(self, tx: Transaction, step: StepRecord) -> Revocation | None:
        """Raises if the run is lost or cancelled. Otherwise returns the revocation, or None if it has been lifted."""
        row = runs.get(tx, step.run)
        if row.epoch != self.claim.epoch:
            raise self.lost_lease_error()
        if row.state != "running":
            raise self.cancelled_error()
        return self._registry.revocation_over(tx, step.revocable_as)

    def _read_retrying(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return self._heartbeat.retry(lambda _: self._store.alookup(work, *arguments))


def trace_verdict(telemetry: Telemetry, pin: Pin, step: StepRecord, decision: CertifiedDecision) -> None:
    about = {
        "agent": step.actor,
        "agent_revision": step.revision,
        "generation_id": pin.generation_id,
        "run_id": step.run,
        "tool": step.tool,
        "outcome": decision.outcome,
        "rule": decision.rule or "",
        "certificate": step.certificate,
    }
    telemetry.instant("gate.verdict", about)
