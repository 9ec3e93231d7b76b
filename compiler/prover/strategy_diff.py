"""Whether a coalition's strategy comes to call a task that it never called, as it can when another way is closed."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

from ..analysis.diff.comparison import Comparison
from ..model.plans import Program
from .context import ProofContext
from .game.actions import Action
from .game.explicit import GameState, violated
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ProofUndecided, ResourceLimit

MOST_STATES = 10_000


class StrategyDiff:
    """The old and the new strategy of a coalition that has no pipeline."""

    def __init__(self, old: Program, new: Program, name: str) -> None:
        self._name = name
        self._boards = [ProofContext(program, name, ResourceLimit(DEFAULT_LIMITS)) for program in (old, new)]

    def depend_on(self, agent: str) -> bool:
        try:
            return any(action.actor == agent for board in self._boards for action in board.cone.actions)
        except LIMIT_ERRORS:
            return True

    @cached_property
    def compared(self) -> Comparison:
        old, new = self._boards
        try:
            unused = {step.task for step in new.with_owned.steps}
            for task in _tasks_called(old):
                unused.discard(task)
                if not unused:
                    break
            found = next((task for task in _tasks_called(new) if task in unused), None) if unused else None
        except LIMIT_ERRORS as error:
            reason = f"the strategies of {self._name} cannot be compared: {new.meter.explain(error)}"
        else:
            if found is None:
                return Comparison()
            reason = f"the strategy of {self._name} never called {found} and now can"
        return Comparison(doubts=(("looser", reason),))


def _tasks_called(board: ProofContext) -> Iterator[str]:
    """The strategy's step in each state that it can reach. The opposition's moves are tried last."""
    board.meter.restart()
    semantics, cone, facts = board.semantics, board.cone, board.arena.program.facts
    unknown = [fact for fact in cone.facts if facts[fact].initially is None]
    starts = (dict(zip(unknown, values, strict=True)) for values in product((False, True), repeat=len(unknown)))
    pending: list[Iterator[GameState]] = [map(semantics.start, starts)]
    seen: set[object] = set()
    while pending:
        if (state := next(pending[-1], None)) is None:
            pending.pop()
            continue
        key = state.facts.intersection(cone.facts), tuple(state.marks[slot] for slot in sorted(cone.slots))
        if key in seen or semantics.at_goal(state) or violated(state, board.arena.kept):
            continue
        seen.add(key)
        if len(seen) > MOST_STATES:
            raise ProofUndecided(f"one reaches more than {MOST_STATES:,} states")
        if step := board.strategy.step_at(board.model.point(state)):
            yield step.task
            moves = [step, *(move for move in cone.actions if move.opposing and semantics.enabled(state, move))]
            pending.append(_successors(board, state, moves))


def _successors(board: ProofContext, state: GameState, moves: list[Action]) -> Iterator[GameState]:
    for move in moves:
        for outcome in board.semantics.outcomes(state, move, board.cone.facts):
            yield board.semantics.after(state, move, outcome)
