"""Every state from which a coalition can force its goal, for runs in which agents choose their own steps.

Each answer is exact. A game that leaves out a budget, or the states that no declared move reaches, is quicker to solve,
so it is asked first, and its answer stands when what it left out cannot matter in the state at hand.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ..game import Action, CallCounter, ExplicitGame, GameState, violated
from .budgets import budget_counters, counting, usage_of, weight_in
from .distances import Distances
from .games import Objective, SymbolicGame
from .model import SymbolicModel
from .usage import Amount

# In a model of more bits, distances do not count budgets, which would multiply their diagrams.
_MAX_BITS_TO_COUNT = 128


class WinningSet:
    """The winning set of one objective. It solves each game on first use. The model must have `primed_steps`."""

    def __init__(self, model: SymbolicModel, explicit: ExplicitGame, objective: Objective) -> None:
        self._model, self._explicit, self._objective = model, explicit, objective
        self._budgets = tuple(budget_counters(objective.steps))
        self._game, self._needs = cache(self._new_game), cache(self._new_needs)
        self._distances = cache(self._new_distances)

    def holds(self, state: GameState) -> bool:
        """Whether the coalition wins from the state, with the opposition to move."""
        point = self._model.point(state)
        return not violated(state, self._objective.keep) and self._settled(
            state, None, lambda game: game.winning_after(state).eval(point)
        )

    def keeps(self, state: GameState, name: tuple[str, str]) -> bool:
        """Whether the game goes on, this member's task is enabled, and the coalition wins after each outcome."""
        step, explicit = self._model.arena.by_name[name], self._explicit
        if not explicit.enabled(state, step) or explicit.at_goal(state) or violated(state, self._objective.keep):
            return False
        return self._settled(state, step, lambda game: game.leads_into(game.winning_after(state, step), state, step))

    def distance(self, state: GameState) -> int | None:
        """The steps to the goal, or None outside the set."""
        return self._distance(state) if self.holds(state) else None

    def _distance(self, state: GameState) -> int | None:
        point = self._model.point(state)
        return self._distances(self._model.invariant_states.eval(point)).at(point)

    def distance_by(self, state: GameState, name: tuple[str, str]) -> int:
        """The steps to the goal when the first is this one, which the set keeps."""
        step = self._model.arena.by_name[name]
        outcomes = self._explicit.outcomes(state, step, self._model.dd.numbers)
        after = (self._distance(self._explicit.after(state, step, outcome)) or 0 for outcome in outcomes)
        return 1 + (min if step.fair else max)(after)

    def _settled(self, state: GameState, step: Action | None, wins: Callable[[SymbolicGame], bool]) -> bool:
        """Counts one more budget for as long as the game is won by a strategy that might overdraw one."""
        reachable, counted = self._model.invariant_states.eval(self._model.point(state)), tuple[CallCounter, ...]()
        while wins(game := self._game(reachable, counted)):
            for counter in (one for one in self._budgets if one not in counted):
                used = state.slot_values[counter.slot] + (weight_in(counter)(step) if step else 0)
                if used + self._needs(game, counter) > counter.allowance:
                    counted = (*counted, counter)
                    break
            else:
                return True
        return False

    def _new_game(self, reachable: bool, counted: Sequence[CallCounter]) -> SymbolicGame:
        return counting(self._model, self._explicit, replace(self._objective, from_start=reachable), counted)

    def _new_needs(self, game: SymbolicGame, counter: CallCounter) -> Amount:
        return usage_of(game).bound(weight_in(counter))

    def _new_distances(self, reachable: bool) -> Distances:
        if len(self._model.dd.bits) <= _MAX_BITS_TO_COUNT:
            return Distances(self._game(reachable, self._budgets), self._objective.steps)
        game = self._game(reachable, ())
        return Distances(game, game.steps)
