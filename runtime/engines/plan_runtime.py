"""The loop that runs a behavior or a coalition: take the next step, until the plan ends or has to wait.

Planning a call and making it are two steps, and the progress is stored between them. So after a pause or a crash it
is the same call, whatever its own result has since done to the values that it was filled from.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from typing import Any, Generic, NamedTuple, TypeVar

from cc2.compiler.model import Call

from ..calls import CallResult
from ..runs import RESULT, AgentEvent, AgentRequest, AgentResult, HarnessRunContext, RuntimeUnavailable, reads
from .events import EventStream
from .progress import PlannedCall, Progress, load_progress, save_progress
from .step_arguments import arguments_to_send, fill_step
from .step_caller import Pause, StepCaller

# Far above any plan's own length. A strategy may take as many steps as the opposition forces on it.
MOST_STEPS = 1_000_000

P = TypeVar("P", bound=Progress)


class Update(NamedTuple):
    """What a step did, as the `updates` stream shows it."""

    step: str
    values: dict[str, Any] | None = None


class PlanExecution(ABC, Generic[P]):
    """One run of a plan in this process, from its start or resume to its pause or end."""

    def __init__(self, caller: StepCaller, progress: P) -> None:
        self.caller, self.progress = caller, progress
        self.context, self.calls = caller.context, caller.context.calls

    @abstractmethod
    async def advance(self) -> Update | Pause:
        """Takes one step and records it in `progress`. A step that gave a `Pause` is taken again on resuming."""

    async def run(self) -> AgentResult:
        progress, events = self.progress, self.caller.events
        while not progress.finished:
            if progress.call is not None:
                await save_progress(self.context, progress)
            step = await self.advance()
            if isinstance(step, Pause):
                await save_progress(self.context, progress)
                return AgentResult(output=progress.output(), interrupts=tuple(step))
            if events is not None:
                events.put("updates", {step.step: step.values})
                events.put("values", progress.output())
                await events.delivered()
        return AgentResult(output=progress.output())

    def plan_call(self, written: Call, actor: str | None = None) -> dict[str, Any]:
        """Fixes the next call, and gives what a stream may show of it. Fails the run if an argument cannot be had."""
        arguments, faults = fill_step(self.caller, self.progress, written, actor)
        if faults:
            self.calls.stop("; ".join(faults.values()))
        if self.progress.calls_planned >= MOST_STEPS:
            self.calls.stop(f"the run has taken {MOST_STEPS:,} steps, which is the most that one may")
        self.progress.calls_planned += 1
        call = PlannedCall.numbered(self.context.work_id, self.progress.calls_planned, written.tool, actor)
        secret = self.context.pin.actor(actor).secret_arguments(written.tool)
        for name, value in arguments.items():
            (call.secrets if name in secret else call.arguments)[name] = value
        self.progress.call = call
        return {"call": {"tool": call.tool, "actor": actor, "arguments": dict(call.arguments)}}

    async def make_call(self, call: PlannedCall, written: Call) -> CallResult | Pause:
        """Makes the call that was planned from `written`."""
        arguments = await arguments_to_send(self.caller, self.progress, call, written)
        return await self.caller.call(call, arguments, self.progress)


class PlanRuntime(ABC):
    """An `AgentRuntime` for a plan. Each run starts at its first step: only the gate's history carries over."""

    # Paused runs hold the name and the version, and resume on no other.
    name: str
    version = "1"

    def __init__(self, caller_type: type[StepCaller]) -> None:
        self._caller_type = caller_type

    @abstractmethod
    def new_execution(self, caller: StepCaller) -> PlanExecution[Any]:
        """An execution that stands at the plan's first step."""

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        return await (await self._open(request, run_context)).run()

    async def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncGenerator[AgentEvent, None]:
        modes = request.stream_mode or "updates"
        events = EventStream([modes] if isinstance(modes, str) else modes)
        # In a task of its own, so that what a tool streams arrives while the tool runs.
        running = asyncio.create_task((await self._open(request, run_context, events)).run())
        running.add_done_callback(lambda _: events.close())
        try:
            async for event in events:
                yield event
        finally:
            running.cancel()
            await asyncio.wait([running])
        result = running.result()
        yield AgentEvent(RESULT, result)
        # After the result, so that a caller who stops reading at an interrupt finds the run paused.
        for mode, data in (("updates", {}), ("values", result.output)):
            if result.interrupts and mode in events.modes:
                yield AgentEvent(mode, {**data, "__interrupt__": result.interrupts})

    async def check_resume(self, request: AgentRequest, context: HarnessRunContext) -> None:
        """Raises, and so leaves the run as it was, if it cannot go on or the resume value fits no question."""
        await self._open(request, context)

    async def _open(
        self, request: AgentRequest, context: HarnessRunContext, events: EventStream | None = None
    ) -> PlanExecution[Any]:
        caller = self._caller_type(context, events)
        execution = self.new_execution(caller)
        progress: Progress = execution.progress
        if not request.resuming:
            progress.keep_input(context.calls.situation.input)
            return execution
        found = await load_progress(context, progress) or (
            context.delegation is None and await caller.restore_older_run(progress)
        )
        if not found and await has_made_calls(context):
            raise RuntimeUnavailable(
                f"run {context.run_id} cannot resume: the store does not hold its progress. If an earlier release "
                'paused it, it needs its checkpoints and the "langgraph" extra'
            )
        if progress.call is not None:
            caller.prepare_resume(request, progress.call)
        return execution


async def has_made_calls(context: HarnessRunContext) -> bool:
    """A run that has made none can simply start again."""
    if context.delegation is None:
        return any(step.kind == "call" for step in await context.store.aread(reads.steps, context.run_id))
    steps = await context.store.aread(reads.steps, context.run_id, limit=None)
    return any(step.kind == "call" and step.parent == context.work_id for step in steps)
