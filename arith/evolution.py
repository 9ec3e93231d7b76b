"""Changes a policy on evidence: the change must be admissible, no worse on any metric, and worth its price."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import assert_never

from .deontic import Norm
from .hashchain import Link, seal
from .reflexive import Amend, Amendment, Enact, Policy, Repeal, revise
from .resource import Amount, Ledger, Repair, exact, repair


class Decision(StrEnum):
    """What became of a proposed amendment."""

    ACCEPT = "accept"
    REJECT = "reject"
    ESCALATE = "escalate"


@dataclass(frozen=True, slots=True)
class Price:
    """What an amendment costs, and the account that pays."""

    ledger: Ledger
    account: str
    resource: str
    amount: Amount


@dataclass(frozen=True, slots=True)
class Evolution:
    """The outcome of `evolve`. `policy` and `ledger` are as they are afterwards; an unpriced change has no ledger."""

    decision: Decision
    reason: str
    policy: Policy
    ledger: Ledger | None
    certificate: Link


def evolve(
    policy: Policy,
    amendment: Amendment,
    before: Mapping[str, float],
    after: Mapping[str, float],
    price: Price | None = None,
    *,
    previous: Link | None = None,
) -> Evolution:
    """Decides on an amendment from metrics measured before and after it, and seals the decision in a certificate.

    No metric in `before` may fall, and higher is better. NaN or an infinity raises ValueError.
    """
    revision = revise(policy, amendment)
    gains = {name: exact(after[name]) - exact(before[name]) for name in before if name in after}
    regressed = sorted(name for name in before if name not in gains or gains[name] < 0)
    ledger = price.ledger if price else None
    if revision.refusal is not None:
        decision, reason = Decision.REJECT, revision.refusal
    elif regressed:
        decision, reason = Decision.REJECT, f"fell or went unmeasured: {', '.join(regressed)}"
    elif price:
        decision, reason, ledger = _buy(price, sum(gains.values(), Fraction()))
    else:
        decision, reason = Decision.ACCEPT, "no guard metric fell"
    record = {
        "amendment": _describe(amendment),
        "before": dict(before),
        "after": dict(after),
        "price": price and {"account": price.account, "resource": price.resource, "amount": float(price.amount)},
        "decision": decision.value,
        "reason": reason,
    }
    outcome = revision.policy if decision is Decision.ACCEPT else policy
    return Evolution(decision, reason, outcome, ledger, seal(record, previous))


def _buy(price: Price, gain: Fraction) -> tuple[Decision, str, Ledger]:
    outcome, ledger = repair(price.ledger, price.account, price.resource, cost=price.amount, worth=gain)
    cost = f"{float(price.amount):g} {price.resource}"
    if outcome is Repair.CANNOT_AFFORD:
        return Decision.ESCALATE, f"{price.account} cannot afford {cost}", ledger
    if outcome is Repair.SKIP:
        return Decision.REJECT, f"a gain of {float(gain):g} is not worth {cost}", ledger
    return Decision.ACCEPT, f"a gain of {float(gain):g} is worth {cost}", ledger


def _describe(amendment: Amendment) -> dict[str, object]:
    match amendment:
        case Repeal(repealed):
            return {"op": "repeal", "id": repealed}
        case Enact(rule):
            description: dict[str, object] = {"op": "enact", "id": rule.id}
        case Amend(amended, rule):
            description = {"op": "amend", "id": amended}
        case _:
            assert_never(amendment)
    # Conditions and atoms are arbitrary Python values with no canonical form, so they are left out.
    item: dict[str, object] = {"id": rule.id}
    if isinstance(rule, Norm):
        item |= {"modality": rule.modality.value, "priority": rule.priority, "target": rule.target}
    return description | {"item": item}
