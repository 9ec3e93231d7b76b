"""Runs a callee inside the call that delegates to it.

The callee has an engine, a view and a dispatcher of its own. The claim, the journal and the thread are the run's. When
it has to wait, the delegating call is interrupted. On a resume that call starts again with no new verdict, and the
callee goes on from its checkpoint.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cc2.compiler.model import AgentPlan
from cc2.compiler.semantics import behaviors_for
from cc2.errors import Cc2Error, StoreError
from cc2.runtime.calls import (
    WITHDRAWN_STATES,
    Allowed,
    Callee,
    CalleePaused,
    CalleeWaiting,
    CallRequest,
    CallResult,
    DelegatingCall,
    Delegation,
    JournalEntry,
    StepAnswered,
    StepRecord,
    ToolReturn,
    Waiting,
    enclosing_call,
)
from cc2.runtime.composition import MountedView

from ..context import HarnessRunContext
from ..contract import AgentRequest, AgentResult, AgentRuntime
from ..dispatch import CallDispatcher, RunJournal
from ..errors import RunStopped, StoreFailed
from ..nesting import leave_enclosing_run
from ..runtimes import version_of
from ..services import RunServices
from ..stored import cut_short
from .callee_calls import CalleeDispatcher, CalleeFailed
from .tools import with_delegating_tools


class RunDelegator:
    """Runs the callees of one execution. `mount` gives an agent's view, and keeps it open as long as the run's own."""

    # The run's own, which is made once the dispatcher is.
    context: HarnessRunContext

    def __init__(
        self, services: RunServices, journal: RunJournal, mount: Callable[[str], Awaitable[MountedView]]
    ) -> None:
        self._services, self._journal, self._claim, self._mount = services, journal, journal.claim, mount
        self._callees = self._claim.pin.callees
        self._views: dict[str, MountedView] = {}

    def with_tools(self, view: MountedView, agent: str) -> MountedView:
        """The view of one of the run's own agents, with its delegating tools."""
        return with_delegating_tools(view, self._claim.actor(agent).gate.plan, self._callees)

    async def check_resume(self) -> None:
        """Raises, which leaves the run as it was, if this process cannot go on with a callee."""
        for step in await self._journal.steps_in(*WITHDRAWN_STATES):
            if (callee := step.notes.callee) is not None and callee.runtime:
                self._runtime(callee)
                await self._view(callee.agent)

    def callee_of(self, request: CallRequest, agent: str) -> Callee | None:
        """What the request would run. None if the run's generation lacks that agent."""
        if (pin := self._callees.get(agent)) is None or not isinstance(pin.plan, AgentPlan):
            return None
        # Before anything of the call is stored, as its arguments are the callee's input.
        self._claim.masker.learn(request.arguments, pin.secret_inputs)
        callee = Callee(agent, next(iter(behaviors_for(pin.plan, request.tool)), None))
        with suppress(Cc2Error):
            runtime = self._runtime(callee)
            return callee._replace(runtime=runtime.name, version=version_of(runtime))
        return callee

    async def run(self, caller: CallDispatcher, arguments: dict[str, Any], *, resuming: bool) -> ToolReturn:
        """The tool of a delegating call. Raises `CalleePaused` if the callee has to wait."""
        allowed = enclosing_call()
        assert allowed is not None
        try:
            # In a task, which can leave the context variables of the caller's engine behind.
            return ToolReturn(await asyncio.create_task(self._run(caller, allowed, arguments, resuming)))
        except CalleeFailed as failure:
            return ToolReturn(f"{allowed.step.tool} failed: {failure}", failed=True)
        except StoreError as error:
            run_id = self._claim.run_id
            raise self._journal.stop(
                error if isinstance(error, RunStopped) else StoreFailed(self._claim.masker.text(str(error)), run_id)
            ) from None

    async def _run(self, caller: CallDispatcher, allowed: Allowed, arguments: dict[str, Any], resuming: bool) -> Any:
        leave_enclosing_run()
        step, callee = allowed.step, allowed.step.notes.callee
        assert callee is not None
        runtime, view = self._runtime(callee), await self._view(callee.agent)
        above = caller.delegation.situations if caller.delegation else (self._claim.situation,)
        delegation = Delegation(
            callee.agent,
            (*step.notes.callers, DelegatingCall(step.id, step.actor, step.tool)),
            (*above, replace(self._claim.situation, behavior=callee.behavior, input=arguments)),
        )
        calls = CalleeDispatcher(caller, delegation, step, view, resumed=resuming)
        context = self.context.for_callee(self._callees[callee.agent], view, calls)
        request = AgentRequest(
            input=arguments,
            thread_id=context.thread_id,
            resuming=resuming,
            event=step.tool,
            metadata=context.metadata,
            answers=self.context.answers,
        )
        if resuming and (check_resume := getattr(runtime, "check_resume", None)) is not None:
            await check_resume(request, context)
        await context.hooks.before_run(context)
        try:
            result = await self._to_its_end(runtime, request, context, calls)
        except BaseException as error:
            await context.hooks.after_run(context, None, error)
            raise
        await context.hooks.after_run(context, result, None)
        if result.interrupts or calls.waits:
            raise CalleePaused(_waiting_for(step, result, calls.waits))
        if callee.behavior is not None:
            return result.output["result"]
        return (result.text or "") if result.messages else result.output

    async def _to_its_end(
        self, runtime: AgentRuntime, request: AgentRequest, context: HarnessRunContext, calls: CalleeDispatcher
    ) -> AgentResult:
        try:
            returned = await runtime.invoke(request, context)
        except asyncio.CancelledError:
            calls.cancel()
            raise
        finally:
            await calls.close()
        if failure := self._journal.stopped or calls.failure:
            raise failure
        result = returned if isinstance(returned, AgentResult) else AgentResult(output=returned)
        if not (result.interrupts or calls.waits) and context.pin.judges_the_end:
            await calls.judge_end()
        return replace(result, agent=context.agent, agent_revision=context.agent_revision, run_id=context.run_id)

    async def withdraw_under(self, result: CallResult) -> None:
        """Cancels what a callee has left unfinished, once the call that ran it has ended without returning."""
        while self._journal.stopped is None:
            with suppress(StepAnswered):
                await self._withdraw_under(result)
                return

    async def _withdraw_under(self, result: CallResult) -> None:
        journal, history = self._journal, self._claim.history
        async with journal.writing:
            for step in reversed(await journal.steps_in(*WITHDRAWN_STATES)):
                if any(call.step == result.step for call in step.notes.callers):
                    changes = cut_short(step) or {"state": "cancelled"}
                    start = history.overall.open_calls.get(step.id)
                    ending = start and history.ending(start, replace(step, **changes))
                    await journal.write(JournalEntry(step, changes, events=[ending] if ending else []))
                    journal.paused_on.pop(step.id, None)

    def _runtime(self, callee: Callee) -> AgentRuntime:
        runtimes, pin = self._services.runtimes, self._callees[callee.agent]
        if not callee.runtime:
            return runtimes.for_start(pin, callee.behavior)
        run_id = self._claim.run_id
        return runtimes.for_resume(pin, callee.behavior, name=callee.runtime, version=callee.version, run_id=run_id)

    async def _view(self, agent: str) -> MountedView:
        if agent not in self._views:
            view = await self._mount(agent)
            self._views[agent] = with_delegating_tools(view, self._callees[agent].gate().plan, self._callees)
        return self._views[agent]


def _waiting_for(step: StepRecord, result: AgentResult, waits: Mapping[str, Waiting]) -> CalleeWaiting:
    approvals = [each for waiting in waits.values() for each in waiting.approvals]
    shown = [each.to_dict() for each in approvals]
    questions = tuple((each.value, each.interrupt_id) for each in result.interrupts if each.value not in shown)
    sentence = approvals[0].sentence if approvals else f"{step.delegates_to} has a question"
    return CalleeWaiting(step.id, sentence, step.run, tuple(approvals), questions)
