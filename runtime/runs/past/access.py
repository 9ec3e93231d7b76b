"""A run's way to the time and to past calls: from memory where that is enough, and otherwise in a transaction."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from cc2.compiler.semantics import MICROSECONDS, CallLookup, CallRecord, PastCalls, Sums, microseconds
from cc2.runtime.calls import Moment, NeedsStore
from cc2.runtime.gate import CallStarted, ThreadState
from cc2.runtime.store import Store, Transaction

from ..claim import RunClaim
from .locks import KeyLocks, StartOver
from .lookups import Reader, StoredCalls
from .records import call_begun_by
from .threads import StoredThread

T = TypeVar("T")

# Between two steps of building an index. Writers that wait for a SQLite file only look this often whether it is free.
PAUSE_SECONDS = 0.05


class RunPast:
    """Gives the `Moment` at which a claimed run's conditions are evaluated. Hold the journal's lock."""

    def __init__(self, store: Store, claim: RunClaim) -> None:
        self._store, self._claim = store, claim
        self.thread = StoredThread(claim.thread, claim.key)

    def in_memory(self) -> Moment:
        """A moment at which a lookup may raise `NeedsStore`."""
        return Moment(self._not_before(self._store.now()), self._reading_memory)

    async def in_store(
        self,
        work: Callable[[Transaction, StoredCalls, Moment], T],
        locks: KeyLocks,
        agent: str = "",
        tool: str = "",
        *,
        restarted: CallStarted | None = None,
    ) -> T:
        """Does the work in a write transaction, and again in a new one for as long as it must start over."""
        attempt = partial(self.attempt, work=work, locks=locks, agent=agent, tool=tool, restarted=restarted)
        while isinstance(outcome := await self._store.awrite(attempt), StartOver):
            while outcome.first is not None and not await self._store.awrite(outcome.first.step):
                await asyncio.sleep(PAUSE_SECONDS)
        return outcome

    def attempt(
        self,
        tx: Transaction,
        work: Callable[[Transaction, StoredCalls, Moment], T],
        locks: KeyLocks,
        agent: str,
        tool: str,
        restarted: CallStarted | None = None,
    ) -> T | StartOver:
        """Does the work in the caller's write transaction, unless it must start over in another."""
        own = None if restarted is None else call_begun_by(restarted, self.thread.name, 0).record
        reader = Reader(self.thread, self._claim.history.callers, self._claim.pin.audiences, agent, tool, own)
        calls = StoredCalls(tx, reader, locks)
        now = self._not_before(tx.now(), calls.latest_at)
        try:
            return work(tx, calls, Moment(now, lambda state: state.reading(calls)))
        except StartOver as signal:
            if signal.failure is not None:
                raise signal.failure from None
            return signal

    def _not_before(self, clock: float, elsewhere: float | None = None) -> float:
        """The clock's time or, if it has been set back, just after the newest call. Time never runs backwards."""
        earlier = (at for at in (self._claim.history.overall.latest_at, elsewhere) if at is not None)
        return max([microseconds(clock), *(microseconds(at) + 1 for at in earlier)]) / MICROSECONDS

    def _reading_memory(self, state: ThreadState) -> ThreadState:
        return state if state.past is None else state.reading(_ThisThread(state.past))


class _ThisThread:
    """The past calls that a thread's state has in memory, which are none of other threads."""

    def __init__(self, log: PastCalls) -> None:
        self._log = log

    def sums(self, lookup: CallLookup) -> Sums | None:
        return self._log_for(lookup).sums(lookup)

    def matches(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._log_for(lookup).matches(lookup, newest_first=newest_first)

    def doubts(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        return self._log_for(lookup).doubts(lookup, newest_first=newest_first)

    def said(self, thread: str) -> Sequence[Any]:
        return self._log.said(thread)

    def _log_for(self, lookup: CallLookup) -> PastCalls:
        if lookup.others is not None:
            raise NeedsStore
        return self._log
