"""Witnesses: concrete runs that show a difference between two sets of rules, and their text for users."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any, NamedTuple

from cc2.arith.resource import exact, inexact

from ..model import ROOT_SCOPE, Clause
from ..model import expressions as ex
from ..semantics import (
    Audience,
    CallLog,
    CallRecord,
    Frame,
    PastReader,
    Tally,
    Truth,
    WorkLimitExceeded,
    amount,
    condition,
    indexes_of,
    plain,
    reads_the_past,
    show_clause,
    show_concrete_call,
    show_value,
)

_MAX_LENGTH = 120
_MAX_ITEMS = 12

# Where and when examples and tests begin, and who acts in an example about no agent in particular.
FIRST_THREAD = "main"
START = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
AN_AGENT = "an agent"

_AGENT_IN = "an agent in "
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))
_ENDINGS = {"running": "has not ended", "raised": "raised", "not_run": "turned out not to have run"}


def agent_in(scope: str) -> str:
    """A name for some agent that is, or once was, below a path."""
    return f"{_AGENT_IN}{scope.rstrip('/')}/"


class EarlierCall(NamedTuple):
    """A call that a selection may read, and how many times in a row it was made."""

    record: CallRecord
    repeats: int = 1

    def phrase(self, now: int | float, agent: str) -> str:
        call, ago = self.record, exact(now) - exact(self.record.at or 0)
        unit, size = next((each for each in _UNITS if ago % each[1] == 0), ("second", 1))
        words = [
            f"{self.repeats} calls of" if self.repeats > 1 else "a call of",
            show_concrete_call(call.tool, _abridged(call.args)),
        ]
        words += [f"{inexact(ago / size)} {unit}{'s' * (ago != size)} earlier"] if ago else ["just before"]
        words += [f"by {call.agent}"] if call.agent != agent else []
        words += ["on another thread"] if call.thread != FIRST_THREAD else []
        whose = {"user": call.user, "tenant": call.tenant}
        words += [f"for the {key} {show_value(value)}" for key, value in whose.items() if value is not None]
        if call.status != "returned":
            words.append(f"that {_ENDINGS[call.status]}")
        elif call.result is not None:
            words.append(f"that returned {show_value(_abridged(call.result))}")
        return " ".join(words)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallHistory:
    """The counts, totals and last calls of a thread before some step.

    `by_others` has the number and cost of the calls by a coalition's other members. `log` has the calls that
    selections read, on any thread, and `said` what the user wrote. `agent` is judged at the time `now`.
    """

    calls: Mapping[str, int] = field(default_factory=dict)
    spent: Mapping[str, Fraction] = field(default_factory=dict)
    totals: Mapping[tuple[str, str], Fraction | None] = field(default_factory=dict)
    # The totals that have had a negative term.
    negative: frozenset[tuple[str, str]] = frozenset()
    last: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    result: Any = None
    confidence: float = 1
    by_others: Mapping[str, tuple[int, Fraction]] = field(default_factory=dict)
    log: tuple[EarlierCall, ...] = ()
    said: tuple[Any, ...] = ()
    agent: str = AN_AGENT
    now: int | float = START
    shows_time: bool = False

    def call_log(self, conditions: Iterable[ex.Expression], path: str = ROOT_SCOPE) -> CallLog:
        """The calls and messages, from which these conditions are answered. `path` is the judged agent's."""
        names = {call.record.agent for call in self.log}
        paths = {name: name.removeprefix(_AGENT_IN) + "it" for name in names if name.startswith(_AGENT_IN)}
        paths[self.agent] = path
        log = CallLog(indexes_of(conditions), agents=paths)
        for number, record in enumerate(call.record for call in self.log for _ in range(call.repeats)):
            log.add(record._replace(id=f"earlier {number}"))
        for text in self.said:
            log.say(FIRST_THREAD, text)
        return log

    def tally(self) -> Tally:
        return Tally.of(calls=self.calls, spent=self.spent, totals=self.totals, negative=self.negative)

    def phrases(self) -> Iterator[str]:
        """The history in words, one phrase for each part."""
        if self.shows_time:
            yield f"the time {datetime.fromtimestamp(self.now, UTC).isoformat().replace('+00:00', 'Z')}"
        yield from (f"the user saying {show_value(_abridged(text))}" for text in self.said)
        yield from (call.phrase(self.now, self.agent) for call in self.log)
        logged = {call.record.tool for call in self.log}
        for tool, count in self.calls.items():
            if tool in logged and not self.spent.get(tool):
                continue
            sums = [f"costing {_amount(self.spent[tool])}"] if self.spent.get(tool) else []
            sums += [f"totalling {name} {_amount(total)}" for (of, name), total in self.totals.items() if of == tool]
            sums += [f"with a negative {name}" for of, name in sorted(self.negative) if of == tool]
            yield " ".join([f"{count} earlier {tool} call{'s' * (count != 1)}", *sums])
        for tool, (count, cost) in self.by_others.items():
            yield f"{count} {tool} call{'s' * (count != 1)} by other members costing {_amount(cost)}"
        for tool, parts in self.last.items():
            for part, value in parts.items() if tool not in logged else ():
                yield from _show_fields(f"last(:{tool}).{part}", value)
        yield from _show_fields("result", self.result)
        if self.confidence != 1:
            yield f"confidence {self.confidence:g} so far"


