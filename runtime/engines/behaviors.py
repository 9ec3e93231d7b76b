"""Runs a behavior: the steps of its sequence in order, and the calls of each step one at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias, assert_never

from cc2.compiler.model import EMIT_EVENT, AgentPlan, Behavior, Call, Choose, Deliberate, Emit, Pipeline, Step
from cc2.compiler.semantics import show

from ..calls import Waiting, detached, form_of
from ..gate import ProposedCall, choose, infeasible
from .plan_runtime import PlanExecution, PlanRuntime, Update
from .progress import PlannedCall, Progress
from .step_arguments import FilledArguments, arguments_to_send, fill_step
from .step_caller import Pause, StepCaller

Stages: TypeAlias = Sequence[Sequence[Call]]
# A call that has not begun, after its stage's number and its own number in that stage.
RemainingCall: TypeAlias = tuple[list[int], Call]


@dataclass(kw_only=True)
class BehaviorProgress(Progress):
    """The index of the current step, the option that it chose, and the [stage, index] of each call begun in it."""

    step: int = 0
    option: int | None = None
    begun: list[list[int]] = field(default_factory=list)


class BehaviorRuntime(PlanRuntime):
    """The runtime of all of an agent's behaviors."""

    name = "behaviors"

    def __init__(self, plan: AgentPlan, caller_type: type[StepCaller]) -> None:
        super().__init__(caller_type)
        self._behaviors = plan.behaviors

    def new_execution(self, caller: StepCaller) -> "BehaviorExecution":
        return BehaviorExecution(self._behaviors[caller.context.behavior or ""], caller)


class BehaviorExecution(PlanExecution[BehaviorProgress]):
    """Takes the steps of one behavior."""

    def __init__(self, behavior: Behavior, caller: StepCaller) -> None:
        super().__init__(caller, BehaviorProgress(finished=not behavior.steps))
        self._behavior = behavior

    async def advance(self) -> Update | Pause:
        step = self._behavior.steps[self.progress.step]
        name = step_name(self.progress.step, step)
        if isinstance(step, Deliberate):
            return await self._deliberate(name, step)
        if self.progress.call is None:
            return await self.calls.evaluating(lambda: self._plan_next_call(name, step))
        return await self._call(step, self.progress.call)

    async def _deliberate(self, name: str, step: Deliberate) -> Update | Pause:
        may_go_on = await self.calls.deliberate(f"step {self.progress.step}", step)
        if isinstance(may_go_on, Waiting):
            return Pause.until_answered(may_go_on)
        if not may_go_on:
            self.calls.stop(f"a person said no at deliberate when: {show(step.condition)}")
        self._end_step()
        return Update(name)

    def _plan_next_call(self, name: str, step: Step) -> Update:
        progress = self.progress
        if progress.option is None:
            if denial := infeasible(self.calls.gate(), step, self._behavior.name):
                self.calls.stop(denial.explanation)
            progress.option = self._choose(step) if isinstance(step, Choose) else 0
        if not (remaining := _remaining(_stages(step, progress.option), progress.begun)):
            self._end_step()
            return Update(name)
        position, call = self._first_enabled(remaining)
        planned = self.plan_call(call)
        progress.begun.append(position)
        return Update(name, planned)

    async def _call(self, step: Step, call: PlannedCall) -> Update | Pause:
        progress = self.progress
        stages = _stages(step, progress.option or 0)
        stage, index = progress.begun[-1]
        if isinstance(step, Emit):
            arguments = await arguments_to_send(self.caller, progress, call, stages[stage][index])
            secret = self.context.pin.actor().secret_arguments(EMIT_EVENT)
            fields = {name: value for name, value in arguments.items() if name not in secret}
            emitted = await self.calls.emit(f"step {progress.step}", step.event, fields)
            result = Pause.until_answered(emitted) if isinstance(emitted, Waiting) else emitted
        else:
            result = await self.make_call(call, stages[stage][index])
        if isinstance(result, Pause):
            return result
        if not result.ok:
            self.calls.stop(result.message)
        if not isinstance(step, Emit):
            progress.add_result(call.tool, result)
        progress.call = None
        if not _remaining(stages, progress.begun):
            self._end_step()
        return Update("call", progress.output())

    def _end_step(self) -> None:
        progress = self.progress
        progress.step, progress.option, progress.begun = progress.step + 1, None, []
        progress.finished = progress.step == len(self._behavior.steps)

    def _first_enabled(self, remaining: list[RemainingCall]) -> RemainingCall:
        """A stage has no order of its own. When the gate would deny them all, the first is put to it for the record."""
        for position, call in remaining if len(remaining) > 1 else ():
            verdict = self.calls.gate().judge(self.calls.state(), self._proposed(call))
            if verdict.outcome != "deny" and not self._fill(call).faults:
                return position, call
        return remaining[0]

    def _choose(self, step: Choose) -> int:
        """An option whose first call lacks an argument is passed over. Later calls may get theirs from its result."""
        options: dict[int, list[ProposedCall]] = {}
        reasons: list[str] = []
        for number in range(len(step.options)):
            stages = _stages(step, number)
            calls = [call for stage in stages for call in stage]
            if first_stage := _remaining(stages, []):
                _, first = self._first_enabled(first_stage)
                if faults := self._fill(first).faults:
                    reasons += faults.values()
                    continue
                calls.insert(0, calls.pop(calls.index(first)))
            options[number] = [self._proposed(call) for call in calls]
        written = [step.options[number] for number in options]
        choice = choose(self.calls.gate(), self.calls.state(), list(options.values()), written=written)
        if choice.index is None:
            reasons += (verdict.explanation for verdict in choice.verdicts)
            self.calls.stop(f"every option of a choose is denied. {' '.join(reasons)}")
        return list(options)[choice.index]

    def _proposed(self, call: Call) -> ProposedCall:
        """The call as the gate will see it. One that is not valid is ranked as it was written."""
        arguments = self._fill(call).arguments
        if runner := self.caller.runners().get(call.tool):
            with suppress(Exception):
                values = runner.without_injected(runner.validate(detached(arguments)))
                arguments = form_of(detached(values), values.keys() - arguments.keys()).judged
        return ProposedCall(call.tool, arguments, self.calls.situation)

    def _fill(self, call: Call) -> FilledArguments:
        return fill_step(self.caller, self.progress, call)


def step_name(index: int, step: Step) -> str:
    """As streams show it, such as `2_pipeline`. The checkpoints of runs that 0.1.0 paused hold these names."""
    return f"{index + 1}_{type(step).__name__.lower()}"


def _stages(step: Step, option: int) -> Stages:
    match step:
        case Call():
            return [[step]]
        case Pipeline():
            return step.stages
        case Choose():
            return _stages(step.options[option], 0)
        case Emit():
            return [[Call(tool=EMIT_EVENT, arguments=step.fields)]]
        case Deliberate():
            return []
        case _:
            assert_never(step)


def _remaining(stages: Stages, begun: list[list[int]]) -> list[RemainingCall]:
    """The calls not yet begun in the first stage that has any."""
    for number, stage in enumerate(stages):
        if left := [([number, index], call) for index, call in enumerate(stage) if [number, index] not in begun]:
            return left
    return []
