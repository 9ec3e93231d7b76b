"""The state that a condition is evaluated in, and names for its parts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from .history import Tally
from .past import Audience, PastReader
from .values import Amount, Truth
from .work import Work

# The most combinations of facts that one rule may try for one call.
MAX_CASES = 20_000

# The value that a fact held, and the one that was reported against it. JSON makes a list of the pair.
Dispute: TypeAlias = tuple[bool | float | None, bool | float | None]
# True or false; a number for unknown with that belief; None for unknown.
FactValue: TypeAlias = bool | float | Dispute | None
Belief: TypeAlias = float | Dispute

ReadSource: TypeAlias = Literal[
    "fact", "belief", "knowledge",  # of the fact `name`
    "args", "input", "result", "user", "tenant", "it",  # the value at `path`
    "calling", "calls", "total", "last",  # of the tool `name`; the last two have a `path`
    "selected",  # the `path` into calls of the tool `name`, or of any if that is empty
    "spent", "confidence", "now", "said",
    "person", "options",  # a person's judgment, and the options of a `choose`: no frame holds these
]  # fmt: skip


class Read(NamedTuple):
    """One part of a run's state that a condition depends on."""

    source: ReadSource
    name: str = ""
    path: tuple[str, ...] = ()


@dataclass(slots=True)
class Frame:
    """All that a condition can read at one moment: the thread's state, and the proposed call if there is one."""

    facts: Mapping[str, Truth] = field(default_factory=dict)
    beliefs: Mapping[str, Belief] = field(default_factory=dict)
    # The facts that the agent may not know.
    hidden: frozenset[str] = frozenset()
    # The agent's own calls, and those of every actor on the thread. Neither includes the proposed call.
    tally: Tally = field(default_factory=Tally)
    shared: Tally = field(default_factory=Tally)
    last: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    result: Any = None
    # Includes the proposed call.
    confidence: float = 1
    tool: str | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    cost: Amount = 0
    input: Any = None
    user: Any = None
    tenant: Any = None
    # The items that variables stand for, innermost first.
    bound: tuple[Any, ...] = ()
    # In seconds since 1970.
    now: Amount | None = None
    work: Work = field(default_factory=Work)
    past: PastReader | None = None
    # The agents whose calls on other threads count.
    audience: Audience | None = None
    # The calls that a callee's budgets count: its own, and those of its own callees.
    budgeted: Tally | None = None

    def with_item(self, item: Any, read: "Reader") -> Any:
        """What a body gives when its variable stands for the item."""
        outer = self.bound
        self.bound = (item, *outer)
        try:
            return read(self)
        finally:
            self.bound = outer

    def call_of(self, tool: str) -> "Frame | None":
        """The proposed call, for a fold to take in, if it is of this tool."""
        return self if self.tool == tool else None

    def disputes(self, facts: Iterable[str]) -> dict[str, Dispute]:
        return {name: pair for name in facts if isinstance(pair := self.beliefs.get(name), tuple)}

    def of_all_members(self) -> "Frame":
        """The same moment, with every member's calls counted."""
        return self if self.shared is self.tally else replace(self, tally=self.shared)

    def after(self, changes: Mapping[str, FactValue]) -> "Frame":
        """The same call, with these facts changed."""
        if not changes:
            return self
        facts, beliefs = dict(self.facts), dict(self.beliefs)
        apply_changes(changes, facts, beliefs)
        # Spelled out because `replace` is several times slower, and this runs for each outcome of each call.
        return Frame(
            facts, beliefs, self.hidden, self.tally, self.shared, self.last, self.result, self.confidence,
            self.tool, self.args, self.cost, self.input, self.user, self.tenant, self.bound, self.now, self.work,
            self.past, self.audience, self.budgeted,
        )  # fmt: skip


# A compiled expression, which gives a plain value, and a compiled condition. Both give None for unknown.
Reader: TypeAlias = Callable[[Frame], Any]
Test: TypeAlias = Callable[[Frame], Truth]
# A compiled expression that tells two unknowns apart: None for absent or null, and `WITHHELD` for any other.
Lookup: TypeAlias = Callable[[Frame], Any]


def apply_changes(changes: Mapping[str, FactValue], facts: dict[str, Truth], beliefs: dict[str, Belief]) -> None:
    """Writes each new value as a truth, and as a belief too if it is a number or a dispute."""
    for name, value in changes.items():
        facts[name] = value if isinstance(value, bool) else None
        if value is None or isinstance(value, bool):
            beliefs.pop(name, None)
        else:
            beliefs[name] = value if isinstance(value, int | float) else (value[0], value[1])
