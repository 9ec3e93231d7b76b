"""Cost: a double-entry ledger that conserves every resource. An operation that would overdraw returns None."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from fractions import Fraction
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

CAPACITY = "capacity"


class House(Enum):
    """The ledger's own accounts, which no agent's name can collide with."""

    SINK = "sink"
    TREASURY = "treasury"


class Slot(NamedTuple):
    """An owner's capacity that is tied up in a task, or in the knowledge gained from it."""

    owner: str
    task: str
    consolidated: bool


class Repair(StrEnum):
    """Whether a repair is paid for, is not worth its cost, or cannot be afforded."""

    CANNOT_AFFORD = "cannot-afford"
    SKIP = "skip"
    INVOKE = "invoke"


Account: TypeAlias = str | House | Slot
Amount: TypeAlias = float | Fraction
Cost: TypeAlias = Mapping[str, Amount]


@dataclass(frozen=True, slots=True)
class Ledger:
    """Balances by account and resource. A resource is depletable unless it is named in `reusable`."""

    balances: Mapping[tuple[Account, str], Amount] = field(default_factory=dict)
    reusable: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        held = {key: _quantity(amount) for key, amount in self.balances.items() if amount != 0}
        object.__setattr__(self, "balances", MappingProxyType(held))

    def balance(self, account: Account, resource: str) -> Fraction:
        return exact(self.balances.get((account, resource), 0))

    def total(self, resource: str) -> Fraction:
        return sum((exact(amount) for (_, held), amount in self.balances.items() if held == resource), Fraction())

    def available(self, resource: str) -> Fraction:
        return self.total(resource) - self.balance(House.SINK, resource)


def exact(amount: Amount) -> Fraction:
    """A float as the decimal that it prints as, so that 0.1 and 0.2 fit in 0.3. Raises on NaN and infinity."""
    return Fraction(str(amount)) if isinstance(amount, float) else Fraction(amount)


def inexact(amount: Fraction | int) -> int | float:
    """The inverse of `exact`: an int if the amount is whole, or else the nearest float."""
    return amount.numerator if amount.denominator == 1 else float(amount)


def transfer(ledger: Ledger, source: Account, destination: Account, resource: str, amount: Amount) -> Ledger | None:
    quantity = _quantity(amount)
    if source is House.SINK or ledger.balance(source, resource) < quantity:
        return None
    balances = dict(ledger.balances)
    balances[source, resource] = ledger.balance(source, resource) - quantity
    balances[destination, resource] = exact(balances.get((destination, resource), 0)) + quantity
    return replace(ledger, balances=balances)


def spend(ledger: Ledger, account: str, cost: Cost) -> Ledger | None:
    """Charges the whole cost or nothing. A reusable resource must be held, but is not used up."""
    for resource, amount in cost.items():
        destination = account if resource in ledger.reusable else House.SINK
        if (charged := transfer(ledger, account, destination, resource, amount)) is None:
            return None
        ledger = charged
    return ledger


def refill(ledger: Ledger, account: str, resource: str, amount: Amount) -> Ledger | None:
    return transfer(ledger, House.TREASURY, account, resource, amount)


def shortfall(ledger: Ledger, account: str, cost: Cost) -> dict[str, Fraction]:
    """How much more of each resource the account would need to pay the cost."""
    missing = {resource: _quantity(amount) - ledger.balance(account, resource) for resource, amount in cost.items()}
    return {resource: amount for resource, amount in missing.items() if amount > 0}


def pipeline_cost(steps: Iterable[Cost]) -> dict[str, Fraction]:
    total: dict[str, Fraction] = {}
    for step in steps:
        for resource, amount in step.items():
            total[resource] = total.get(resource, 0) + _quantity(amount)
    return total


def allocate(ledger: Ledger, owner: str, task: str, amount: Amount) -> Ledger | None:
    return transfer(ledger, owner, Slot(owner, task, consolidated=False), CAPACITY, amount)


def consolidate(ledger: Ledger, owner: str, task: str) -> Ledger | None:
    """Turns the task's capacity into knowledge. None when it has none."""
    return _drain(ledger, Slot(owner, task, consolidated=False), Slot(owner, task, consolidated=True))


def forget(ledger: Ledger, owner: str, task: str) -> Ledger | None:
    """Frees the capacity that the knowledge held. None when there is no such knowledge."""
    return _drain(ledger, Slot(owner, task, consolidated=True), owner)


def remembers(ledger: Ledger, owner: str, task: str) -> bool:
    return ledger.balance(Slot(owner, task, consolidated=True), CAPACITY) > 0


def repair(ledger: Ledger, account: str, resource: str, *, cost: Amount, worth: Amount) -> tuple[Repair, Ledger]:
    """Pays for a repair if the account can afford it and it is worth at least its cost."""
    charged = spend(ledger, account, {resource: cost})
    if charged is None:
        return Repair.CANNOT_AFFORD, ledger
    return (Repair.SKIP, ledger) if exact(worth) < exact(cost) else (Repair.INVOKE, charged)


def _drain(ledger: Ledger, source: Slot, destination: Account) -> Ledger | None:
    held = ledger.balance(source, CAPACITY)
    return transfer(ledger, source, destination, CAPACITY, held) if held else None


def _quantity(amount: Amount) -> Fraction:
    if (quantity := exact(amount)) < 0:
        raise ValueError(f"an amount cannot be negative: {amount}")
    return quantity
