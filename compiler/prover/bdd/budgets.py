"""Solves a game by abstraction refinement over the budgets of its steps, since counting one multiplies the states.

A game that is lost without budgets is lost with them. A game that is won stays won if its strategy cannot exhaust them.
Otherwise the budget most at risk is counted, and the game is solved again. So `budget calls: 1000` on a strategy of
seven steps and one possible setback is never counted.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..game import Action, CallCounter, CountReached, ExplicitGame, Precondition, all_of, conjuncts
from .games import Objective, SymbolicGame
from .levels import LevelGame
from .model import SymbolicModel
from .parts import won_in_parts
from .usage import Amount, StrategyUsage, Weight

# The search for a strategy's exact usage visits at most this many states, and this many more for each step.
_STATES, _STATES_PER_STEP = 500, 8


def solve(
    model: SymbolicModel, explicit: ExplicitGame, objective: Objective, *, unlimited: CallCounter | None = None
) -> SymbolicGame:
    """A solved game with the same verdict as the objective, and a strategy that stays within the budgets.

    With `unlimited`, it is a `LevelGame` that may use any amount of that budget of the coalition.
    """
    if not (unlimited or budget_counters(objective.steps)) and (parts := won_in_parts(model, explicit, objective)):
        return parts
    counted = [unlimited] if unlimited else []
    while True:
        game = counting(model, explicit, objective, counted, unlimited=bool(unlimited))
        ignored = [counter for counter in budget_counters(objective.steps) if counter not in counted]
        if not ignored or not objective.opposed or game.losing_start() is not None:
            return game
        usage = usage_of(game)
        shares = {counter: _most(game, usage, counter) / max(counter.allowance, 0.5) for counter in ignored}
        if shares[worst := max(shares, key=shares.__getitem__)] <= 1:
            return game
        counted.append(worst)


def counting(
    model: SymbolicModel,
    explicit: ExplicitGame,
    objective: Objective,
    counted: Sequence[CallCounter],
    *,
    unlimited: bool = False,
) -> SymbolicGame:
    """The game in which only these budgets bind. The first of the coalition's own is counted in levels."""
    shared = [budget.counter for budget in model.arena.budgets]
    levelled = next((counter for counter in counted if counter in shared), None)
    left_out = [one for one in budget_counters(objective.steps) if one not in counted or one is levelled]
    steps = without_budgets(objective.steps, left_out, shared)
    if levelled is None:
        return SymbolicGame(model, explicit, objective, steps)
    return LevelGame(model, explicit, objective, steps, levelled, math.inf if unlimited else levelled.allowance)


def budget_counters(steps: Iterable[Action]) -> list[CallCounter]:
    """The counters by which budgets limit these steps."""
    found: dict[CallCounter, None] = {}
    for step in steps:
        leaves = (leaf for condition in step.conditions if condition.is_budget for leaf in conjuncts(condition.prop))
        slots = {leaf.slot for leaf in leaves if isinstance(leaf, CountReached)}
        found |= dict.fromkeys(counter for counter in step.counters if counter.slot in slots)
    return list(found)


def without_budgets(
    steps: Iterable[Action], counters: Collection[CallCounter], shared: Collection[CallCounter]
) -> list[Action]:
    """The steps as if these budgets were endless, except that a step which one of them limits is still not fair.

    Nothing else reads a `shared` counter, so the steps also stop advancing it.
    """
    slots = {counter.slot for counter in counters}

    def relaxed(condition: Precondition) -> Precondition:
        kept = (one for one in conjuncts(condition.prop) if not (isinstance(one, CountReached) and one.slot in slots))
        return replace(condition, prop=all_of(kept)) if condition.is_budget else condition

    return [
        replace(
            step,
            conditions=tuple(map(relaxed, step.conditions)),
            counters=tuple(one for one in step.counters if not (one.slot in slots and one in shared)),
            capability=replace(step.capability, fair=False) if step.bounding_counter else step.capability,
        )
        if any(counter.slot in slots for counter in step.counters)
        else step
        for step in steps
    ]


def usage_of(game: SymbolicGame, *, thorough: bool = True) -> StrategyUsage:
    """The measures of the game's strategy. Unless `thorough`, only a small game is searched."""
    more = _STATES_PER_STEP * len(game.steps)
    return StrategyUsage(game, _STATES + more if thorough else _STATES if more < _STATES / 2 else 0)


def weight_in(counter: CallCounter) -> Weight:
    """What each step adds to the counter of a budget."""

    def weight(step: Action) -> int:
        own = counter.weights.get(step.task, 0) if counter in step.counters else 0
        return counter.weights.get((step.actor, step.task), own)

    return weight


def _most(game: SymbolicGame, usage: StrategyUsage, counter: CallCounter) -> Amount:
    """At least what the counter can reach: the quickest estimate that fits its budget, or else the best."""
    weight, spent = weight_in(counter), game.explicit.start({}).slot_values[counter.slot]
    most = usage.bound(weight)
    if spent + most > counter.allowance:
        most = min(most, game.bound_by_setbacks(weight))
    if spent + most > counter.allowance and (exactly := usage.exact(weight)) is not None:
        most = exactly
    return spent + most
