"""The gates that are games: `ensure` and, without `compose`, also `owns`, `floor` and `shield`."""

from contextlib import suppress
from dataclasses import replace

from oxidd.util import DDMemoryError

from cc2.compiler.semantics.printing import show

from ..bdd.counterexamples import LosingPlay, losing_play
from ..bdd.games import Objective
from ..bdd.traces import confirm
from ..context import ProofContext
from ..game.propositions import FactIs, conjuncts
from ..quoting import quoted
from ..results import GateName, GateResult, Obligation


class GameGates:
    def __init__(self, board: ProofContext) -> None:
        self._board = board
        self._goal = quoted(show(board.coalition.ensure.condition))

    def ensure(self) -> GateResult:
        board, span = self._board, self._board.coalition.ensure.span
        if self._wins(board.with_everything):
            reason = f"the members can bring about {self._goal}, whatever the opposition does"
            return GateResult(gate="ensure", status="passed", reason=reason, span=span)
        line = self._line(board.with_everything, replace(board.with_everything, opposed=False))
        reason = f"the members cannot ensure {self._goal}: {self._beyond(board.with_everything) or _summed_up(line)}"
        return GateResult(gate="ensure", status="failed", reason=reason, span=span, trace=line.trace)

    def owns(self) -> GateResult:
        board = self._board
        if self._wins(board.with_owned):
            return GateResult(
                gate="owns", status="passed", reason="each task has one owner, and the owned ones suffice"
            )
        line = self._line(board.with_owned, replace(board.with_owned, opposed=False))
        owned = set(board.with_owned.steps)
        spare = ", ".join(f"{step.actor}'s {step.task}" for step in board.with_everything.steps if step not in owned)
        reason = f"the owned capabilities alone cannot ensure {self._goal}; not owned: {spare}"
        return GateResult(gate="owns", status="failed", reason=reason, span=board.coalition.span, trace=line.trace)

    def floor(self) -> GateResult:
        return self._keeping("floor", self._board.keeping_floors, self._board.with_owned)

    def shield(self) -> GateResult:
        return self._keeping("shield", self._board.keeping_all, self._board.keeping_floors)

    def obligations(self) -> list[Obligation]:
        board = self._board
        if board.wins(board.meeting_all):
            return []
        line = self._line(board.meeting_all, board.keeping_all)
        shield = line.clause or board.meeting_all.meet[-1].clause
        reason = f"the strategy can win with {quoted(shield)} still unmet"
        return [Obligation(kind="liveness", reason=reason, span=shield.span, trace=line.trace)]

    def _keeping(self, gate: GateName, terms: Objective, easier: Objective) -> GateResult:
        clauses = [clause for clause in self._board.coalition.clauses if clause.kind == gate]
        if not clauses:
            return GateResult(gate=gate, status="passed", reason=f"there is no {gate}")
        if self._wins(terms):
            reason = f"the strategy reaches the goal and keeps every {gate}"
            return GateResult(gate=gate, status="passed", reason=reason, span=clauses[0].span)
        line = self._line(terms, easier)
        clause = line.clause or clauses[0]
        kept = quoted(clause) if len(clauses) == 1 else f"all its {gate}s, such as {quoted(clause)}"
        reason = f"no strategy reaches the goal and keeps {kept}"
        return GateResult(gate=gate, status="failed", reason=reason, span=clause.span, trace=line.trace)

    def _wins(self, terms: Objective) -> bool:
        """Tries the hardest game first: winning it settles all the others, and gives the strategy."""
        board = self._board
        if not board.coalition.compose and not board.ownership.faults:
            with suppress(DDMemoryError):
                if board.wins(board.meeting_all) or board.wins(board.keeping_all):
                    return True
                # When the floors' game is won, the shield's line needs its strategy anyway.
                if terms != board.keeping_all and self._shield_to_blame() and board.wins(board.keeping_floors):
                    return True
        return board.wins(terms)

    def _shield_to_blame(self) -> bool:
        """A cheap guess: some member's step can itself break a shield."""
        watched = {fact for shield in self._board.arena.shields for fact in shield.reads}
        return any(not watched.isdisjoint(action.changes) for action in self._board.cone.actions)

    def _line(self, terms: Objective, guide: Objective) -> LosingPlay:
        board = self._board
        board.meter.activity += ", finding the counterexample"
        start = board.game(terms).losing_start()
        confirm(start is not None)
        return losing_play(board.game(terms), board.game(guide), board.semantics, start or {})

    def _beyond(self, terms: Objective) -> str | None:
        """Names a part of the goal that does not hold at the start and that no step could make hold."""
        facts = self._board.arena.program.facts
        made = {
            FactIs(fact, True) for step in terms.steps for fact in (*step.capability.sets, *step.capability.may_set)
        }
        made |= {
            FactIs(fact, False)
            for step in terms.steps
            for fact in (*step.capability.clears, *step.capability.may_clear)
        }
        for part in conjuncts(self._board.arena.goal):
            if isinstance(part, FactIs) and part not in made and facts[part.fact].initially is not part.value:
                return f"no member has a capability that {'sets' if part.value else 'clears'} {part.fact}()"
        return None


def _summed_up(line: LosingPlay) -> str:
    trace = line.trace
    opposing = [move for move in trace.moves[trace.loops_to or 0 :] if move.opposing]
    if trace.loops_to is None:
        return f"after {opposing[-1].actor}'s {opposing[-1].task}, {trace.ending}" if opposing else trace.ending
    if opposing:
        return f"{opposing[0].actor} can {opposing[0].task} again and again"
    return f"{trace.moves[-1].task} can be repeated for ever without reaching it"
