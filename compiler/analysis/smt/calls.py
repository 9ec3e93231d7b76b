"""The calls that a selection ranges over, as z3 terms: those of every thread, and what the user has said on one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import inexact
from cc2.compiler.model import lineage
from cc2.compiler.semantics import EXACT_FLOATS, Audience, CallRecord, CallStatus

from ..witnesses import AN_AGENT, FIRST_THREAD, START, EarlierCall, agent_in
from .concrete import ValueReader
from .folds import Items, Joined, Listed, Member, Unbounded
from .solver import Kleene, LazyDict, Solution, Term, all_of, any_of, decided, not_
from .symbolic import NO_HISTORY, ROUND, SMALL, WELL_TYPED, SymbolicValue, list_of, number, string
from .values import ValueEncoder

# A call whose outcome is unknown reads as one that is running.
STATUSES: tuple[CallStatus, ...] = ("returned", "running", "raised", "not_run")
RETURNED, RUNNING, RAISED, NOT_RUN = range(len(STATUSES))

_OTHER_THREAD = "other"
_OTHER_AGENT = "another_agent"


@dataclass(frozen=True, eq=False)
class SymbolicCall:
    """One charged call. `name` is the text of its `tool`, and `parts` gives its args, result, user and tenant."""

    values: ValueEncoder
    tool: str
    name: Term
    index: Term
    at: Term
    agent: Term
    thread: Term
    status: Term
    cost: Term
    parts: Mapping[str, SymbolicValue]

    @cached_property
    def value(self) -> SymbolicValue:
        """The call as conditions see it."""
        values = self.values
        term = values.apply(f"call {self.tool!a}", values.sort, *map(values.solver.integer, (self.index, self.status)))
        # Calls that are proposed share an index.
        whole = values.view(values.solver.fresh(values.sort) if self.is_proposed else term)
        return replace(whole, kinds={"map": True}, absent=False, fields=self.field, may_hold_results=True)

    @property
    def is_proposed(self) -> bool:
        return isinstance(self.index, int)

    def proposed(self) -> SymbolicCall:
        """The call as its own verdict sees it."""
        return replace(self, index=EXACT_FLOATS - 1, status=RUNNING)

    def field(self, key: str) -> SymbolicValue:
        match key:
            case "tool" | "agent" | "thread":
                return string(self.name if key == "tool" else getattr(self, key))
            case "at" | "index":
                return number(getattr(self, key))
            case "result":
                return self.values.choose(self.status == RETURNED, self.parts[key], SymbolicValue())
            case "args" | "user" | "tenant":
                return self.parts[key]
        return SymbolicValue(absent=True)


@dataclass(frozen=True, eq=False)
class SymbolicLog:
    """The calls as one verdict sees them, by tool: the `earlier` ones, and the `proposed` one.

    In a coalition's run, with `own_only`, counts and totals leave out the other members' calls.
    """

    tools: Sequence[str]
    earlier: Callable[[str], Items[SymbolicCall]]
    said: Mapping[None, SymbolicValue]
    now: Term
    thread: Term
    agent: Term
    proposed: Callable[[str], Iterable[Member[SymbolicCall]]] = lambda _: ()
    own_only: bool = False

    def calls(self, tools: Iterable[str] | None, *, with_proposed: bool = False) -> Items[SymbolicCall]:
        chosen = self.tools if tools is None else list(tools)
        proposed = [each for tool in chosen for each in self.proposed(tool)] if with_proposed else []
        return Joined([*map(self.earlier, chosen), Listed(proposed)])

    def followed_by(self, calls: Sequence[Member[SymbolicCall]]) -> SymbolicLog:
        """The log once these calls have been made."""

        def earlier(tool: str) -> Items[SymbolicCall]:
            return Joined([self.earlier(tool), Listed([each for each in calls if each.item.tool == tool])])

        return replace(self, earlier=earlier, proposed=lambda _: ())


@dataclass(eq=False)
class UnknownLog:
    """Any earlier calls on any threads, and anything that the user may have said.

    `tools` ends with the one that stands for all that no rule names. `name` is the judged agent's, if it is known.
    A call has one of the first few `statuses`, and is made by one of its tool's `callers`, if those are given.
    """

    values: ValueEncoder
    tools: Sequence[str]
    name: str | None = None
    statuses: int = len(STATUSES)
    callers: Mapping[str, Sequence[str]] | None = None
    _bounded: list[Member[SymbolicCall]] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        solver = self.solver = self.values.solver
        self.earlier: LazyDict[str, Items[SymbolicCall]] = LazyDict(self._calls_of)
        self.is_empty, self._next_index = solver.new_bool(), solver.new_count()
        self._end = self._next_index
        self.now, self._said = self.new_time(), self.new_said()
        solver.prefer(SMALL, self.now == START)
        self.agent = self.values.strings.literal(self.name) if self.name else self.values.strings.fresh()
        solver.prefer(WELL_TYPED, self.agent == self.values.strings.literal(self.name or AN_AGENT))
        self.thread = self.values.strings.literal(FIRST_THREAD) if self.values.bound else self.values.strings.fresh()

    def view(self, *, own_only: bool = False) -> SymbolicLog:
        earlier = self.earlier.__getitem__
        return SymbolicLog(self.tools, earlier, self._said, self.now, self.thread, self.agent, own_only=own_only)

    def new_time(self) -> Term:
        now = self.solver.new_real()
        if self.values.bound:
            self.solver.require(z3.IsInt(now * 1000), now >= 0, now <= 4 * START)
        self.solver.prefer(WELL_TYPED, z3.IsInt(now))
        return now

    def new_said(self) -> Mapping[None, SymbolicValue]:
        """Any messages of a user, which are made when they are first read."""
        return LazyDict(self._messages)

    def new_index(self) -> Term:
        """The index of a call that comes after all so far."""
        index = self.solver.new_count()
        self.solver.require(index >= self._next_index, index < EXACT_FLOATS - 1)
        self._next_index = index + 1
        return index

    def call(self, tool: str, index: Term, parts: Mapping[str, SymbolicValue]) -> SymbolicCall:
        """A call by the judged agent on its thread, which returns now."""
        name = self.name_of(tool, index)
        return SymbolicCall(self.values, tool, name, index, self.now, self.agent, self.thread, RETURNED, 0, parts)

    def name_of(self, tool: str, index: Term) -> Term:
        strings = self.values.strings
        if tool != self.tools[-1] or self.values.bound:
            return strings.literal(tool)
        name = self.values.apply("tool", strings.sort, index)
        self.solver.require(not_(strings.one_of(name, list(self.tools[:-1]))))
        return name

    def concrete_said(self, solution: Solution, read: ValueReader) -> tuple[Any, ...]:
        members = self.values.members(self._said[None]).listed() if self._said else None
        return tuple(read(each.item, withheld=True) for each in members or () if solution.holds(each.present))

    def concrete_calls(self, solution: Solution, read: ValueReader) -> Iterator[EarlierCall]:
        made = [each for each in self._bounded if solution.holds(each.present)]
        for member in sorted(made, key=lambda each: solution.number(each.item.index)):
            call = member.item
            parts = {key: read(part, withheld=True) for key, part in call.parts.items()}
            record = CallRecord(
                id="",
                tool=call.tool,
                index=0,
                status=STATUSES[int(solution.number(call.status))],
                at=inexact(solution.number(call.at)),
                agent=read.text(call.agent),
                thread=read.text(call.thread),
                **{"args": {}, **parts},
            )
            yield EarlierCall(record, int(solution.number(member.repeats)))

    def _messages(self, _: None) -> SymbolicValue:
        values, whole = self.values, self.values.free()
        self.solver.require(whole.is_("list"), not values.bound or whole.size <= values.bound.items)
        self.solver.prefer(NO_HISTORY, whole.size == 0, whole.size <= 1)
        members = values.members(whole)
        self.solver.require(members.all(lambda text: _is_text(text, bool(values.bound))).true)
        return list_of(members)

    def _calls_of(self, tool: str) -> Items[SymbolicCall]:
        solver, place = self.solver, self.tools.index(tool)
        if bound := self.values.bound:
            return Listed([self._example_call(tool, bound.repeats) for _ in range(bound.items)])

        def holds(index: Term) -> Term:
            of_tool = self.values.apply("tool number", index.sort(), index) == place
            agent = self.values.apply("call's agent", self.values.strings.sort, index)
            by_a_caller = self.callers is None or self.values.strings.one_of(agent, self.callers.get(tool, ()))
            return all_of(of_tool, by_a_caller, index < self._end, self._end < EXACT_FLOATS)

        empty = any_of(self.is_empty, solver.new_bool())
        return Unbounded(self.values.folds, lambda index: self._call(tool, index), holds, empty, reuse=True)

    def _call(self, tool: str, index: Term) -> SymbolicCall:
        values, context = self.values, self.solver.context

        def part(key: str) -> SymbolicValue:
            term = values.apply(f"call's {key}", values.sort, index)
            value = values.result(term) if key == "result" else values.of(term)
            if key == "args":
                self.solver.require(any_of(value.is_("map"), not values.bound and not_(value.readable)))
            return value

        at, cost = (values.apply(f"call's {key}", z3.RealSort(context), index) for key in ("at", "cost"))
        agent, thread = (values.apply(f"call's {key}", values.strings.sort, index) for key in ("agent", "thread"))
        status = values.apply("call's status", index.sort(), index)
        self.solver.require(status >= 0, status < self.statuses, cost >= 0)
        name, parts = self.name_of(tool, index), LazyDict(part)
        return SymbolicCall(values, tool, name, index, at, agent, thread, status, cost, parts)

    def _example_call(self, tool: str, most_repeats: int) -> Member[SymbolicCall]:
        solver, literal, now = self.solver, self.values.strings.literal, self.now
        call, present = self._call(tool, solver.new_count()), solver.new_bool()
        repeats = solver.new_count() if most_repeats > 1 else 1
        solver.require(call.index < self._end, call.at <= now, call.at >= 0, repeats >= 1, repeats <= most_repeats)
        solver.require(z3.IsInt(call.at * 1000))
        for other in (each.item for each in self._bounded):
            earlier, later = call.index < other.index, call.index > other.index
            solver.require(any_of(all_of(earlier, call.at <= other.at), all_of(later, call.at >= other.at)))
        here, own = call.thread == self.thread, call.agent == self.agent
        solver.prefer(WELL_TYPED, any_of(here, call.thread == literal(_OTHER_THREAD)), z3.IsInt(call.at))
        solver.prefer(NO_HISTORY, call.status == RETURNED, own, not_(present), here)
        solver.prefer(SMALL, any_of(own, call.agent == literal(_OTHER_AGENT)), call.at == now, repeats <= 100)
        solver.prefer(ROUND, *(z3.IsInt((now - call.at) / unit) for unit in (60, 3600)), repeats <= 10, repeats == 1)
        self._bounded.append(member := Member(present, call, repeats))
        return member


def counted_by(values: ValueEncoder, audience: Audience | None, log: SymbolicLog, agent: Term) -> Term:
    """Whether `across: :threads` counts the agent's calls. With no audience, it counts some set with the judged one."""
    flags = z3.BoolSort(values.solver.context)
    if audience is None:
        return any_of(agent == log.agent, not values.bound and values.apply("is bound", flags, agent))
    named = any_of(agent == log.agent, values.strings.one_of(agent, list(audience.agents)))
    if values.bound:
        return any_of(named, values.strings.one_of(agent, map(agent_in, audience.scopes)))
    # An agent that was ever under a scope was under those above it, so it takes all of them to count.
    scopes = ([values.apply(f"was under {path!a}", flags, agent) for path in lineage(each)] for each in audience.scopes)
    return any_of(named, *(all_of(*above) for above in scopes))


def _is_text(value: SymbolicValue, is_example: bool) -> Kleene:
    return decided(any_of(value.is_("string"), not is_example and not_(value.readable)))
