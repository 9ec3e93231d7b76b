"""One stretch of a run in this process: from its start or resume until it pauses or ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from cc2.errors import StoreError
from cc2.runtime.calls.cancellation import CancellableTask
from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.calls.values.masking import SecretMasker
from cc2.runtime.composition.mount.snapshots import snapshot_digest
from cc2.runtime.composition.mount.view import ViewLease

from ..context import HarnessRunContext
from ..contract import NO_RESUME, RESULT, AgentEvent, AgentInterrupt, AgentRequest, AgentResult
from ..dispatch.dispatcher import CallDispatcher
from ..errors import RunCancelled, RunLost, RunStopped, StoreFailed
from ..leases.paused_resources import release_all
from ..nesting import leave_enclosing_run
from ..services import RunServices
from ..stored.encrypted import column_value
from .acquire import RunClaim
from .journal import RunJournal
from .release import Release, complete_unwritten, release_claim, stored_output

_NO_RESULT = AgentResult()
_snapshot_digest = lru_cache(maxsize=64)(snapshot_digest)
_MASKS: ContextVar[SecretMasker | None] = ContextVar("cc2_masks", default=None)


def enclosing_secrets() -> list[Any]:
    """The secrets of the run whose tool or node is running in this context, which it may pass to a run of its own."""
    return [] if (masks := _MASKS.get()) is None else masks.secrets


class ExecutionOptions(NamedTuple):
    """What the caller asks of this stretch. With `deliver` the run is streamed to it."""

    resume: Any = NO_RESUME
    metadata: Mapping[str, Any] | None = None
    stream_mode: str | Sequence[str] | None = None
    deliver: Callable[[AgentEvent], Awaitable[None]] | None = None


class RunExecution(CancellableTask[AgentResult]):
    """Cutting it abandons the run. `last_events` are for a stream to give once the run's state has been stored."""

    def __init__(self, services: RunServices, wishes: ExecutionOptions) -> None:
        super().__init__()
        self._services, self.wishes = services, wishes
        self.run_id: str | None = None
        self.last_events: list[AgentEvent] = []
        self._ledger: RunJournal | None = None
        self._context: HarnessRunContext | None = None
        self._leases: list[ViewLease] = []
        self._engaged = False
        self._leaving: str | None = None
        self._began = time.perf_counter()

    def cancel(self) -> None:
        super().cancel()
        if self._context is not None:
            self._context.calls.cancel()

    def leave(self, cause: str) -> None:
        """Gives the run up as lost, for some other process to resume."""
        self._leaving = cause
        if self._ledger is not None and self.run_id is not None:
            self._ledger.stop(RunLost(cause, self.run_id))

    def hear(self, state: str) -> None:
        """Someone else has changed the run's row."""
        if (ledger := self._ledger) is not None:
            ledger.stop(ledger.cancelled() if state == "cancelling" else ledger.fenced())

    async def run(self, take_hold: Callable[[], Awaitable[RunClaim]]) -> AgentResult:
        leave_enclosing_run()
        services = self._services
        ticket = await take_hold()
        pin, self.run_id = ticket.pin, ticket.run_id
        _MASKS.set(ticket.masks)
        ledger = self._ledger = RunJournal(services, ticket, self.cancel)
        if self._leaving is not None:
            self.leave(self._leaving)
        if leased := services.store.kind != "memory":
            services.heartbeat.watch(ticket.run_id, ticket.epoch, self.hear)
        about = {"agent": pin.name, "agent_revision": pin.revision, "generation_id": pin.generation_id}
        try:
            with services.telemetry.span("agent.run", run_id=ticket.run_id, thread_id=ticket.thread_id, **about):
                return await self._finish(ledger, *await self._play(ledger))
        finally:
            if leased:
                services.heartbeat.forget(ticket.run_id, ticket.epoch)
            await release_all(self._leases)

    async def _play(self, ledger: RunJournal) -> tuple[AgentResult, BaseException | None]:
        result, failure = _NO_RESULT, None
        try:
            with self.interruptible():
                result = await self._drive(ledger.ticket, await self._mount(ledger))
        except BaseException as error:
            failure = error
        if self._context is None:
            return result, failure
        calls = self._context.calls
        await calls.close()
        finished = failure is None and not (result.interrupts or ledger.paused_on or ledger.stopped)
        if finished and ledger.ticket.pin.judges_the_end:
            try:
                if (waiting := await calls.judge_end()) is not None:
                    self.last_events.append(self._stamped(ledger.ticket, AgentEvent("paused", waiting.to_dict())))
            except RunStopped as stopped:
                failure = stopped
        return result, failure

    async def _mount(self, ledger: RunJournal) -> HarnessRunContext:
        ticket, acquire = ledger.ticket, self._services.composer.acquire
        pin, views = ticket.pin, {}
        for name in pin.actors:
            self._leases.append(await acquire(pin.generation, None if pin.plan is None else name))
            views[name] = self._leases[-1].view
        if pin.team is not None:
            self._leases.append(await acquire(pin.generation, None))
        await self._services.known_secrets.save()
        self._context = HarnessRunContext(
            self._services,
            ticket,
            view=self._leases[-1].view,
            members=views,
            calls=CallDispatcher(ledger, views),
            metadata=dict(self.wishes.metadata or {}),
        )
        return self._context

    async def _drive(self, ticket: RunClaim, context: HarnessRunContext) -> AgentResult:
        runtime, earlier, wishes = ticket.runtime, ticket.earlier, self.wishes
        if context.calls.ended_before:
            self._engaged = True
            return AgentResult(output=await self._services.read(column_value, earlier.output))
        request = AgentRequest(
            input=ticket.situation.input if context.input_whole else None,
            thread_id=ticket.thread_id,
            resume=wishes.resume,
            resuming=earlier is not None,
            stream_mode=wishes.stream_mode,
            event=ticket.event,
            metadata=context.metadata,
        )
        if earlier is not None and (check := getattr(runtime, "check_resume", None)) is not None:
            await check(request, context)
        if context.hooks:
            await context.hooks.before_run(context)
        self._engaged = True
        if wishes.deliver is not None:
            return await self._relay(ticket, runtime.stream(request, context), wishes.deliver)
        result = await runtime.invoke(request, context)
        return result if isinstance(result, AgentResult) else AgentResult(output=result)

    async def _relay(
        self, ticket: RunClaim, events: Any, deliver: Callable[[AgentEvent], Awaitable[None]]
    ) -> AgentResult:
        result = None
        try:
            async for event in events:
                if event.kind == RESULT:
                    result = event.data
                elif result is None:
                    await deliver(self._stamped(ticket, event))
                else:
                    self.last_events.append(self._stamped(ticket, event))
        finally:
            if hasattr(events, "aclose"):
                await events.aclose()
        return result or _NO_RESULT

    async def _finish(self, ledger: RunJournal, result: AgentResult, failure: BaseException | None) -> AgentResult:
        services, ticket = self._services, ledger.ticket
        run_id, self._ledger = ticket.run_id, None
        failure = ledger.stopped or failure
        if isinstance(failure, StoreError) and not isinstance(failure, RunStopped):
            failure = StoreFailed(ticket.masks.text(str(failure)), run_id)
        closing = self._closing(ledger, result, failure)
        if closing.state in ("failed", "abandoned"):
            # While the thread is still ours, since the engine may write to it.
            await self._tell_engine(ticket, "stop_run")
        elif closing.state == "paused":
            # For the person who answers, who may use a process that has read no secret.
            await services.known_secrets.save()
        state: str | None = closing.state
        waiting: list[StepRecord] = []
        try:
            if not complete_unwritten(services.store, ticket, closing):
                state, waiting = await services.insist(
                    lambda again: services.write(release_claim, ticket, closing, again)
                )
        except StoreError as error:
            state, failure = None, StoreFailed(str(error), run_id)
        if state is None and not isinstance(failure, RunLost):
            failure = ledger.fenced()
        elif state == "cancelled" and not isinstance(failure, RunCancelled):
            failure = ledger.cancelled()
        result = self._stamp(ledger, result, waiting)
        await self._tidy(ticket, state, result, failure)
        if failure is not None:
            raise failure
        return result

    def _closing(self, ledger: RunJournal, result: AgentResult, failure: BaseException | None) -> Release:
        ticket, earlier = ledger.ticket, ledger.ticket.earlier
        if failure is None:
            return Release(
                "paused" if result.interrupts or ledger.paused_on else "completed", stored_output(ticket, result.output)
            )
        if earlier is not None and not self._engaged:
            return Release(earlier.state, earlier.output, earlier.error, undo=True)
        if isinstance(failure, asyncio.CancelledError):
            return Release("paused") if ledger.paused_on else Release("abandoned", error="its caller went away")
        error = ticket.masks.text(str(failure)) if isinstance(failure, RunStopped) else ticket.masks.error(failure)
        return Release("lost" if isinstance(failure, RunLost) else "failed", error=error)

    async def _tidy(
        self, ticket: RunClaim, state: str | None, result: AgentResult, failure: BaseException | None
    ) -> None:
        services, context = self._services, self._context
        goes_on = state in (None, "paused", "lost")
        if state is not None and (goes_on or ticket.thread_id is not None):
            services.histories.put((ticket.thread, ticket.pin.key), ticket.history)
        if not goes_on:
            # Only now: a run whose end was not stored is lost, and needs what its engine kept in order to resume.
            await self._tell_engine(ticket, "forget_run")
        if context is not None and self._engaged and context.hooks:
            await context.hooks.after_run(context, result if failure is None else None, failure)
        if goes_on and context is not None:
            kept, self._leases = self._leases, []
            await services.parking.keep(ticket.run_id, kept)
        elif not goes_on and ticket.earlier is not None:
            await services.parking.release(ticket.run_id)

    async def _tell_engine(self, ticket: RunClaim, hook: Literal["stop_run", "forget_run"]) -> None:
        if self._engaged and (tell := getattr(ticket.runtime, hook, None)) is not None:
            try:
                await tell(self._context)
            except Exception as error:
                self._services.telemetry.warn("run.untidy", f"after run {ticket.run_id}: {ticket.masks.error(error)}")

    def _stamp(self, ledger: RunJournal, result: AgentResult, waiting: list[StepRecord]) -> AgentResult:
        ticket, context = ledger.ticket, self._context
        if context is None:
            return result
        pin = ticket.pin
        digest = _snapshot_digest(pin.name, pin.revision, pin.generation_id, context.view.digest)
        pauses = (AgentInterrupt(pause.to_dict(), pause.step) for pause in ledger.paused_on.values())
        return AgentResult(
            agent=pin.name,
            agent_revision=pin.revision,
            generation_id=pin.generation_id,
            run_id=ticket.run_id,
            thread_id=ticket.thread_id,
            output=result.output,
            interrupts=tuple(result.interrupts or pauses),
            duration_seconds=time.perf_counter() - self._began,
            metadata={**context.metadata, **result.metadata, "snapshot_digest": digest},
            events=tuple(ticket.emitted),
            pending=tuple(waiting),
            facts=ticket.history.facts(),
        )

    def _stamped(self, ticket: RunClaim, event: AgentEvent) -> AgentEvent:
        pin = ticket.pin
        where = {"run_id": ticket.run_id, "thread_id": ticket.thread_id, "generation_id": pin.generation_id}
        return replace(event, agent=pin.name, agent_revision=pin.revision, **where)  # type: ignore[arg-type]
