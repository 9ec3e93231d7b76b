"""A behavior as a graph: a node for each step of its sequence, and one that makes the calls they decide on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from cc2.compiler.model.plans import EMIT_EVENT, AgentPlan, Behavior, Call, Choose, Deliberate, Emit, Pipeline, Step
from cc2.compiler.semantics.printing import show
from cc2.runtime.calls.values.forms import detached, form_of
from cc2.runtime.gate.questions import ProposedCall
from cc2.runtime.gate.steps import choose, infeasible
from cc2.runtime.runs.context import HarnessRunContext

from ..tools.interrupts import unless_waiting
from ..tools.runners import runners_of
from .cache import Graph
from .plan_steps import PlanRuntime, PlanState, after, filled, make, planned

CALL = "call"

Stages: TypeAlias = Sequence[Sequence[Call]]


class BehaviorState(PlanState, total=False):
    """Where the run is: the step, the option that it chose, and the (stage, index) of each call begun in it."""

    step: int
    option: int | None
    begun: list[list[int]]


class BehaviorRuntime(PlanRuntime):
    def __init__(self, plan: AgentPlan) -> None:
        super().__init__("behaviors")
        self._behaviors = plan.behaviors
        self._graphs: dict[str, Graph] = {}

    async def graph_for(self, context: HarnessRunContext) -> Graph:
        name = context.behavior or ""
        if name not in self._graphs:
            self._graphs[name] = SequenceGraph(self._behaviors[name]).compiled()
        return self._graphs[name]


class SequenceGraph:
    def __init__(self, behavior: Behavior) -> None:
        self._name = behavior.name
        self._steps = behavior.steps
        self._nodes = [f"{number}_{type(step).__name__.lower()}" for number, step in enumerate(self._steps, 1)] + [END]

    def compiled(self) -> Graph:
        graph = StateGraph(BehaviorState, context_schema=HarnessRunContext)
        graph.add_node(CALL, self._call, destinations=tuple(self._nodes))
        for index, name in enumerate(self._nodes[:-1]):
            graph.add_node(name, self._node(index), destinations=(CALL, self._nodes[index + 1]))
        graph.add_edge(START, self._nodes[0])
        return graph.compile(name=self._name)

    def _node(self, index: int) -> Any:
        step = self._steps[index]

        async def deliberate(state: BehaviorState, runtime: Runtime[HarnessRunContext]) -> Command[str]:
            assert isinstance(step, Deliberate)
            if not unless_waiting(await runtime.context.calls.deliberate(f"step {index}", step)):
                runtime.context.calls.stop(f"a person said no at deliberate when: {show(step.condition)}")
            return self._leave(index, {})

        async def decide(state: BehaviorState, runtime: Runtime[HarnessRunContext]) -> Command[str]:
            option, begun = state.get("option"), state.get("begun", [])
            if option is None:
                if zero := infeasible(runtime.context.calls.gate(), step, self._name):
                    runtime.context.calls.stop(zero.explanation)
                option = _chosen(runtime.context, state, step) if isinstance(step, Choose) else 0
            waiting = _waiting(_stages(step, option), begun)
            if not waiting:
                return self._leave(index, {})
            place, call = _first_enabled(runtime.context, state, waiting)
            update = {"step": index, "option": option, "begun": [*begun, place]}
            return Command(goto=CALL, update=update | {"call": planned(runtime.context, state, call)})

        return deliberate if isinstance(step, Deliberate) else decide

    async def _call(self, state: BehaviorState, runtime: Runtime[HarnessRunContext]) -> Command[str]:
        index, calls = state["step"], runtime.context.calls
        step = self._steps[index]
        stages = _stages(step, state["option"] or 0)
        stage, position = state["begun"][-1]
        if isinstance(step, Emit):
            result = unless_waiting(await calls.emit(f"step {index}", step.event, state["call"]["arguments"]))
        else:
            result = await make(state, stages[stage][position], runtime)
        if not result.ok:
            calls.stop(result.message)
        update = {} if isinstance(step, Emit) else dict(after(state, result))
        if _waiting(stages, state["begun"]):
            return Command(goto=self._nodes[index], update=update)
        return self._leave(index, update)

    def _leave(self, index: int, update: dict[str, Any]) -> Command[str]:
        return Command(goto=self._nodes[index + 1], update=update | {"option": None, "begun": []})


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
    return []


def _waiting(stages: Stages, begun: list[list[int]]) -> list[tuple[list[int], Call]]:
    """The calls not yet begun in the first stage that has any."""
    for number, stage in enumerate(stages):
        if left := [([number, index], call) for index, call in enumerate(stage) if [number, index] not in begun]:
            return left
    return []


def _first_enabled(
    context: HarnessRunContext, state: PlanState, waiting: list[tuple[list[int], Call]]
) -> tuple[list[int], Call]:
    """A stage has no order of its own. When the gate would deny them all, the first is put to it for the record."""
    for place, call in waiting if len(waiting) > 1 else ():
        verdict = context.calls.gate().judge(context.calls.state(), _proposed(context, state, call))
        if verdict.outcome != "deny" and not filled(context, state, call).faults:
            return place, call
    return waiting[0]


def _chosen(context: HarnessRunContext, state: PlanState, step: Choose) -> int:
    """An option whose first call lacks an argument is passed over. Later calls may yet get theirs from its result."""
    options: dict[int, list[ProposedCall]] = {}
    reasons: list[str] = []
    for number in range(len(step.options)):
        stages = _stages(step, number)
        calls = [call for stage in stages for call in stage]
        if opening := _waiting(stages, []):
            _, first = _first_enabled(context, state, opening)
            if faults := filled(context, state, first).faults:
                reasons += faults.values()
                continue
            calls.insert(0, calls.pop(calls.index(first)))
        options[number] = [_proposed(context, state, call) for call in calls]
    written = [step.options[number] for number in options]
    choice = choose(context.calls.gate(), context.calls.state(), list(options.values()), written=written)
    if choice.index is None:
        reasons += (verdict.explanation for verdict in choice.verdicts)
        context.calls.stop(f"every option of a choose is denied. {' '.join(reasons)}")
    return list(options)[choice.index]


def _proposed(context: HarnessRunContext, state: PlanState, call: Call) -> ProposedCall:
    """In the form in which the gate will see it. A call that is not valid is ranked as it was written."""
    arguments = filled(context, state, call).arguments
    if runner := runners_of(context.view).get(call.tool):
        with suppress(Exception):
            values = runner.validate(detached(arguments), "")
            visible = {name: value for name, value in values.items() if name not in runner.injected}
            arguments = form_of(detached(visible), visible.keys() - arguments.keys()).judged
    return ProposedCall(call.tool, arguments, context.calls.situation)
