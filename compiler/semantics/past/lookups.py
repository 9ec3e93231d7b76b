"""The one interface through which a condition asks for past calls. `call_log` answers from memory, a store from SQL.

A selection's `where:` is split in two. What depends on a past call alone is a `CallIndex`, which gives each call an
`Entry` once. What depends on the proposed call becomes a `CallLookup`, at each verdict. For

    total(:pay, :amount, where: it.args.who == args.who and it.args.kind == "card", within: hours(1))

the index has the key `it.args.who` and the filter `it.args.kind == "card"`, and the lookup has the value of `args.who`
and the time an hour ago. Whoever answers only stores entries and compares them; `selections` says what they mean.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ...model import codec, stored
from ...model import expressions as ex
from ..values import Amount

MICROSECONDS = 1_000_000

# `unknown` is a call that was cut off and not yet settled, and `not_run` one that a person says never took effect.
CallStatus: TypeAlias = Literal["running", "returned", "raised", "unknown", "not_run"]


def microseconds(seconds: float | Amount) -> int:
    if type(seconds) is Fraction:
        # Several times quicker than the arithmetic of fractions.
        return seconds.numerator * MICROSECONDS // seconds.denominator
    return round(seconds * MICROSECONDS)


def call_time(now: float | Amount | None) -> float | None:
    """The `at` of a call that is allowed now."""
    if now is None or type(now) is int:
        return now
    return microseconds(now) / MICROSECONDS


class CallRecord(NamedTuple):
    """One charged call. `at` is in seconds, and `index` is its place in one order over all threads, below 2**53."""

    id: str
    tool: str
    args: Mapping[str, Any]
    index: int  # type: ignore[assignment]
    status: CallStatus = "running"
    result: Any = None
    at: float | None = None
    agent: str = ""
    user: Any = None
    tenant: Any = None
    thread: str = ""
    # The agents that delegated to its agent, outermost first. It counts in their histories too.
    callers: tuple[str, ...] = ()
    # Whether its thread was erased. Its arguments, result, user, tenant and thread are then withheld.
    erased: bool = False

    def counts_for(self, agent: str | None) -> bool:
        """Whether it is among that agent's calls. None stands for anyone."""
        return agent in (None, self.agent, *self.callers)


@stored("audience")
@dataclass(frozen=True, slots=True)
class Audience:
    """The agents that a clause binds, whose calls on other threads `across: :threads` counts.

    A store adds every agent that was ever published at or below one of `scopes`.
    """

    agents: tuple[str, ...]
    scopes: tuple[str, ...] = ()


@stored("call_index")
@dataclass(frozen=True, kw_only=True)
class CallIndex:
    """The part of a selection that depends on a past call alone. Its expressions read only `it`.

    `statuses` maps each status that counts to whether such a call counts for sure. `required` are the fields of
    the result without which a call does not match. In a `windowed` index a call's time matters, and `window` is the
    most seconds that a lookup reaches back, if that is known.
    """

    tools: tuple[str, ...] | None
    statuses: Mapping[str, bool]
    keys: tuple[ex.Expression, ...] = ()
    filters: tuple[ex.Expression, ...] = ()
    required: tuple[ex.Expression, ...] = ()
    rank: ex.Expression | None = None
    argument: str | None = None
    windowed: bool = False
    window: int | None = None
    across: bool = False

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        return codec.digest(self)[:32]

    @property
    def reads_outcome(self) -> bool:
        """Whether a call's entry can change when the call ends."""
        return not self.statuses.get("running")

    def covers(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class Entry(NamedTuple):
    """A call's place in an index. `shape` and `key` hold users' data.

    Two keys are equal or unequal only if their `shape`, the types of their parts, is the same. A call that is not
    `sure` may match, and cannot be said to. `amount` is None if the summed argument is not a number.
    """

    shape: str
    key: str
    sure: bool
    amount: Amount | None = None
    rank: Amount | None = None


class CallLookup(NamedTuple):
    """Asks for the calls of `thread`, or those of `actor` on it, and for those of `others` on every other thread.

    `since` keeps the calls whose `at`, in microseconds, is no less, and those with no `at`. `bound` is an operator
    and a number, and keeps the sure entries for which `rank operator number` holds.
    """

    index: CallIndex  # type: ignore[assignment]
    shape: str
    key: str
    thread: str
    actor: str | None = None
    others: Audience | None = None
    since: int | None = None
    bound: tuple[str, Amount] | None = None


class Sums(NamedTuple):
    """How many calls there are, the sum of their amounts, and how many of those are negative or are no number."""

    calls: int = 0
    net: Amount = 0
    negative: int = 0
    unreadable: int = 0

    @staticmethod
    def of(amount: Amount | None) -> "Sums":
        return Sums(1, 0, 0, 1) if amount is None else Sums(1, amount, int(amount < 0), 0)

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self[0] + other[0], self[1] + other[1], self[2] + other[2], self[3] + other[3])

    def minus(self, other: "Sums") -> "Sums":
        return Sums(self[0] - other[0], self[1] - other[1], self[2] - other[2], self[3] - other[3])


class PastCalls(Protocol):
    """Answers lookups. Calls come lazily, in the order of their `index`. An error that a method raises denies."""

    def sums(self, lookup: CallLookup) -> Sums | None:
        """The sums over the sure entries with the lookup's shape and key, or None to have `matches` counted."""

    def matches(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        """The calls of those same entries. It may ignore `bound`."""

    def doubts(self, lookup: CallLookup, *, newest_first: bool) -> Iterator[CallRecord]:
        """The calls whose entry has that shape and key and is not sure, and all those of another shape.

        A call that has not ended may come from here, whatever its entry, if the other two methods leave it out.
        """

    def said(self, thread: str) -> Sequence[Any]:
        """What the user has written on the thread, oldest first."""
