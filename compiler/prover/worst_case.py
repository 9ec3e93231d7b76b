"""The worst case of the strategy that a coalition will run: its cost, and its number of steps."""

import math

from cc2.arith.resource import exact, inexact

from .bdd import Amount, LevelGame, Weight, usage_of
from .context import ProofContext
from .results import WorstCase


def worst_case(context: ProofContext) -> WorstCase:
    """Exact where the strategy reaches few enough states, and otherwise an upper bound."""
    game, budgets = context.strategy, {budget.kind: budget for budget in context.arena.budgets}
    usage = usage_of(game, thorough=bool(budgets))
    weights: dict[str, Weight] = {"cost": lambda step: exact(step.capability.cost), "calls": lambda _: 1}
    found: dict[str, Amount] = {}
    for kind, weight in weights.items():
        found[kind] = usage.bound(weight) if (exactly := usage.exact(weight)) is None else exactly
    if exactly is None:
        for kind, budget in budgets.items():
            levelled = isinstance(game, LevelGame) and game.counter is budget.counter and game.least()
            found[kind] = min(found[kind], levelled * budget.counter.unit if levelled else budget.limit)
    cost, steps = found["cost"], found["calls"]
    return WorstCase(
        cost=None if cost == math.inf else inexact(exact(cost) if isinstance(cost, float) else cost),
        steps=None if steps == math.inf else int(steps),
        exact=exactly is not None,
    )
