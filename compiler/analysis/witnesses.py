"""Concrete states and calls that show a difference between two sets of rules."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

from cc2.arith.resource import inexact

from ..model import expressions as ex
from ..semantics.printing import show_concrete_call, show_value

_LONGEST = 120
_MOST_ITEMS = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class CallHistory:
    """What a thread's earlier calls add up to. `by_others` is the calls and cost of a coalition's other members."""

    calls: Mapping[str, int] = field(default_factory=dict)
    spent: Mapping[str, Fraction] = field(default_factory=dict)
    totals: Mapping[tuple[str, str], Fraction | None] = field(default_factory=dict)
    # The totals that have had a negative term.
    negative: frozenset[tuple[str, str]] = frozenset()
    last: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    result: Any = None
    confidence: float = 1
    by_others: Mapping[str, tuple[int, Fraction]] = field(default_factory=dict)

    def phrases(self) -> Iterator[str]:
        for tool, count in self.calls.items():
            sums = [f"costing {_figure(self.spent[tool])}"] if self.spent.get(tool) else []
            sums += [f"totalling {name} {_figure(total)}" for (of, name), total in self.totals.items() if of == tool]
            sums += [f"with a negative {name}" for of, name in sorted(self.negative) if of == tool]
            yield " ".join([f"{count} earlier {tool} call{'s' * (count != 1)}", *sums])
        for tool, (count, cost) in self.by_others.items():
            yield f"{count} {tool} call{'s' * (count != 1)} by other members costing {_figure(cost)}"
        for tool, parts in self.last.items():
            for part, value in parts.items():
                yield from _readings(f"last(:{tool}).{part}", value)
        yield from _readings("result", self.result)
        if self.confidence != 1:
            yield f"confidence {self.confidence:g} so far"


@dataclass(frozen=True, slots=True, kw_only=True)
class WitnessStep:
    """One step of a witness: a call, or with no `tool` the start or somebody else's move.

    `facts` are as the step leaves them; a number is an unknown fact's belief. `returns` is the call's result.
    """

    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, bool | float | None] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    host: Mapping[str, Any] = field(default_factory=dict)
    earlier: CallHistory = field(default_factory=CallHistory)
    returns: Any = None
    by_another: bool = False

    @property
    def call(self) -> str:
        return "" if self.tool is None else show_concrete_call(self.tool, _abridged(self.arguments))

    @property
    def circumstances(self) -> list[str]:
        told = [f"{name} {_truth(value)}" for name, value in self.facts.items()]
        told += [f"{name} hidden from the agent" for name in self.hidden]
        told += [phrase for root, value in self.host.items() for phrase in _readings(root, value)]
        return [*told, *self.earlier.phrases(), *_readings("its result", self.returns)]


@dataclass(frozen=True, slots=True)
class Witness:
    """The first moment is the start. The difference is at the last one, or at the end of the run when `ends`."""

    moments: tuple[WitnessStep, ...]
    ends: bool = False

    @property
    def lines(self) -> list[str]:
        lines = []
        for index, moment in enumerate(self.moments):
            told = ", ".join(moment.circumstances)
            if moment.tool is not None:
                call = f"{moment.call} by another agent on the thread" if moment.by_another else moment.call
                lines.append(f"{call} with {told}" if told else call)
            elif index:
                lines.append(f"another actor's move leaving {told}" if told else "another actor's move")
            elif told:
                lines.append(f"a state with {told}")
        return [*lines, "the end of the run"] if self.ends else lines or ["the start of any run"]

    def __str__(self) -> str:
        return "; then ".join(self.lines)


# How the gate itself reads a condition. No witness is shown on the solver's word alone.
Evaluate: TypeAlias = Callable[[ex.Expression, WitnessStep], bool | None]


def _abridged(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _abridged(item) for key, item in list(value.items())[:_LONGEST]}
    if isinstance(value, list):
        shown = [_abridged(item) for item in value[:_MOST_ITEMS]]
        return shown if len(value) <= _MOST_ITEMS else [*shown[:3], f"… {len(value)} items in all"]
    if isinstance(value, str) and len(value) > _LONGEST:
        return f"{value[:20]}… ({len(value)} characters)"
    return value


def _figure(number: Fraction | None) -> str:
    return "unknown" if number is None else str(inexact(number))


def _truth(value: bool | float | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unknown" if value is None else f"unknown (belief {value:g})"


def _readings(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _readings(f"{path}.{key}", item)
    elif value is not None:
        yield f"{path} = {show_value(_abridged(value))}"
