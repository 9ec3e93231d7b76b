"""Aggregates over a thread's calls. Each is a fold, so its cost does not grow with the length of the thread."""

from collections.abc import Callable, Container, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from .values import Amount, amount, as_result, entry

Key = TypeVar("Key")
State = TypeVar("State")

# In `Tally.spent`, as a negative amount: the part of callees' costs that their delegating steps have paid already.
PREPAID = ""

# A tool, and the argument of it that is summed.
TotalKey: TypeAlias = tuple[str, str]


class FoldedCall(Protocol):
    """What a fold may read of one call."""

    @property
    def args(self) -> Mapping[str, Any]: ...

    @property
    def cost(self) -> Amount: ...

    @property
    def result(self) -> Any: ...


class PastCall(NamedTuple):
    """A call that was charged or has returned."""

    args: Mapping[str, Any]
    cost: Amount = 0
    result: Any = None


@dataclass(frozen=True, slots=True)
class Fold(Generic[Key, State]):
    """An aggregate: a starting state, and how one more call changes it. A thread keeps one state for each key."""

    initial: State
    step: Callable[[State, FoldedCall, Key], State]

    def state(self, states: Mapping[Key, State], key: Key, proposed: FoldedCall | None = None) -> State:
        """The state under a key, as it would be after the proposed call if there is one."""
        so_far = states.get(key, self.initial)
        return so_far if proposed is None else self.step(so_far, proposed, key)

    def record(self, states: MutableMapping[Key, State], key: Key, call: FoldedCall) -> None:
        states[key] = self.state(states, key, call)


class RunningSum(NamedTuple):
    """The state of a `total`. `net` is None once a term was missing or not a number."""

    net: Amount | None = 0
    has_negative_term: bool = False

    def plus(self, value: Any) -> "RunningSum":
        term = amount(value)
        net = None if self.net is None or term is None else self.net + term
        return RunningSum(net, self.has_negative_term or (term or 0) < 0)

    def value(self, *, signed: bool) -> Amount | None:
        return None if self.has_negative_term and not signed else self.net


CALLS: Fold[str, int] = Fold(0, lambda count, _call, _tool: count + 1)
SPENT: Fold[str, Amount] = Fold(0, lambda spent, call, _tool: spent + call.cost)
TOTAL: Fold[TotalKey, RunningSum] = Fold(RunningSum(), lambda total, call, key: total.plus(entry(call.args, key[1])))
LAST: Fold[str, Mapping[str, Any]] = Fold(
    {}, lambda _earlier, call, _tool: {"args": call.args, "result": as_result(call.result)}
)


@dataclass(slots=True)
class Tally:
    """The states of the folds over charged calls, by tool. `LAST` is kept apart, as it folds returned calls."""

    calls: dict[str, int] = field(default_factory=dict)
    spent: dict[str, Amount] = field(default_factory=dict)
    totals: dict[TotalKey, RunningSum] = field(default_factory=dict)

    @staticmethod
    def of(
        *,
        calls: Mapping[str, int],
        spent: Mapping[str, Amount],
        totals: Mapping[TotalKey, Amount | None],
        negative: Container[TotalKey],
    ) -> "Tally":
        """A tally from plain figures. `negative` names the totals that have had a negative term."""
        # Evidence in the first stored format lists no negative terms, so a negative sum is all that shows one.
        sums = {key: RunningSum(net, key in negative or (net or 0) < 0) for key, net in totals.items()}
        return Tally(dict(calls), dict(spent), sums)

    def charge(self, tool: str, call: FoldedCall, summed_arguments: Iterable[str] = ()) -> None:
        CALLS.record(self.calls, tool, call)
        SPENT.record(self.spent, tool, call)
        for argument in summed_arguments:
            TOTAL.record(self.totals, (tool, argument), call)

    def credit(self, prepaid: Amount) -> None:
        if prepaid:
            self.spent[PREPAID] = self.spent.get(PREPAID, 0) - prepaid

    def copy(self) -> "Tally":
        return Tally(dict(self.calls), dict(self.spent), dict(self.totals))
