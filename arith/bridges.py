"""Where the upper rungs meet `govern` and each other."""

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
    """An option that the account cannot afford is infeasible. So is one whose id has no entry in `costs`."""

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
    """Ought implies can: the repair to escalate to, or None when the coalition can ensure the duty's goal."""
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
    return can_ensure(game, coalition, goal, start) and common(knowledge, coalition, plan)
