"""`harness.runs`: starting runs, and steering those that are under way in any process."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from cc2.errors import BadInput

from ..calls.steps import StepRecord
from ..operations import answers
from ..store.transactions import Transaction
from .contract import NO_RESUME, AgentEvent, AgentResult
from .leases.expiry import mark_lost
from .lifecycle.acquire import (
    RESUMABLE,
    RunClaim,
    StartRequest,
    begin_unwritten,
    checked_name,
    claim_existing,
    claim_new,
    holder_of,
    resumable_on,
)
from .lifecycle.execution import ExecutionOptions, RunExecution, enclosing_secrets
from .lifecycle.release import trim
from .services import RunServices
from .stored import reads
from .stored.records import Run

if TYPE_CHECKING:
    from ..composition.reconcile.composer import Composer

TakeHold: TypeAlias = Callable[[], Awaitable[RunClaim]]

HOST = "the host"
_TRIM_EVERY = 250
# Python closes a stream that its reader has dropped within a few turns of the event loop.
_TURNS_TO_CLOSE = 8


class RunOptions(TypedDict, total=False):
    thread_id: str | None
    resume: Any
    event: str | None
    facts: Mapping[str, bool | float] | None
    user_id: str | None
    tenant_id: str | None
    metadata: Mapping[str, Any] | None


class Runs:
    def __init__(self, composer: Composer) -> None:
        self.services = RunServices(composer)
        self._store = composer.store
        self._stretches: set[RunExecution] = set()
        self._streams: dict[str, RunExecution] = {}
        self._launched = 0

    async def stop(self) -> None:
        """Streams that are still open are abandoned. Other runs are left lost, so that they can be resumed."""
        for stretch in self._stretches:
            if stretch.wishes.deliver is None:
                stretch.leave(f"its worker {self.services.composer.worker_id} was stopped")
            else:
                stretch.cancel()
        for stretch in tuple(self._stretches):
            await stretch.ended()
        await self.services.close()

    async def invoke(self, name: str, input: Any = None, **options: Unpack[RunOptions]) -> AgentResult:
        """Runs an agent or a coalition until it ends or pauses. With `resume`, or no input, wakes a paused thread."""
        wishes = ExecutionOptions(resume=options.get("resume", NO_RESUME), metadata=options.get("metadata"))
        return await self._launch(await self._way_in(name, input, options), wishes).result()

    async def stream(
        self,
        name: str,
        input: Any = None,
        *,
        stream_mode: str | Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[AgentEvent]:
        """As `invoke`. The run goes on only as its events are read, and is abandoned when the stream is."""
        events: asyncio.Queue[AgentEvent | None] = asyncio.Queue()

        async def deliver(event: AgentEvent) -> None:
            events.put_nowait(event)
            await events.join()

        resume, metadata = options.get("resume", NO_RESUME), options.get("metadata")
        wishes = ExecutionOptions(resume=resume, metadata=metadata, stream_mode=stream_mode, deliver=deliver)
        stretch = self._launch(await self._way_in(name, input, options), wishes)
        stretch.task.add_done_callback(lambda _: events.put_nowait(None))
        thread = str(options.get("thread_id") or id(stretch))
        self._streams.setdefault(thread, stretch)
        try:
            while (event := await events.get()) is not None:
                yield event
                events.task_done()
            await stretch.result()
        finally:
            stretch.cancel()
            await stretch.ended()
            if self._streams.get(thread) is stretch:
                del self._streams[thread]
        for event in stretch.last_events:
            yield event

    async def resume(self, run: str, *, resume: Any = NO_RESUME) -> AgentResult:
        """Wakes a paused or lost run on its pin. `resume` answers the graph's own interrupt, never an approval."""
        return await (await self.take_up(run, resume=resume)).result()

    async def take_up(self, run: str, *, resume: Any = NO_RESUME, states: Collection[str] = RESUMABLE) -> RunExecution:
        """Starts resuming the run if it is in one of `states`, of which "ready" means answered."""
        await self.services.composer.publish_pending("")
        take_hold = partial(self.services.write, claim_existing, self.services, run, states, _given(resume))
        return self._launch(take_hold, ExecutionOptions(resume=resume))

    async def approve(
        self,
        call: str | StepRecord,
        *,
        arguments: Mapping[str, Any] | None = None,
        facts: Mapping[str, bool] | None = None,
        reason: str = "",
        reviewer: str = HOST,
    ) -> StepRecord:
        """Records a yes, and resumes nothing. `arguments` replaces the call's own, and is judged afresh."""
        return await self._answer(answers.approve, call, reason, reviewer, arguments=arguments, facts=facts)

    async def deny(self, call: str | StepRecord, *, reason: str = "", reviewer: str = HOST) -> StepRecord:
        return await self._answer(answers.deny, call, reason, reviewer)

    async def settle(
        self,
        call: str | StepRecord,
        *,
        happened: bool,
        result: Any = None,
        facts: Mapping[str, bool | float] | None = None,
        reason: str = "",
        reviewer: str = HOST,
    ) -> StepRecord:
        """Says what became of a call whose outcome is unknown. Either way it is never run again."""
        return await self._answer(answers.settle, call, reason, reviewer, happened=happened, result=result, facts=facts)

    async def cancel(self, run: str, *, reason: str = "", reviewer: str = HOST) -> Run:
        """A run in this process has ended when this returns. One in another is `cancelling` until its worker hears."""
        known = self.services.redactor
        await self._store.call(answers.cancel, self._store, run, reason=reason, reviewer=reviewer, known=known)
        for stretch in [stretch for stretch in self._stretches if stretch.run_id == run]:
            stretch.hear("cancelling")
            await asyncio.wait([stretch.task])
        await self.services.parking.release(run)
        return await self.get(run)

    async def observe(self, run_id: str, actor: str, move: str, facts: Mapping[str, bool] | None = None) -> StepRecord:
        """Reports a move of the opposition to a coalition's run, which applies it before its next step."""
        return await self._store.call(answers.observe, self._store, run_id, actor, move, facts=facts)

    async def list(
        self,
        *,
        state: str | None = None,
        agent: str | None = None,
        thread_id: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> builtins.list[Run]:
        """Newest first. `state` may also be "live"; `before` is the last id of the previous page."""
        query = partial(reads.runs, state=state, agent=agent, thread_id=thread_id, before=before, limit=limit)
        runs: builtins.list[Run] = await self._read(query)
        return runs

    async def get(self, run: str) -> Run:
        found: Run = await self._read(partial(reads.run, run_id=run))
        return found

    async def steps(self, run: str) -> builtins.list[StepRecord]:
        steps: builtins.list[StepRecord] = await self._read(partial(reads.steps, run=run, limit=None))
        return steps

    async def pending(self, run: str | None = None) -> builtins.list[StepRecord]:
        """What waits for a person, oldest first."""
        steps: builtins.list[StepRecord] = await self._read(partial(reads.waiting, run=run, limit=None))
        return steps

    async def _read(self, query: Callable[[Transaction], Any]) -> Any:
        await self._store.call(mark_lost, self._store)
        return await self.services.read(query)

    async def _answer(
        self, action: Callable[..., StepRecord], call: str | StepRecord, reason: str, reviewer: str, **answer: Any
    ) -> StepRecord:
        version = call.version if isinstance(call, StepRecord) else None
        who = {"reason": reason, "reviewer": reviewer, "known": self.services.redactor}
        return await self._store.call(action, self._store, _id(call), expected_version=version, **who, **answer)

    async def _way_in(self, name: str, input: Any, options: RunOptions) -> TakeHold:
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"a run takes no option named {', '.join(sorted(unknown))}")
        services, answer = self.services, options.get("resume", NO_RESUME)
        resuming = answer is not NO_RESUME
        thread = checked_name("a thread id", options.get("thread_id"))
        start = StartRequest(
            name=name,
            input=input,
            thread_id=thread,
            event=options.get("event"),
            facts=options.get("facts"),
            user_id=checked_name("a user id", options.get("user_id")),
            tenant_id=checked_name("a tenant id", options.get("tenant_id")),
            inherited=enclosing_secrets(),
        )
        bare = input is None and start.event is None and not start.facts
        if resuming and not bare:
            raise BadInput("a resume takes no new input, event or facts")
        if resuming and thread is None:
            raise BadInput("a resume needs the thread_id of the paused run; or use harness.runs.resume(run_id)")
        await services.composer.publish_pending(name)
        if thread in self._streams:
            await self._let_close(self._streams[thread])

        def in_store(tx: Transaction) -> RunClaim:
            if thread is not None and bare and (resuming or holder_of(tx, thread) is not None):
                return claim_existing(
                    tx, services, resumable_on(tx, thread, name, start.tenant_id), RESUMABLE, _given(answer)
                )
            return claim_new(tx, services, start)

        async def take_hold() -> RunClaim:
            return begin_unwritten(services, start) or await services.write(in_store)

        return take_hold

    async def _let_close(self, streaming: RunExecution) -> None:
        for _ in range(_TURNS_TO_CLOSE):
            await asyncio.sleep(0)
        if streaming.cancelled:
            await asyncio.wait([streaming.task])

    def _launch(self, take_hold: TakeHold, wishes: ExecutionOptions) -> RunExecution:
        self._launched += 1
        if self._store.kind == "memory" and self._launched % _TRIM_EVERY == 0:
            with self._store.write() as tx:
                trim(tx)
        stretch = RunExecution(self.services, wishes)
        stretch.start(self._tracked(stretch, take_hold))
        self._stretches.add(stretch)
        return stretch

    async def _tracked(self, stretch: RunExecution, take_hold: TakeHold) -> AgentResult:
        try:
            return await stretch.run(take_hold)
        finally:
            self._stretches.discard(stretch)


def _id(call: str | StepRecord) -> str:
    return call.id if isinstance(call, StepRecord) else call


def _given(answer: Any) -> Any:
    return None if answer is NO_RESUME else answer
