"""Executes a run in this process, from its start or resume until it pauses or ends.

`RunExecution.run` is the whole sequence:

1. Claim the run in the store (`acquire.py`), and have the heartbeat renew its lease.
2. Mount the plugins of its pinned generation, and build its context.
3. Let the engine run. Its calls go through `context.calls`, and are stored by the journal.
4. Wait for the calls in flight, and judge the end of the run.
5. Store its new state, which gives up the claim (`release.py`).
6. Tell the hooks, and unmount. A run that can be resumed keeps its plugins open.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from cc2.errors import StoreError
from cc2.runtime.calls import CancellableTask, StepRecord
from cc2.runtime.composition import MountedView, ViewLease, snapshot_digest
from cc2.runtime.observability import RESUMES, RUN_SPAN
from cc2.runtime.store.repositories import runs

from ..claim import RunClaim
from ..context import HarnessRunContext
from ..contract import NO_RESUME, RESULT, AgentEvent, AgentInterrupt, AgentRequest, AgentResult, AgentRuntime
from ..delegation import RunDelegator
from ..dispatch import CallDispatcher, RunJournal
from ..errors import RunCancelled, RunLost, RunStopped, StoreFailed, ThreadBusy
from ..leases import release_all, state_of
from ..nesting import enter_run, leave_enclosing_run
from ..services import RunServices
from ..stored import RESUMABLE_STATES, column_value
from .acquire import ClaimedRun, claim_existing
from .committing import commit_claim
from .idempotency import Acquire, EarlierRun, stored_details, stored_result
from .release import Release, release_claim, stored_output

# How long a request that is made again waits between looks at its run: at first, and at most.
_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 0.02, 0.5

_EVENT_FIELDS = ("agent", "agent_revision", "generation_id", "run_id", "thread_id")
_NO_RESULT = AgentResult()
_snapshot_digest = lru_cache(maxsize=64)(snapshot_digest)


class ExecutionOptions(NamedTuple):
    """What the caller asks of one execution. With `deliver`, the run is streamed to that function."""

    resume: Any = NO_RESUME
    metadata: Mapping[str, Any] | None = None
    stream_mode: str | Sequence[str] | None = None
    deliver: Callable[[AgentEvent], Awaitable[None]] | None = None


class RunExecution(CancellableTask[AgentResult]):
    """The task that executes a run until it next pauses or ends. Cancelling it abandons the run."""

    # Set once the run has been claimed.
    _claim: RunClaim
    _runtime: AgentRuntime
    _journal: RunJournal

    def __init__(self, services: RunServices, options: ExecutionOptions) -> None:
        super().__init__()
        self._services = services
        self.options = options
        self.run_id: str | None = None
        # A stream gives these only once the run's new state has been stored.
        self.final_events: list[AgentEvent] = []
        self._context: HarnessRunContext | None = None
        self._mounts: list[ViewLease] = []
        # True from the claim until the release begins. Only then can the run be stopped from outside.
        self._stoppable = False
        self._engine_started = False
        self._given_up_because: str | None = None
        self._started_at = time.perf_counter()

    async def run(self, acquire: Acquire) -> AgentResult:
        services = self._services
        leave_enclosing_run()
        claimed: ClaimedRun | EarlierRun | AgentResult = await commit_claim(services, acquire)
        while isinstance(claimed, EarlierRun):
            claimed = await self._follow(claimed)
        if isinstance(claimed, AgentResult):
            return claimed
        claim, self._runtime = claimed
        self._hold(claim)
        pin = claim.pin
        about = {"agent": pin.name, "agent_revision": pin.revision, "generation_id": pin.generation_id}
        if first_span := claim.resumed_from and claim.resumed_from.traceparent:
            about[RESUMES] = first_span
        try:
            with services.telemetry.span(RUN_SPAN, run_id=claim.run_id, thread_id=claim.thread_id, **about) as span:
                if span.traceparent and not first_span:
                    # At once, since a run that is lost stores nothing more. No run depends on it.
                    with suppress(StoreError):
                        await services.store.awrite(runs.set_traceparent, claim.run_id, span.traceparent)
                result, failure = await self._execute()
                state, pending, failure = await self._release(result, failure)
                result = self._full_result(result, pending)
                await self._clean_up(state, result, failure)
                if failure is not None:
                    raise failure
                return result
        finally:
            services.heartbeat.unwatch(claim.run_id, claim.epoch)
            await release_all(self._mounts)

    # Stopping it from outside

    def cancel(self) -> None:
        super().cancel()
        if self._context is not None:
            self._context.calls.cancel()

    def give_up(self, cause: str) -> None:
        """Stops the run and leaves it lost, for another process to resume."""
        self._given_up_because = cause
        if self._stoppable:
            self._journal.stop(RunLost(cause, self._claim.run_id))

    def on_state_change(self, state: str) -> None:
        """Stops the run, because someone has cancelled it or taken it from this worker."""
        if self._stoppable:
            journal = self._journal
            journal.stop(journal.cancelled_error() if state == "cancelling" else journal.lost_lease_error())

    # A request that has led to a run already

    async def _follow(self, earlier: EarlierRun) -> ClaimedRun | EarlierRun | AgentResult:
        """Waits until nobody is executing the run. Returns its result or, if it is lost, a claim on it."""
        services, run_id, pause = self._services, earlier.run_id, _FIRST_LOOK_SECONDS
        store, retry = services.store, services.heartbeat.retry
        with self.interruptible():
            while (state := await retry(lambda _: store.call(state_of, store, run_id))) in ("running", "cancelling"):
                if self._given_up_because is not None:
                    raise RunLost(f"run {run_id} is no longer waited for here: {self._given_up_because}", run_id)
                await asyncio.sleep(pause := min(2 * pause, _LOOK_SECONDS))
        if state == "lost":
            # An answer is not given again, as the run may have used it and come to another question.
            self.options = self.options._replace(resume=NO_RESUME)
            with suppress(ThreadBusy):
                return await commit_claim(
                    services, lambda tx: claim_existing(tx, services, run_id, only_if=lambda row: row.state == "lost")
                )
        elif (result := await retry(lambda _: store.aread(stored_result, services, earlier))) is not None:
            about = {name: getattr(result, name) for name in _EVENT_FIELDS}
            paused = {"__interrupt__": result.interrupts} if result.interrupts else {}
            values = {**result.output, **paused} if isinstance(result.output, Mapping) else paused or result.output
            self.final_events.append(AgentEvent("values", values, **about))
            return replace(result, metadata={**(self.options.metadata or {}), "repeated": True})
        return earlier

    # Steps 1 to 4

    def _hold(self, claim: RunClaim) -> None:
        services = self._services
        self._claim, self.run_id = claim, claim.run_id
        self._journal = RunJournal(claim, services.registry, services.heartbeat, services.telemetry, self.cancel)
        self._stoppable = True
        enter_run(claim.masker, claim.owners)
        if self._given_up_because is not None:
            self.give_up(self._given_up_because)
        if services.store.kind != "memory":
            services.heartbeat.watch(claim.run_id, claim.epoch, self.on_state_change)

    async def _execute(self) -> tuple[AgentResult, BaseException | None]:
        """Returns the engine's result and what was raised, if anything. The claim must be released either way."""
        result, failure, journal = _NO_RESULT, None, self._journal
        try:
            with self.interruptible():
                self._context = await self._mount()
                result = await self._run_engine(self._context)
        except BaseException as error:
            failure = error
        if self._context is None:
            return result, failure
        await self._context.calls.close()
        finished = failure is None and not (result.interrupts or journal.paused_on or journal.stopped)
        if finished and self._claim.pin.judges_the_end:
            try:
                if (waiting := await self._context.calls.judge_end()) is not None:
                    self.final_events.append(self._full_event(AgentEvent("paused", waiting.to_dict())))
            except RunStopped as stopped:
                failure = stopped
        return result, failure

    async def _mount(self) -> HarnessRunContext:
        services, pin, team = self._services, self._claim.pin, self._claim.history.team
        views: dict[str, MountedView] = {}
        delegator = RunDelegator(services, self._journal, self._mount_callee) if pin.callees else None

        async def mount(name: str) -> None:
            if name not in views:
                self._mounts.append(await services.composer.acquire(pin.generation, None if pin.plan is None else name))
                views[name] = delegator.with_tools(self._mounts[-1].view, name) if delegator else self._mounts[-1].view

        for name in (*pin.actors, *(team.ever_joined if team else ())):
            await mount(name)
        if team is not None and pin.chooses:
            # Solving the game may take seconds, which the loop must not wait for in a verdict.
            await asyncio.to_thread(lambda: team.require_follower() and team.standing().winning_steps)
        if pin.team is not None:
            # A coalition's own view is the root scope's.
            self._mounts.append(await services.composer.acquire(pin.generation, None))
        await services.known_secrets.save()
        context = HarnessRunContext(
            self._claim,
            services.composer,
            services.kept,
            services.heartbeat,
            view=self._mounts[-1].view if pin.team is not None else views[pin.name],
            members=views,
            calls=CallDispatcher(self._journal, views, services.tool_threads, mount, delegator),
            metadata=dict(self.options.metadata or {}),
        )
        if delegator is not None:
            delegator.context = context
            if self._claim.resumed_from is not None:
                await delegator.check_resume()
        return context

    async def _mount_callee(self, name: str) -> MountedView:
        self._mounts.append(lease := await self._services.composer.acquire(self._claim.pin.generation, name))
        await self._services.known_secrets.save()
        return lease.view

    async def _run_engine(self, context: HarnessRunContext) -> AgentResult:
        claim, runtime, options = self._claim, self._runtime, self.options
        if claim.resumed_from is not None and context.calls.ended_before:
            self._engine_started = True
            return AgentResult(output=await self._services.store.aread(column_value, claim.resumed_from.output))
        request = AgentRequest(
            input=claim.situation.input if context.input_whole else None,
            thread_id=claim.thread_id,
            resume=options.resume,
            resuming=claim.resumed_from is not None,
            stream_mode=options.stream_mode,
            event=claim.event,
            metadata=context.metadata,
        )
        if (request.resuming or request.has_resume) and (
            check_resume := getattr(runtime, "check_resume", None)
        ) is not None:
            await check_resume(request, context)
        if context.hooks:
            await context.hooks.before_run(context)
        self._engine_started = True
        if options.deliver is not None:
            return await self._relay(runtime.stream(request, context), options.deliver)
        result = await runtime.invoke(request, context)
        return result if isinstance(result, AgentResult) else AgentResult(output=result)

    async def _relay(
        self, events: AsyncIterator[AgentEvent], deliver: Callable[[AgentEvent], Awaitable[None]]
    ) -> AgentResult:
        result = None
        try:
            async for event in events:
                if event.kind == RESULT:
                    result = event.data
                elif result is None:
                    await deliver(self._full_event(event))
                else:
                    self.final_events.append(self._full_event(event))
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()
        return result or _NO_RESULT

    # Steps 5 and 6

    async def _release(
        self, result: AgentResult, failure: BaseException | None
    ) -> tuple[str | None, list[StepRecord], BaseException | None]:
        """Returns the stored state (None if the run is lost), the steps that wait, and what the caller is to get."""
        services, claim, journal = self._services, self._claim, self._journal
        self._stoppable = False
        failure = journal.stopped or failure
        if isinstance(failure, StoreError) and not isinstance(failure, RunStopped):
            failure = StoreFailed(claim.masker.text(str(failure)), claim.run_id)
        release = self._choose_state(result, failure)
        if release.state in ("failed", "abandoned"):
            # While the thread is still ours, since the engine may write to it.
            await self._stop_engine()
        elif release.state == "paused":
            # For the person who answers, who may use a process that has read no secret.
            await services.known_secrets.save()
        try:
            await self._store_checkpoints(release, failure)
        except (StoreError, RunLost) as error:
            failure = error if isinstance(error, RunLost) else StoreFailed(str(error), claim.run_id)
            release = self._choose_state(result, failure)
        if release.state in ("paused", "completed") and not release.undo:
            release = release._replace(details=stored_details(claim, self._interrupts(result)))
        # A run that has waited for the store in vain does not wait twice more for a server that is silent.
        until = services.heartbeat.retry_deadline() if isinstance(failure, StoreFailed) else None
        try:
            state, pending = await services.heartbeat.retry(
                lambda retrying: services.store.awrite(release_claim, claim, release, retrying), until=until
            )
        except StoreError as error:
            return None, [], StoreFailed(str(error), claim.run_id)
        if state is None and not isinstance(failure, RunLost):
            failure = journal.lost_lease_error()
        elif state == "cancelled" and not isinstance(failure, RunCancelled):
            failure = journal.cancelled_error()
        return state, pending, failure

    async def _store_checkpoints(self, release: Release, failure: BaseException | None) -> None:
        """The last that the claim stores. What the engine's stray tasks write after this is dropped."""
        if self._context is not None:
            with closing(self._context.checkpoints) as checkpoints:
                if not isinstance(failure, StoreFailed):
                    await checkpoints.flush(run_ends=release.state not in RESUMABLE_STATES)

    def _choose_state(self, result: AgentResult, failure: BaseException | None) -> Release:
        claim, paused_on = self._claim, self._journal.paused_on
        if failure is None:
            state = "paused" if result.interrupts or paused_on else "completed"
            return Release(state, stored_output(claim, result.output))
        if (before := claim.resumed_from) is not None and not self._engine_started:
            return Release(before.state, before.output, before.error, undo=True)
        if isinstance(failure, asyncio.CancelledError):
            return Release("paused") if paused_on else Release("abandoned", error="its caller went away")
        error = claim.masker.text(str(failure)) if isinstance(failure, RunStopped) else claim.masker.error(failure)
        return Release("lost" if isinstance(failure, RunLost) else "failed", error=error)

    async def _clean_up(self, state: str | None, result: AgentResult, failure: BaseException | None) -> None:
        services, claim, context = self._services, self._claim, self._context
        resumable = state is None or state in RESUMABLE_STATES
        if state is not None and (resumable or claim.thread_id is not None):
            services.histories.put((claim.thread, claim.pin.key), claim.history)
        if context is not None and self._engine_started and context.hooks:
            await context.hooks.after_run(context, result if failure is None else None, failure)
        if resumable and context is not None:
            mounts, self._mounts = self._mounts, []
            await services.paused_resources.keep(claim.run_id, mounts)
        elif not resumable and claim.resumed_from is not None:
            await services.release_paused(claim.run_id)

    async def _stop_engine(self) -> None:
        if self._engine_started and (stop_run := getattr(self._runtime, "stop_run", None)) is not None:
            try:
                await stop_run(self._context)
            except Exception as error:
                message = f"after run {self._claim.run_id}: {self._claim.masker.error(error)}"
                self._services.telemetry.warn("run.untidy", message)

    # Filling in what the engine leaves blank

    def _full_result(self, result: AgentResult, pending: list[StepRecord]) -> AgentResult:
        claim, context, pin = self._claim, self._context, self._claim.pin
        if context is None:
            return result
        digest = _snapshot_digest(pin.name, pin.revision, pin.generation_id, context.view.digest)
        return AgentResult(
            agent=pin.name,
            agent_revision=pin.revision,
            generation_id=pin.generation_id,
            run_id=claim.run_id,
            thread_id=claim.thread_id,
            output=result.output,
            ends_with_answer=result.ends_with_answer,
            interrupts=self._interrupts(result),
            duration_seconds=time.perf_counter() - self._started_at,
            metadata={**context.metadata, **result.metadata, "snapshot_digest": digest},
            events=tuple(claim.emitted),
            pending=tuple(pending),
            facts=claim.history.facts(),
        )

    def _interrupts(self, result: AgentResult) -> tuple[AgentInterrupt, ...]:
        pauses = (AgentInterrupt(waiting.to_dict(), waiting.step) for waiting in self._journal.paused_on.values())
        return tuple(result.interrupts or pauses)

    def _full_event(self, event: AgentEvent) -> AgentEvent:
        claim, pin = self._claim, self._claim.pin
        return replace(
            event,
            agent=pin.name,
            agent_revision=pin.revision,
            generation_id=pin.generation_id,
            run_id=claim.run_id,
            thread_id=claim.thread_id,
        )
