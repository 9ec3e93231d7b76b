"""Finds whether a game is lost only because the budget is too small, or because a step may never succeed."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import replace

from cc2.arith.resource import inexact

from ..bdd import LevelGame, Objective, solve, without_budgets
from ..context import ProofContext
from ..game import Action, SharedBudget
from ..limits import LIMIT_ERRORS
from ..results import Trace


def unbudgeted(context: ProofContext, objective: Objective, lifted: Collection[SharedBudget] = ()) -> Objective:
    """The objective without these budgets of the coalition, or else without any."""
    counters = [budget.counter for budget in lifted or context.arena.budgets]
    return replace(objective, steps=tuple(without_budgets(objective.steps, counters, counters)))


def budget_too_small(context: ProofContext, objective: Objective) -> str:
    """The sentence for a game that is won without the coalition's budget. It aims at the hardest game that then is."""
    budgets = context.arena.budgets
    try:
        if not context.ownership.faults and context.wins(unbudgeted(context, context.keeping_all)):
            objective = context.keeping_all
        if alone := [found for budget in budgets if (found := _least(context, objective, budget))]:
            return f"the budget is too small, and the least that would do is {' or '.join(alone)}"
        others = ((one, [other for other in budgets if other is not one]) for one in budgets)
        each = (_least(context, unbudgeted(context, objective, rest), one) for one, rest in others)
        return f"the budget is too small, and it takes at least {' and '.join(filter(None, each))}"
    except LIMIT_ERRORS as error:
        return f"the budget is too small, and the least that would do is undecided: {context.resources.explain(error)}"


def step_that_may_fail(context: ProofContext, objective: Objective, trace: Trace) -> str | None:
    """The sentence for a game that is won if each step that can fail works in the end, if the trace suggests one."""
    steps = {(step.actor, step.task): step for step in objective.steps if _can_fail(step)}
    failed = [
        step
        for move in trace.moves
        if (step := steps.get((move.actor, move.task))) and not set(step.uncertain) <= set(move.changes)
    ]
    # A play that breaks a floor or a shield may never try the step that would have kept it.
    played = {(move.actor, move.task) for move in trace.moves}
    untried = [name for name in steps if name not in played] if objective.keep else []
    if not (failed or untried):
        return None
    endless = unbudgeted(context, objective)
    try:
        if not context.wins(_retrying(endless, steps, fair=True)):
            return None
        if not failed:
            failed = [steps[_needed(context, endless, [*(name for name in steps if name in played), *untried])]]
        if any(step.bounding_counter for step in failed) and context.wins(_retrying(endless, steps, fair=False)):
            return None
    except LIMIT_ERRORS:
        return None
    step = failed[-1]
    sentence = f"{step.actor}'s {step.task} may never succeed"
    if limit := next((one for one in step.conditions if one.is_usage_limit and one.prop is not True), None):
        return f"{sentence} within `{limit}`" + (", fair though it is" if step.capability.fair else "")
    return f"{sentence}; if it does when it is tried often enough, declare it `fair: true`"


def _needed(context: ProofContext, objective: Objective, names: list[tuple[str, str]]) -> tuple[str, str]:
    """Of steps that win if all are fair, one without which those before it do not."""

    def enough(count: int) -> bool:
        return context.wins(_retrying(objective, names[:count], fair=True))

    return names[bisect_left(range(1, len(names)), True, key=enough)]


def _can_fail(step: Action) -> bool:
    return bool(step.uncertain) and not step.fair and not step.capability.reveals


def _retrying(objective: Objective, names: Collection[tuple[str, str]], *, fair: bool) -> Objective:
    """The objective in which these steps can be tried any number of times."""

    def endless(step: Action) -> Action:
        conditions = tuple(one for one in step.conditions if not one.is_usage_limit)
        return replace(step, conditions=conditions, capability=replace(step.capability, fair=fair))

    steps = (endless(step) if (step.actor, step.task) in names else step for step in objective.steps)
    return replace(objective, steps=tuple(steps))


def _least(context: ProofContext, objective: Objective, budget: SharedBudget) -> str | None:
    """The least amount of this budget that wins, if one does and it is more than the coalition has."""
    game = solve(context.model, context.explicit, objective, unlimited=budget.counter)
    if not isinstance(game, LevelGame) or (units := game.least()) is None:
        return None
    amount = context.factory.history.used(budget.kind) + units * budget.counter.unit
    return f"`{budget.kind}: {inexact(amount)}`" if amount > budget.limit else None
