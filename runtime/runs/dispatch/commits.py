"""Commits a run's entries: as one prepared statement where it can, and with the verdict inside where it must."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import TypeAlias

from cc2.compiler.semantics import CallIndex
from cc2.errors import Cc2Error
from cc2.runtime.calls import JournalEntry, Judgment, Moment, MoveObserved, NeedsStore, StepAnswered, StepRecord
from cc2.runtime.gate import CallRestarted, CallStarted
from cc2.runtime.registry import Registry
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import runs, snapshots, steps

from ..claim import RunClaim
from ..leases import Heartbeat
from ..past import KeyLocks, RunPast, StoredCall, StoredCalls, call_begun_by, read_calls
from ..stored import due_snapshot, find_step
from .writes import StepWrite

# Builds an entry's write. With the flag, the write does not apply if a shared index takes in the entry's call.
Prepare: TypeAlias = Callable[[JournalEntry, bool], StepWrite]

# What tells one write of a step from another.
_WRITE_IDENTITY = attrgetter("version", "state", "certificate")


class StepCommits:
    """Commits one claim's writes, and tries each again while the store is away. Hold the journal's lock.

    A method gives the write if it applied, and has then brought the claim's history and secrets up to date.
    """

    def __init__(self, claim: RunClaim, registry: Registry, heartbeat: Heartbeat, past: RunPast) -> None:
        self._claim, self._store, self._heartbeat, self._past = claim, registry.store, heartbeat, past
        self._registry = registry
        # The agents' tools that a shared index is known to take in, and whether it reads their outcomes.
        self._indexed: dict[tuple[str, str], bool] = {}

    async def commit(self, prepared: StepWrite, *, unless_moved: bool = False) -> StepWrite | None:
        def attempt() -> Awaitable[bool]:
            if unless_moved or _could_be_answered(prepared):
                return self._store.awrite(_apply, prepared, unless_moved)
            return self._store.commit(prepared.write)

        applied = await self._heartbeat.retry(
            lambda retrying: self._commit_again(attempt, prepared) if retrying else attempt()
        )
        return self._note(prepared) if applied else None

    async def commit_verdict(self, judgment: Judgment, prepare: Prepare, *, unless_moved: bool) -> StepWrite | None:
        """Judges and commits. A verdict that neither reads a stored index nor adds to one takes no lock of its own."""
        claim, called = self._claim, (judgment.step.path, judgment.step.tool)
        indexes = judgment.actor.gate.tracked.indexes
        snapshot = None if claim.thread_id is None else due_snapshot(claim.pin, claim.history, claim.key)
        # A process that starts from the snapshot must find the thread's indexes up to date.
        behind = [each for each in indexes if not each.across] if snapshot else []

        def prepare_at(moment: Moment, *, unless_indexed: bool) -> StepWrite:
            prepared = prepare(judgment.entry_at(moment), unless_indexed)
            if snapshot:
                snapshots.save_with(prepared.write, snapshot)
            return prepared

        prepared = None
        # The one statement asks about one agent's revocations and indexes, and delegation concerns several.
        several = judgment.step.parent or judgment.step.delegates_to
        if not (
            behind
            or several
            or called in self._indexed
            or any(each.across and each.covers(called[1]) for each in indexes)
        ):
            with suppress(NeedsStore):
                prepared = prepare_at(self._past.in_memory(), unless_indexed=True)
        if prepared is None:
            stored = await self._judge_in_store(
                judgment, partial(prepare_at, unless_indexed=False), behind, unless_moved
            )
        elif (stored := await self.commit(prepared, unless_moved=unless_moved)) is None:
            # If the fence had another cause, the journal finds it.
            self._indexed[called] = False
        if stored and snapshot:
            claim.history.snapshot_position = snapshot.position
        return stored

    async def _judge_in_store(
        self, judgment: Judgment, prepare: Callable[[Moment], StepWrite], behind: list[CallIndex], unless_moved: bool
    ) -> StepWrite | None:
        tried: list[StepWrite] = []

        def judge_and_write(tx: Transaction, calls: StoredCalls, moment: Moment) -> StepWrite | None:
            # An attempt whose commit went unanswered may have been stored.
            if tried and (stored := _stored_among(tx, tried, lock=True)):
                return stored
            if (step.parent or step.delegates_to) and self._registry.revocation_over(tx, step.revocable_as):
                return None
            calls.update_thread_indexes(behind)
            prepared = prepare(moment)
            return prepared if self._apply_with_entries(tx, calls, prepared, tried, unless_moved) else None

        step, locks = judgment.step, KeyLocks()
        stored = await self._heartbeat.retry(
            lambda _: self._past.in_store(judge_and_write, locks, step.path, step.tool, restarted=judgment.restarted)
        )
        return stored and self._note(stored)

    async def index_outcome(self, step: StepRecord) -> None:
        """Tells the shared indexes how a call has ended. If that fails, they find out by reading the call itself."""

        if self._indexed.get((step.path, step.tool)):
            with suppress(Cc2Error):
                await self._past.in_store(partial(index_ending, step), KeyLocks(), step.path, step.tool)

    def _apply_with_entries(
        self, tx: Transaction, calls: StoredCalls, prepared: StepWrite, tried: list[StepWrite], unless_moved: bool
    ) -> bool:
        step, begun = prepared.step, calls_begun(self._claim, prepared.entry)
        superseded = []
        for position, event in enumerate(prepared.entry.events, self._claim.history.overall.position):
            if isinstance(event, CallRestarted):
                earlier = _latest_start(tx, event.id)
                superseded += [(index, earlier) for index in calls.lock_for(earlier)]
                begun.append(earlier.restarted(event, position))
        indexes = [index for call in begun for index in calls.lock_for(call)]
        tried.append(prepared)
        if not _apply(tx, prepared, unless_moved):
            return False
        for index, earlier in superseded:
            index.remove(tx, earlier)
        for index in indexes:
            index.add(tx, begun)
        if indexes:
            self._indexed[step.path, step.tool] = any(index.definition.reads_outcome for index in indexes)
        return True

    def _note(self, applied: StepWrite) -> StepWrite:
        self._claim.history.advance(applied.entry.events)
        del self._claim.masker.unsaved[: applied.secret_count]
        return applied

    async def _commit_again(self, attempt: Callable[[], Awaitable[bool]], prepared: StepWrite) -> bool:
        """Retries a commit that may in fact have succeeded: before this attempt, or while it waited for its locks."""

        async def is_stored() -> bool:
            return await self._store.aread(_stored_among, [prepared]) is not None

        try:
            return await is_stored() or await attempt() or await is_stored()
        except (MoveObserved, StepAnswered):
            if await is_stored():
                return True
            raise


def calls_begun(claim: RunClaim, entry: JournalEntry) -> list[StoredCall]:
    """The calls that the entry charges, in the places that they will have once it is written."""
    events = enumerate(entry.events, claim.history.overall.position)
    return [call_begun_by(event, claim.thread, at) for at, event in events if isinstance(event, CallStarted)]


def index_ending(step: StepRecord, tx: Transaction, calls: StoredCalls, _: Moment) -> None:
    """Moves an ended call to where its outcome puts it in each shared index."""
    call = _latest_start(tx, step.id)
    for index in calls.lock_for(call, outcomes_only=True):
        index.update(tx, [call])


def _latest_start(tx: Transaction, call_id: str) -> StoredCall:
    return max(read_calls(tx, [call_id]).values(), key=attrgetter("position"))


def _stored_among(tx: Transaction, tried: Sequence[StepWrite], *, lock: bool = False) -> StepWrite | None:
    """Which of these writes of one step the store holds. `lock` first waits for any that is still being committed."""
    if lock:
        runs.get(tx, tried[0].step.run, lock=True)
    stored = find_step(tx, tried[0].step.id)
    return next((each for each in tried if stored and _WRITE_IDENTITY(stored) == _WRITE_IDENTITY(each.step)), None)


def _could_be_answered(prepared: StepWrite) -> bool:
    """Whether the step was in the inbox when it was read."""
    return prepared.entry.step.version > 0 and prepared.entry.step.open


def _apply(tx: Transaction, prepared: StepWrite, unless_moved: bool) -> bool:
    """Applies the write, or raises `StepAnswered` or, with `unless_moved`, `MoveObserved`.

    Answers and moves are stored under the lock on the run's row, so each is either seen here or comes after the write.
    A condition in the fence would not do, because PostgreSQL takes its snapshot before it waits for that lock.
    """
    write, read = prepared.write, prepared.entry.step
    if not (unless_moved or _could_be_answered(prepared)):
        return write.apply(tx)
    if write.shared_lock is not None:
        # Before the row's lock, which is the order in which every fenced write takes the two.
        tx.lock(write.shared_lock, shared=True)
    runs.get(tx, read.run, lock=True)
    if _could_be_answered(prepared) and (stored := steps.find(tx, read.id)) and stored.version != read.version:
        raise StepAnswered
    if unless_moved and any(step.kind == "move" for step in steps.in_state(tx, read.run, "queued")):
        raise MoveObserved
    return write.apply(tx)
