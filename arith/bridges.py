"""Combines `govern` with policies and budgets, and games with norms and knowledge."""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import replace

from .alethic import Failure, Family, Requirement
from .axiological import TROPICAL, Semiring
from .deontic import Norm
from .epistemic import Model, World, common
from .govern import HUMAN, Assessment, Option, Verdict, assess, decide, govern
from .reflexive import Policy
from .resource import Cost, Ledger, shortfall
from .strategic import Game, State, can_ensure


def govern_by_policy(
    options: Iterable[Option], requirement: Requirement, policy: Policy, *, semiring: Semiring = TROPICAL
) -> Verdict:
    """`govern`, with the norms and entrenchment of a policy."""
    return govern(options, requirement, policy.norms, semiring=semiring, entrenched=policy.entrenched)


def govern_within_budget(
    options: Iterable[Option],
    requirement: Requirement,
    policy: Policy,
    *,
    ledger: Ledger,
    account: str,
    costs: Mapping[str, Cost],
    semiring: Semiring = TROPICAL,
) -> Verdict:
    """`govern_by_policy`, where an option is also infeasible if the account cannot afford it or `costs` lacks it."""

    def priced(option: Option) -> Assessment:
        assessment = assess(option, requirement, policy.norms, semiring=semiring, entrenched=policy.entrenched)
        if option.id in costs:
            missing = shortfall(ledger, account, costs[option.id])
            reasons = [f"{account} is short of {float(amount):g} {name}" for name, amount in missing.items()]
        else:
            reasons = ["its cost is unknown"]
        failures = assessment.failures + tuple(Failure(Family.RESOURCE, why) for why in reasons)
        return replace(assessment, failures=failures, score=semiring.zero) if reasons else assessment

    return decide([priced(option) for option in options], semiring)


def repair_for_inability(
    duty: Norm, game: Game[State], coalition: Collection[str], goal: Set[State], start: State
) -> str | None:
    """The id of the repair to escalate to if the coalition cannot ensure the duty's goal, and otherwise None."""
    if can_ensure(game, coalition, goal, start):
        return None
    return duty.repair.id if duty.repair else HUMAN


def executable(
    game: Game[State],
    coalition: Collection[str],
    goal: Set[State],
    start: State,
    *,
    knowledge: Model[World],
    plan: Callable[[World], bool],
) -> bool:
    """Whether the coalition can ensure the goal, and the plan is common knowledge among its members."""
    return can_ensure(game, coalition, goal, start) and common(knowledge, coalition, plan)
