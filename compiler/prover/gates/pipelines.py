"""The gates and obligations of a coalition that has a `compose`."""

from functools import cached_property

from cc2.compiler.semantics.pipelines import PipelineAssessment, assess
from cc2.compiler.semantics.printing import show

from ..bdd.diagrams import Diagram
from ..bdd.pipeline_search import FoundPlay, PipelineSearch, SearchTarget
from ..bdd.traces import confirm
from ..context import ProofContext
from ..game.actions import MemberRule
from ..game.automata import Automaton
from ..game.explicit import unmet, violated
from ..quoting import quoted
from ..results import GateName, GateResult, Obligation, Trace


class PipelineGates:
    def __init__(self, board: ProofContext) -> None:
        self._board = board
        self._span = board.coalition.compose.span if board.coalition.compose else None

    @cached_property
    def assessment(self) -> PipelineAssessment:
        budgets = [clause for clause in self._board.coalition.clauses if clause.kind == "budget"]
        return assess([[step.capability for step in stage] for stage in self._board.stages], budgets)

    def compose(self) -> GateResult:
        pipeline = self._board.coalition.compose
        if fault := (pipeline and pipeline.fault) or self.assessment.fault:
            reason = f"the pipeline is infeasible: {fault}"
            return GateResult(gate="compose", status="failed", reason=reason, span=self._span)
        everywhere = self._board.model.dd.true
        if self._plays.can_reach(self._sought(completed=everywhere)):
            reason = "the pipeline is feasible and can complete"
            return GateResult(gate="compose", status="passed", reason=reason, span=self._span)
        trace = self._ended(confirm(self._find(stalled=everywhere)))
        reason = f"no play of the pipeline completes; for example, {trace.ending}"
        return GateResult(gate="compose", status="failed", reason=reason, span=self._span, trace=trace)

    def floor(self) -> GateResult:
        floors = self._board.arena.floors
        return self._kept("floor", floors, self._board.model.unmet(floors))

    def shield(self) -> GateResult:
        return self._kept("shield", self._board.arena.shields, self._board.model.dd.false)

    def obligations(self) -> list[Obligation]:
        board, model, found_so_far = self._board, self._board.model, []
        if found := self._find(completed=~model.goal):
            confirm(not found.waiting and not board.semantics.at_goal(found.walk.state))
            goal = board.coalition.ensure
            trace = self._ended(found, f" without {quoted(show(goal.condition))}")
            reason = "the pipeline can complete without its goal"
            found_so_far.append(Obligation(kind="goal", reason=reason, span=goal.span, trace=trace))
        owed = model.unmet(board.arena.shields)
        if found := self._find(stalled=owed, completed=owed):
            monitor, trace = self._left_unmet(found, board.arena.shields)
            reason = f"the pipeline can end with {quoted(monitor.clause)} still unmet"
            found_so_far.append(Obligation(kind="liveness", reason=reason, span=monitor.clause.span, trace=trace))
        if found := self._find(stalled=model.dd.true):
            trace = self._ended(found)
            reason = f"the pipeline can stall before {found.waiting[0].task}"
            found_so_far.append(Obligation(kind="stall", reason=reason, span=self._span, trace=trace))
        return found_so_far

    def own_rules_met(self) -> list[MemberRule]:
        """The members' own shields and floors that no play violates or leaves unmet."""
        model = self._board.model

        def met(rules: list[MemberRule]) -> bool:
            monitors = [monitor for rule in rules for monitor in rule.in_play]
            owed = model.unmet(monitors)
            broken = self._sought(anywhere=model.violated(monitors), stalled=owed, completed=owed)
            return not monitors or not self._plays.can_reach(broken)

        rules = [rule for rule in self._board.arena.own_rules if rule.can_be_met]
        return rules if met(rules) else [rule for rule in rules if met([rule])]

    @cached_property
    def _plays(self) -> PipelineSearch:
        return PipelineSearch(self._board.model, self._board.stages)

    def _kept(self, gate: GateName, monitors: list[Automaton], owed: Diagram) -> GateResult:
        if not monitors:
            return GateResult(gate=gate, status="passed", reason=f"there is no {gate}")
        found = self._find(shortest=True, anywhere=self._board.model.violated(monitors), stalled=owed, completed=owed)
        if found is None:
            return GateResult(
                gate=gate, status="passed", reason=f"every play keeps every {gate}", span=monitors[0].clause.span
            )
        if monitor := violated(found.walk.state, monitors):
            reason = f"a play of the pipeline violates {quoted(monitor.clause)}"
            trace = found.walk.trace(f"{quoted(monitor.clause)} is violated")
        else:
            monitor, trace = self._left_unmet(found, monitors)
            reason = f"a play of the pipeline ends with {quoted(monitor.clause)} still unmet"
        return GateResult(gate=gate, status="failed", reason=reason, span=monitor.clause.span, trace=trace)

    def _left_unmet(self, found: FoundPlay, monitors: list[Automaton]) -> tuple[Automaton, Trace]:
        monitor = confirm(unmet(found.walk.state, monitors))
        return monitor, self._ended(found, f", with {quoted(monitor.clause)} still unmet")

    def _ended(self, found: FoundPlay, remark: str = "") -> Trace:
        """The trace of a play that stalls or completes."""
        denials = [self._board.semantics.denial(found.walk.state, step) for step in found.waiting]
        confirm(all(denials))
        ending = f"{found.waiting[0].task} is not enabled, as {denials[0]}" if denials else "the pipeline completes"
        return found.walk.trace(ending + remark)

    def _find(self, *, shortest: bool = False, **where: Diagram) -> FoundPlay | None:
        return self._plays.find(self._sought(**where), self._board.semantics, shortest=shortest)

    def _sought(self, **where: Diagram) -> SearchTarget:
        return SearchTarget(**dict.fromkeys(("anywhere", "stalled", "completed"), self._board.model.dd.false) | where)
