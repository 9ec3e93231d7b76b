"""All that a condition can read at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .values import Amount, Truth, amount


@dataclass(slots=True)
class Tally:
    """What calls have been charged, by tool. A total is None once an amount in it could not be read."""

    calls: dict[str, int] = field(default_factory=dict)
    spent: dict[str, Amount] = field(default_factory=dict)
    totals: dict[tuple[str, str], Amount | None] = field(default_factory=dict)

    def charge(self, tool: str, cost: Amount) -> None:
        self.calls[tool] = self.calls.get(tool, 0) + 1
        self.spent[tool] = self.spent.get(tool, 0) + cost

    def total_with(self, key: tuple[str, str], value: Any) -> Amount | None:
        so_far, more = self.totals.get(key, 0), amount(value)
        return None if so_far is None or more is None else so_far + more

    def copy(self) -> "Tally":
        return Tally(dict(self.calls), dict(self.spent), dict(self.totals))


@dataclass(slots=True)
class Frame:
    """The tallies leave out the proposed call, and `confidence` takes it in. `tool` is None when there is no call.

    `hidden` names the facts that the agent may not know. `shared` counts every actor's calls.
    """

    facts: Mapping[str, Truth]
    beliefs: Mapping[str, float]
    hidden: frozenset[str]
    tally: Tally
    shared: Tally
    last: Mapping[str, Mapping[str, Any]]
    result: Any
    confidence: float
    tool: str | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    cost: Amount = 0
    input: Any = None
    user: Any = None
    tenant: Any = None
    it: Any = None

    def after(self, changes: Mapping[str, bool | float | None]) -> "Frame":
        """The same call, seen once these facts have landed."""
        if not changes:
            return self
        facts, beliefs = dict(self.facts), dict(self.beliefs)
        land(changes, facts, beliefs)
        return Frame(
            facts, beliefs, self.hidden, self.tally, self.shared, self.last, self.result, self.confidence,
            self.tool, self.args, self.cost, self.input, self.user, self.tenant,
        )  # fmt: skip


def land(changes: Mapping[str, bool | float | None], facts: dict[str, Truth], beliefs: dict[str, float]) -> None:
    for name, value in changes.items():
        facts[name] = value if isinstance(value, bool) else None
        if value is None or isinstance(value, bool):
            beliefs.pop(name, None)
        else:
            beliefs[name] = value
