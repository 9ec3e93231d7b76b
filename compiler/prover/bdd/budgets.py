"""Solves a game without counting the members' budgets, for as long as they cannot change the answer.

A game that is lost with no budgets is lost with them. One that is won stays won if its strategy cannot run them out.
Only a budget that it might run out is counted, since that multiplies the states.
"""

from collections.abc import Collection
from dataclasses import replace

from ..game.actions import Action, Precondition
from ..game.counters import CallCounter
from ..game.propositions import CountReached, all_of, conjuncts
from .games import Objective, SymbolicGame
from .model import SymbolicModel


def solve(model: SymbolicModel, terms: Objective) -> SymbolicGame:
    """A game that has the same verdict as these terms, and a strategy that is good for them."""
    budgeted = {
        leaf.slot
        for step in terms.steps
        for condition in step.conditions
        for leaf in conjuncts(condition.prop)
        if condition.is_budget and isinstance(leaf, CountReached)
    }
    ignored = {one.slot: one for step in terms.steps for one in step.counters if one.slot in budgeted}
    while True:
        game = SymbolicGame(model, terms, [_free_of(ignored, step) for step in terms.steps])
        if not ignored or not terms.opposed or game.losing_start() is not None:
            return game
        overdrawn = _at_risk(game, list(ignored.values()))
        if overdrawn is None:
            return game
        del ignored[overdrawn.slot]


def _free_of(slots: Collection[int], step: Action) -> Action:
    def relaxed(condition: Precondition) -> Precondition:
        kept = (one for one in conjuncts(condition.prop) if not (isinstance(one, CountReached) and one.slot in slots))
        return replace(condition, prop=all_of(kept)) if condition.is_budget else condition

    return replace(step, conditions=tuple(map(relaxed, step.conditions))) if slots else step


def _at_risk(game: SymbolicGame, counters: list[CallCounter]) -> CallCounter | None:
    """The counter that the strategy could overdraw by the most.

    A play takes each layer's step at most once, and again only when a setback has sent it back past that layer.
    """
    steps, relapses = game.layers()
    setbacks = sum(limiter.cap for limiter in {move.limiter for move in game.opposition.moves} if limiter)

    def strain(counter: CallCounter) -> float:
        spent = [0]
        for step in steps:
            spent.append(spent[-1] + (counter.weight(step.actor, step.task) if counter in step.counters else 0))
        worst = spent[-1] + setbacks * max((spent[back] - spent[layer] for layer, back in relapses), default=0)
        return worst / counter.allowance if counter.allowance else 2.0 * worst

    worst = max(counters, key=strain)
    return worst if strain(worst) > 1 else None
