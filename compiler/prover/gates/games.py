"""The gates that ask for a winning strategy: `ensure` and, without `compose`, also `owns`, `floor` and `shield`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from oxidd.util import DDMemoryError

from cc2.compiler.semantics import show

from ..bdd import LosingPlay, Objective, confirm, losing_play
from ..context import ProofContext
from ..game import Arena, FactIs, conjuncts
from ..quoting import quoted
from ..results import GateName, GateResult, Obligation
from .causes import budget_too_small, step_that_may_fail, unbudgeted


class GameGates:
    """Judges each of these gates by solving a game, and explains a failure with a losing play."""

    def __init__(self, context: ProofContext) -> None:
        self._context = context
        self._goal = quoted(show(context.coalition.ensure.condition))

    def ensure(self) -> GateResult:
        context, span = self._context, self._context.coalition.ensure.span
        if self._wins(context.all_capabilities):
            reason = f"the members can bring about {self._goal}, whatever the opposition does"
            return GateResult(gate="ensure", status="passed", reason=reason, span=span)
        play, cause = self._failure(context.all_capabilities, replace(context.all_capabilities, opposed=False))
        why = self._unreachable_conjunct(context.all_capabilities) or cause or _summarize(play, context.arena)
        reason = f"the members cannot ensure {self._goal}: {why}"
        return GateResult(gate="ensure", status="failed", reason=reason, span=span, trace=play.trace)

    def owns(self) -> GateResult:
        context = self._context
        if self._wins(context.owned_capabilities):
            return GateResult(
                gate="owns", status="passed", reason="each task has one owner, and the owned ones suffice"
            )
        play, cause = self._failure(context.owned_capabilities, replace(context.owned_capabilities, opposed=False))
        owned = set(context.owned_capabilities.steps)
        spare = ", ".join(f"{step.actor}'s {step.task}" for step in context.all_capabilities.steps if step not in owned)
        reason = f"the owned capabilities alone cannot ensure {self._goal}{cause and f': {cause}'}; not owned: {spare}"
        return GateResult(gate="owns", status="failed", reason=reason, span=context.coalition.span, trace=play.trace)

    def floor(self) -> GateResult:
        return self._judge_clauses("floor", self._context.keeping_floors, self._context.owned_capabilities)

    def shield(self) -> GateResult:
        return self._judge_clauses("shield", self._context.keeping_all, self._context.keeping_floors)

    def failure_over(self, gate: GateName, objective: Objective, facts: Collection[str]) -> GateResult | None:
        """A failure of `floor` or `shield` in which the members keep every clause that reads none of the facts."""
        keep, meet = (
            tuple(one for one in monitors if set(facts).isdisjoint(one.reads))
            for monitors in (objective.keep, objective.meet)
        )
        guide = replace(objective, keep=keep, meet=meet)
        return self._judge_clauses(gate, objective, guide) if self._context.wins(guide) else None

    def obligations(self) -> list[Obligation]:
        context = self._context
        if context.wins(context.meeting_all):
            return []
        play = self._losing_play(context.meeting_all, context.keeping_all)
        shield = play.clause or context.meeting_all.meet[-1].clause
        reason = f"the strategy can win with {quoted(shield)} still unmet"
        return [Obligation(kind="liveness", reason=reason, span=shield.span, trace=play.trace)]

    def _judge_clauses(self, gate: GateName, objective: Objective, easier: Objective) -> GateResult:
        clauses = [clause for clause in self._context.coalition.clauses if clause.kind == gate]
        if not clauses:
            return GateResult(gate=gate, status="passed", reason=f"there is no {gate}")
        if self._wins(objective):
            reason = f"the strategy reaches the goal and keeps every {gate}"
            return GateResult(gate=gate, status="passed", reason=reason, span=clauses[0].span)
        play, cause = self._failure(objective, easier)
        clause = play.clause or clauses[0]
        kept = quoted(clause) if len(clauses) == 1 else f"all its {gate}s, such as {quoted(clause)}"
        reason = f"no strategy reaches the goal and keeps {kept}{cause and f': {cause}'}"
        return GateResult(gate=gate, status="failed", reason=reason, span=clause.span, trace=play.trace)

    def _wins(self, objective: Objective) -> bool:
        """Tries the hardest game first: winning it settles all the others, and gives the strategy."""
        context = self._context
        if not context.coalition.compose and not context.ownership.faults:
            with suppress(DDMemoryError):
                if context.wins(context.meeting_all) or context.wins(context.keeping_all):
                    return True
                # When the floors' game is won, the shield's counterexample needs its strategy anyway.
                if (
                    objective != context.keeping_all
                    and self._shield_to_blame()
                    and context.wins(context.keeping_floors)
                ):
                    return True
        return context.wins(objective)

    def _shield_to_blame(self) -> bool:
        """A cheap guess: some member's step can itself break a shield."""
        watched = {fact for shield in self._context.arena.shields for fact in shield.reads}
        return any(not watched.isdisjoint(action.changes) for action in self._context.cone.actions)

    def _failure(self, objective: Objective, guide: Objective) -> tuple[LosingPlay, str]:
        """A losing play, and its cause if that is the budget or a step that can fail."""
        context = self._context
        if context.arena.budgets and context.wins(endless := unbudgeted(context, objective)):
            return self._losing_play(objective, endless), budget_too_small(context, objective)
        play = self._losing_play(objective, guide)
        return play, step_that_may_fail(context, objective, play.trace) or ""

    def _losing_play(self, objective: Objective, guide: Objective) -> LosingPlay:
        context = self._context
        context.resources.activity += ", finding the counterexample"
        start = context.game(objective).losing_start()
        confirm(start is not None)
        return losing_play(context.game(objective), context.game(guide), context.explicit, start or {})

    def _unreachable_conjunct(self, objective: Objective) -> str | None:
        """Names a part of the goal that does not hold at the start and that no step could make hold."""
        facts = self._context.arena.program.facts
        made = {
            FactIs(fact, True) for step in objective.steps for fact in (*step.capability.sets, *step.capability.may_set)
        }
        made |= {
            FactIs(fact, False)
            for step in objective.steps
            for fact in (*step.capability.clears, *step.capability.may_clear)
        }
        for part in conjuncts(self._context.arena.goal):
            if isinstance(part, FactIs) and part not in made and facts[part.fact].initially is not part.value:
                return f"no member has a capability that {'sets' if part.value else 'clears'} {part.fact}()"
        return None


def _summarize(play: LosingPlay, arena: Arena) -> str:
    trace = play.trace
    opposing = [move for move in trace.moves[trace.loops_to or 0 :] if move.opposing]
    if trace.loops_to is None:
        return f"after {opposing[-1].actor}'s {opposing[-1].task}, {trace.ending}" if opposing else trace.ending
    if opposing:
        return f"{opposing[0].actor} can {opposing[0].task} again and again"
    declared = {(one.actor, one.task): one for one in arena.declared_actions}
    for move in trace.moves[trace.loops_to :]:
        step = declared[move.actor, move.task]
        if step.uncertain and not (step.fair or step.capability.certain or move.changes):
            return f"{step.actor}'s {step.task} may never succeed, and can be repeated without reaching it"
    return f"{trace.moves[-1].task} can be repeated without reaching it"
