"""The saturating counters that model `times`, budgets, `calls` and `spent`."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cc2.arith.resource import exact
from cc2.compiler.model import Capability, Clause

from .propositions import CountReached, Prop, all_of, negate


@dataclass(eq=False)
class CallCounter:
    """A weighted count of one actor's calls, in `unit`s. It saturates at `cap`, the most that any condition tests.

    `weights` is keyed by the actor's tools, and in a counter of all members' calls also by `(member, tool)`. `most` is
    the highest count that the tools' `times` allow, and `allowance` the highest that budgets do. `enables` is set when
    a higher count may enable an action, and `counts_any_call` when a call of an undeclared tool adds to it too.
    """

    slot: int
    weights: Mapping[Hashable, int]
    unit: Fraction
    most: int | None
    cap: int = 0
    enables: bool = False
    allowance: float = math.inf
    counts_any_call: bool = False

    def weight(self, actor: str, tool: str) -> int:
        return self.weights[(actor, tool) if (actor, tool) in self.weights else tool]

    def reached(self, amount: int) -> Prop:
        if amount <= 0:
            return True
        self.cap = max(self.cap, amount)
        return CountReached(self.slot, amount, True)

    def exceeds(self, tool: Hashable, amount: Fraction, *, or_equals: bool = False) -> Prop:
        """Whether the count is above `amount` once a call of `tool` is added."""
        units = math.ceil(amount / self.unit) if or_equals else math.floor(amount / self.unit) + 1
        if self.most is not None and units > self.most:
            return False
        return self.reached(units - self.weights.get(tool, 0))


class CounterSet:
    """The counters of one actor, each made when a condition first reads it."""

    def __init__(self, capabilities: Mapping[Any, Capability], new_slot: Callable[[], int]) -> None:
        self._capabilities = capabilities
        self._keys: dict[str, list[Hashable]] = defaultdict(list)
        for key, capability in capabilities.items():
            self._keys[capability.name].append(key)
        self._new_slot = new_slot
        self._counters: dict[tuple[bool, tuple[str, ...] | None], CallCounter] = {}

    @property
    def used(self) -> list[CallCounter]:
        return [counter for counter in self._counters.values() if counter.cap]

    def calls(self, tools: tuple[str, ...] | None) -> CallCounter:
        return self._counter(tools, by_cost=False)

    def spent(self, tools: tuple[str, ...] | None = None) -> CallCounter:
        return self._counter(tools, by_cost=True)

    def within_times(self, tool: str, times: int) -> Prop:
        return negate(self.calls((tool,)).reached(times))

    def within_budget(self, tool: str, budget: Clause) -> Prop:
        parts = []
        for counting, limit in ((self.spent, budget.cost), (self.calls, budget.calls)):
            if limit is not None and tool in (counter := counting(budget.on)).weights:
                counter.allowance = min(counter.allowance, exact(limit) // counter.unit)
                parts.append(negate(counter.exceeds(tool, exact(limit))))
        return all_of(parts)

    def _counter(self, tools: tuple[str, ...] | None, *, by_cost: bool) -> CallCounter:
        if (by_cost, tools) not in self._counters:
            held = self._capabilities
            counted = held if tools is None else {key: held[key] for tool in tools for key in self._keys[tool]}
            amounts = {
                key: exact(one.cost if by_cost else 1) for key, one in counted.items() if one.cost or not by_cost
            }
            unit = common_unit(amounts.values())
            weights = {tool: int(amount / unit) for tool, amount in amounts.items()}
            uses = [held[tool].times for tool in weights]
            most = None if None in uses else sum((held[tool].times or 0) * weights[tool] for tool in weights)
            self._counters[by_cost, tools] = CallCounter(
                self._new_slot(), weights, unit, most, counts_any_call=tools is None and not by_cost
            )
        return self._counters[by_cost, tools]


def common_unit(amounts: Collection[Fraction]) -> Fraction:
    """The largest amount of which each is a whole multiple."""
    return Fraction(
        math.gcd(*(amount.numerator for amount in amounts)) or 1, math.lcm(*(amount.denominator for amount in amounts))
    )
