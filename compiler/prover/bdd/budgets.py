"""Solves a game by abstraction refinement over the members' budgets, since counting one multiplies the states.

A game that is lost without budgets is lost with them. A game that is won stays won if its strategy cannot exhaust them.
Otherwise the budget most at risk is counted, and the game is solved again. So `budget calls: 1000` on a strategy of
seven steps and one possible setback is never counted.
"""

from collections.abc import Collection
from dataclasses import replace

from ..game import Action, CallCounter, CountReached, Precondition, all_of, conjuncts
from .games import Objective, SymbolicGame
from .model import SymbolicModel


def solve(model: SymbolicModel, objective: Objective) -> SymbolicGame:
    """A solved game with the same verdict as the objective, and a strategy that stays within the budgets."""
    budgeted = {
        leaf.slot
        for step in objective.steps
        for condition in step.conditions
        for leaf in conjuncts(condition.prop)
        if condition.is_budget and isinstance(leaf, CountReached)
    }
    ignored = {one.slot: one for step in objective.steps for one in step.counters if one.slot in budgeted}
    while True:
        game = SymbolicGame(model, objective, [_without_budgets(ignored, step) for step in objective.steps])
        if not ignored or not objective.opposed or game.losing_start() is not None:
            return game
        overdrawn = _at_risk(game, list(ignored.values()))
        if overdrawn is None:
            return game
        del ignored[overdrawn.slot]


def _without_budgets(slots: Collection[int], step: Action) -> Action:
    def relaxed(condition: Precondition) -> Precondition:
        kept = (one for one in conjuncts(condition.prop) if not (isinstance(one, CountReached) and one.slot in slots))
        return replace(condition, prop=all_of(kept)) if condition.is_budget else condition

    return replace(step, conditions=tuple(map(relaxed, step.conditions))) if slots else step


def _at_risk(game: SymbolicGame, counters: list[CallCounter]) -> CallCounter | None:
    """The counter that the strategy could overdraw by the most.

    A play takes each layer's step at most once, and again only when a setback has sent it back past that layer.
    """
    steps, fallbacks = game.layers()
    setbacks = sum(
        bounding_counter.cap
        for bounding_counter in {move.bounding_counter for move in game.opposition.moves}
        if bounding_counter
    )

    def usage(counter: CallCounter) -> float:
        spent = [0]
        for step in steps:
            spent.append(spent[-1] + (counter.weight(step.actor, step.task) if counter in step.counters else 0))
        worst = spent[-1] + setbacks * max((spent[back] - spent[layer] for layer, back in fallbacks), default=0)
        return worst / counter.allowance if counter.allowance else 2.0 * worst

    worst = max(counters, key=usage)
    return worst if usage(worst) > 1 else None