@dataclass(frozen=True, slots=True, kw_only=True)
class WitnessStep:
    """One step of a witness: a call or, with no `tool`, the start or another actor's move.

    `facts` are as the step leaves them, and a number is an unknown fact's belief. `returns` is the call's result.
    """

    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, bool | float | None] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    host: Mapping[str, Any] = field(default_factory=dict)
    earlier: CallHistory = field(default_factory=CallHistory)
    returns: Any = None
    by_other_agent: bool = False

    @property
    def call(self) -> str:
        return "" if self.tool is None else show_concrete_call(self.tool, _abridged(self.arguments))

    @property
    def details(self) -> list[str]:
        parts = [f"{name} {_truth(value)}" for name, value in self.facts.items()]
        parts += [f"{name} hidden from the agent" for name in self.hidden]
        parts += [phrase for root, value in self.host.items() for phrase in _show_fields(root, value)]
        return [*parts, *self.earlier.phrases(), *_show_fields("its result", self.returns)]


@dataclass(frozen=True, slots=True)
class Witness:
    """A run whose first step is the start. The difference is at its last step, or at the end of the run if `ends`.

    `provided` has the unchanged floors that the run does not pass, since no run could be built that does.
    """

    steps: tuple[WitnessStep, ...]
    ends: bool = False
    provided: tuple[Clause, ...] = ()

    @property
    def lines(self) -> list[str]:
        lines = []
        for index, step in enumerate(self.steps):
            parts = ", ".join(step.details)
            if step.tool is not None:
                call = f"{step.call} by another agent on the thread" if step.by_other_agent else step.call
                lines.append(f"{call} with {parts}" if parts else call)
            elif index:
                lines.append(f"another actor's move leaving {parts}" if parts else "another actor's move")
            elif parts:
                lines.append(f"a state with {parts}")
        return [*lines, "the end of the run"] if self.ends else lines or ["the start of any run"]

    def __str__(self) -> str:
        return "; then ".join(self.lines) + proviso(self.provided)


def proviso(unchanged: Iterable[Clause]) -> str:
    """The end of a sentence about an example that was found without these rules."""
    rules = " and ".join(f"`{show_clause(clause)}`" for clause in unchanged)
    return rules and f", if it also passes the unchanged {rules}"


def evaluate(node: ex.Expression, step: WitnessStep) -> Truth:
    """The condition's truth at a step, by the gate's own evaluator. No witness is shown on the solver's word alone."""
    earlier, tally = step.earlier, step.earlier.tally()
    frame = Frame(
        hidden=frozenset(step.hidden),
        tally=tally,
        shared=tally,
        last=earlier.last,
        result=earlier.result,
        confidence=earlier.confidence,
        tool=step.tool,
        args=plain(step.arguments),
        now=amount(earlier.now),
        past=PastReader(earlier.call_log([node]), FIRST_THREAD, earlier.agent) if reads_the_past(node) else None,
        audience=Audience((earlier.agent,)),
        **step.host,
    )
    with suppress(WorkLimitExceeded):
        return condition(node)(frame.after(step.facts))
    return None


def _abridged(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _abridged(item) for key, item in list(value.items())[:_MAX_LENGTH]}
    if isinstance(value, list):
        shown = [_abridged(item) for item in value[:_MAX_ITEMS]]
        return shown if len(value) <= _MAX_ITEMS else [*shown[:3], f"… {len(value)} items in all"]
    if isinstance(value, str) and len(value) > _MAX_LENGTH:
        return f"{value[:20]}… ({len(value)} characters)"
    return value


def _amount(number: Fraction | None) -> str:
    return "unknown" if number is None else str(inexact(number))


def _truth(value: bool | float | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unknown" if value is None else f"unknown (belief {value:g})"


def _show_fields(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _show_fields(f"{path}.{key}", item)
    elif value is not None:
        yield f"{path} = {show_value(_abridged(value))}"
