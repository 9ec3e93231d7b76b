"""A coalition's `budget`, as counters that every member's steps advance."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from cc2.arith.resource import exact
from cc2.compiler.model import Clause, CoalitionPlan

from .actions import Action, Precondition
from .counters import CallCounter, common_unit
from .propositions import CountReached


@dataclass(frozen=True, eq=False)
class SharedBudget:
    """The tightest limit that a coalition's clauses put on the cost of its steps, or on their number."""

    kind: Literal["cost", "calls"]
    limit: Fraction
    clause: Clause
    counter: CallCounter

    def count(self, used: Fraction) -> int:
        """The counter's value once this much is used, which need not be a whole number of its units."""
        left = math.floor((self.limit - used) / self.counter.unit)
        return int(self.counter.allowance) - max(left, -1)

    def charged(self, step: Action, *, guarded: bool) -> Action:
        """The step, counted and enabled only while it fits. Unless `guarded`, it only loses its fairness."""
        if not (weight := self.counter.weights.get((step.actor, step.task))):
            return step
        if not guarded:
            return replace(step, capability=replace(step.capability, fair=False)) if step.fair else step
        fits = CountReached(self.counter.slot, max(int(self.counter.allowance) - weight + 1, 0), False)
        conditions = (*step.conditions, Precondition(self.clause, fits))
        return replace(step, conditions=conditions, counters=(*step.counters, self.counter))


def shared_budgets(
    coalition: CoalitionPlan, steps: Sequence[Action], new_slot: Callable[[], int]
) -> Iterator[SharedBudget]:
    kinds: tuple[Literal["cost", "calls"], ...] = ("cost", "calls")
    for kind in kinds:
        limits = {one: exact(getattr(one, kind)) for one in coalition.clauses if getattr(one, kind) is not None}
        if not limits:
            continue
        clause = min(limits, key=limits.__getitem__)
        amounts = {(step.actor, step.task): exact(step.capability.cost if kind == "cost" else 1) for step in steps}
        unit = common_unit(amounts.values())
        weights: dict[Hashable, int] = {key: int(amount / unit) for key, amount in amounts.items() if amount}
        allowance = max(math.floor(limits[clause] / unit), 0)
        counter = CallCounter(new_slot(), weights, unit, None, cap=allowance + 1, allowance=allowance)
        yield SharedBudget(kind, limits[clause], clause, counter)
