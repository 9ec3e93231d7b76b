"""The gates and obligations of a coalition that has a `compose`."""

from functools import cached_property

from cc2.arith.resource import inexact
from cc2.compiler.model import Capability
from cc2.compiler.semantics import PipelineAssessment, assess, show

from ..bdd import Diagram, FoundPlay, PipelineSearch, SearchTarget, confirm
from ..context import ProofContext
from ..game import Automaton, MemberRule, unmet, violated
from ..quoting import quoted
from ..results import GateName, GateResult, Obligation, Trace


class PipelineGates:
    """Judges `compose`, `floor` and `shield`, and finds obligations, by searching all plays of the pipeline."""

    def __init__(self, context: ProofContext) -> None:
        self._context = context
        self._span = context.coalition.compose.span if context.coalition.compose else None

    @cached_property
    def assessment(self) -> PipelineAssessment:
        context = self._context
        budgets = [clause for clause in context.coalition.clauses if clause.kind == "budget"]
        made = [
            Capability(name=one.task, cost=inexact(one.cost)) for one in context.arena.history.moves if one.by_member
        ]
        return assess([[step.capability for step in stage] for stage in context.stages], budgets, made=made)

    def compose(self) -> GateResult:
        pipeline = self._context.coalition.compose
        if fault := (pipeline and pipeline.fault) or self.assessment.fault:
            reason = f"the pipeline is infeasible: {fault}"
            return GateResult(gate="compose", status="failed", reason=reason, span=self._span)
        everywhere = self._context.model.dd.true
        if self._search.can_reach(self._search_target(completed=everywhere)):
            reason = "the pipeline is feasible and can complete"
            return GateResult(gate="compose", status="passed", reason=reason, span=self._span)
        trace = self._final_trace(confirm(self._find(stalled=everywhere)))
        reason = f"no play of the pipeline completes; for example, {trace.ending}"
        return GateResult(gate="compose", status="failed", reason=reason, span=self._span, trace=trace)

    def floor(self) -> GateResult:
        floors = self._context.arena.floors
        return self._judge_clauses("floor", floors, self._context.model.unmet(floors))

    def shield(self) -> GateResult:
        return self._judge_clauses("shield", self._context.arena.shields, self._context.model.dd.false)

    def obligations(self) -> list[Obligation]:
        context, model, found_so_far = self._context, self._context.model, []
        if found := self._find(completed=~model.goal):
            confirm(not found.waiting and not context.explicit.at_goal(found.builder.state))
            goal = context.coalition.ensure
            trace = self._final_trace(found, f" without {quoted(show(goal.condition))}")
            reason = "the pipeline can complete without its goal"
            found_so_far.append(Obligation(kind="goal", reason=reason, span=goal.span, trace=trace))
        owed = model.unmet(context.arena.shields)
        if found := self._find(stalled=owed, completed=owed):
            monitor, trace = self._left_unmet(found, context.arena.shields)
            reason = f"the pipeline can end with {quoted(monitor.clause)} still unmet"
            found_so_far.append(Obligation(kind="liveness", reason=reason, span=monitor.clause.span, trace=trace))
        if found := self._find(stalled=model.dd.true):
            trace = self._final_trace(found)
            reason = f"the pipeline can stall before {found.waiting[0].task}"
            found_so_far.append(Obligation(kind="stall", reason=reason, span=self._span, trace=trace))
        return found_so_far

    def member_rules_met(self) -> list[MemberRule]:
        """The members' own shields and floors that no play violates or leaves unmet."""
        model = self._context.model

        def met(rules: list[MemberRule]) -> bool:
            monitors = [monitor for rule in rules for monitor in rule.active_monitors]
            owed = model.unmet(monitors)
            broken = self._search_target(anywhere=model.violated(monitors), stalled=owed, completed=owed)
            return not monitors or not self._search.can_reach(broken)

        rules = [rule for rule in self._context.arena.member_rules if rule.can_be_met]
        return rules if met(rules) else [rule for rule in rules if met([rule])]

    @cached_property
    def _search(self) -> PipelineSearch:
        return PipelineSearch(self._context.model, self._context.stages)

    def _judge_clauses(self, gate: GateName, monitors: list[Automaton], owed: Diagram) -> GateResult:
        if not monitors:
            return GateResult(gate=gate, status="passed", reason=f"there is no {gate}")
        found = self._find(shortest=True, anywhere=self._context.model.violated(monitors), stalled=owed, completed=owed)
        if found is None:
            return GateResult(
                gate=gate, status="passed", reason=f"every play keeps every {gate}", span=monitors[0].clause.span
            )
        if monitor := violated(found.builder.state, monitors):
            reason = f"a play of the pipeline violates {quoted(monitor.clause)}"
            trace = found.builder.trace(f"{quoted(monitor.clause)} is violated")
        else:
            monitor, trace = self._left_unmet(found, monitors)
            reason = f"a play of the pipeline ends with {quoted(monitor.clause)} still unmet"
        return GateResult(gate=gate, status="failed", reason=reason, span=monitor.clause.span, trace=trace)

    def _left_unmet(self, found: FoundPlay, monitors: list[Automaton]) -> tuple[Automaton, Trace]:
        monitor = confirm(unmet(found.builder.state, monitors))
        return monitor, self._final_trace(found, f", with {quoted(monitor.clause)} still unmet")

    def _final_trace(self, found: FoundPlay, remark: str = "") -> Trace:
        """The trace of a play that stalls or completes."""
        denials = [self._context.explicit.denial(found.builder.state, step) for step in found.waiting]
        confirm(all(denials))
        ending = f"{found.waiting[0].task} is not enabled, as {denials[0]}" if denials else "the pipeline completes"
        return found.builder.trace(ending + remark)

    def _find(self, *, shortest: bool = False, **where: Diagram) -> FoundPlay | None:
        return self._search.find(self._search_target(**where), self._context.explicit, shortest=shortest)

    def _search_target(self, **where: Diagram) -> SearchTarget:
        return SearchTarget(**dict.fromkeys(("anywhere", "stalled", "completed"), self._context.model.dd.false) | where)
