"""All that a condition can read at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from cc2.runtime.gate.thread.events import Dispute, FactValue

from .values import Amount, Truth, amount

Belief: TypeAlias = float | Dispute


@dataclass(slots=True)
class Tally:
    """What calls have been charged, by tool.

    A total is None once an amount in it could not be read. `negative` names the totals that have had a negative term.
    """

    calls: dict[str, int] = field(default_factory=dict)
    spent: dict[str, Amount] = field(default_factory=dict)
    totals: dict[tuple[str, str], Amount | None] = field(default_factory=dict)
    negative: set[tuple[str, str]] = field(default_factory=set)

    def charge(self, tool: str, cost: Amount) -> None:
        self.calls[tool] = self.calls.get(tool, 0) + 1
        self.spent[tool] = self.spent.get(tool, 0) + cost

    def add(self, key: tuple[str, str], value: Any) -> None:
        self.totals[key] = self.total_with(key, value, signed=True)
        if (amount(value) or 0) < 0:
            self.negative.add(key)

    def total_with(self, key: tuple[str, str], value: Any, *, signed: bool) -> Amount | None:
        so_far, more = self.totals.get(key, 0), amount(value)
        if so_far is None or more is None:
            return None
        # Evidence in the first stored format has the sum alone to show for a negative term.
        return so_far + more if signed or (more >= 0 and so_far >= 0 and key not in self.negative) else None

    def copy(self) -> "Tally":
        return Tally(dict(self.calls), dict(self.spent), dict(self.totals), set(self.negative))


@dataclass(slots=True)
class Frame:
    """The tallies leave out the proposed call, and `confidence` takes it in. `tool` is None when there is no call.

    `hidden` names the facts that the agent may not know. `shared` counts every actor's calls.
    """

    facts: Mapping[str, Truth]
    beliefs: Mapping[str, Belief]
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

    def of_all_members(self) -> "Frame":
        """The same moment, with every member's calls counted."""
        return self if self.shared is self.tally else replace(self, tally=self.shared)

    def after(self, changes: Mapping[str, FactValue]) -> "Frame":
        """The same call, seen once these facts have landed."""
        if not changes:
            return self
        facts, beliefs = dict(self.facts), dict(self.beliefs)
        apply_changes(changes, facts, beliefs)
        return Frame(
            facts, beliefs, self.hidden, self.tally, self.shared, self.last, self.result, self.confidence,
            self.tool, self.args, self.cost, self.input, self.user, self.tenant, self.it,
        )  # fmt: skip


def apply_changes(changes: Mapping[str, FactValue], facts: dict[str, Truth], beliefs: dict[str, Belief]) -> None:
    for name, value in changes.items():
        facts[name] = value if isinstance(value, bool) else None
        if value is None or isinstance(value, bool):
            beliefs.pop(name, None)
        else:
            beliefs[name] = value if isinstance(value, int | float) else (value[0], value[1])
