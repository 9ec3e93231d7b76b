"""The parts of a symbolic run state: its facts and its history of calls, as z3 unknowns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from cc2.arith.resource import inexact
from cc2.compiler.model import EMIT_EVENT

from ..bounds import SizeBound
from ..conjuncts import other_tool
from ..witnesses import CallHistory
from .calls import RETURNED, SymbolicCall, SymbolicLog, UnknownLog
from .concrete import ValueReader
from .folds import Items
from .operations import OperationEncoder
from .selections import best_of, total
from .solver import (
    UNKNOWN,
    Kleene,
    LazyDict,
    Solution,
    Solver,
    Term,
    all_of,
    any_of,
    decided,
    if_then_else,
    implies,
    not_,
)
from .symbolic import NO_HISTORY, ROUND, SMALL, WELL_TYPED, SymbolicValue, number
from .values import ValueEncoder


class SymbolicFact(NamedTuple):
    """A fact's three-valued truth, and the `belief` that applies while it is unknown."""

    truth: Kleene
    belief: Term


class SmtContext:
    """A solver, its value encoder, and the tools that a query names. One extra tool stands for all the others."""

    def __init__(self, tools: Iterable[str], bound: SizeBound | None = None) -> None:
        self.solver = Solver()
        self.values = ValueEncoder(self.solver, bound)
        self.operations = OperationEncoder(self.values)
        self.reads_clock = False
        self.before_solving: list[Callable[[], None]] = []
        named = set(tools)
        self.tools = [*sorted(named), other_tool(named)]

    def finish(self) -> None:
        """Adds the constraints that depend on all that has been encoded so far. Call it before solving."""
        for step in self.before_solving:
            step()
        self.values.folds.instantiate()
        self.operations.functions.sample()
        self.values.strings.finish()

    def constant_fact(self, value: bool | None) -> SymbolicFact:
        return SymbolicFact(UNKNOWN if value is None else decided(value), self.solver.real(Fraction(1, 2)))

    def free_fact(self, *, maybe_unknown: bool) -> SymbolicFact:
        solver = self.solver
        if not maybe_unknown:
            return self.constant_fact(None)._replace(truth=decided(solver.new_bool()))
        known, belief = solver.new_bool(), solver.new_real(least=0, most=1)
        solver.prefer(WELL_TYPED, known)
        solver.prefer(ROUND, belief * 2 == 1)
        solver.prefer_round(belief * 100, ROUND - 1)
        return SymbolicFact(decided(solver.new_bool(), when=known), belief)

    def arguments(self) -> SymbolicValue:
        value = self.values.free()
        self.solver.require(value.is_("map"))
        return value


def either_fact(test: Term, then: SymbolicFact, otherwise: SymbolicFact) -> SymbolicFact:
    truth = (if_then_else(test, *pair) for pair in zip(then.truth, otherwise.truth, strict=True))
    return SymbolicFact(Kleene(*truth), if_then_else(test, then.belief, otherwise.belief))


def concrete_fact(solution: Solution, fact: SymbolicFact) -> bool | float | None:
    if solution.holds(any_of(*fact.truth)):
        return solution.holds(fact.truth.true)
    return None if (belief := float(solution.number(fact.belief))) == 0.5 else belief


class UnknownHistory:
    """An arbitrary history of calls, as one unknown for each count, total and last call that a condition reads.

    Where a selection ranges over a tool's calls in the `log`, the unknowns for that tool are tied to those calls.
    `counted` says which of the thread's calls its counts and totals take in.
    """

    def __init__(
        self, context: SmtContext, log: UnknownLog, counted: Callable[[SymbolicCall], Term] = lambda _: True
    ) -> None:
        self._context, self._solver, self.log = context, context.solver, log
        self._itemized = SymbolicHistory.of_log(context, log.view(), counted)
        self._tied: set[object] = set()
        context.before_solving.append(self._tie_to_log)
        self.calls: LazyDict[str, Term] = LazyDict(self._count)
        self.spent: LazyDict[str, Term] = LazyDict(lambda tool: self._sum(self.calls[tool], least=0))
        self.totals: LazyDict[tuple[str, str], SymbolicValue] = LazyDict(self._total)
        self.negative: LazyDict[tuple[str, str], Term] = LazyDict(self._negative)
        self.last: LazyDict[tuple[str, str], SymbolicValue] = LazyDict(self._last)
        self.results: LazyDict[None, SymbolicValue] = LazyDict(lambda _: context.values.result())
        self.confidence = self._solver.new_real(least=0, most=1)
        self._solver.prefer(NO_HISTORY, self.confidence == 1)
        self._solver.prefer_round(self.confidence * 100, ROUND)

    def total(self, tool: str, argument: str, signed: bool) -> SymbolicValue:
        total = self.totals[tool, argument]
        return total if signed else number(total.number, when=all_of(total.known, not_(self.negative[tool, argument])))

    def concrete(self, solution: Solution, read: ValueReader) -> CallHistory:
        calls = {tool: count for tool, term in self.calls.items() if (count := int(solution.number(term)))}
        last: dict[str, dict[str, Any]] = {}
        for (tool, part), value in self.last.items():
            if (found := read(value)) is not None:
                last.setdefault(tool, {})[part] = found
        return CallHistory(
            calls=calls,
            spent={tool: solution.number(term) for tool, term in self.spent.items() if tool in calls},
            totals={
                key: solution.number(total.number) if solution.holds(total.known) else None
                for key, total in self.totals.items()
                if key[0] in calls
            },
            negative=frozenset(key for key, term in self.negative.items() if solution.holds(term)),
            last=last,
            result=read(self.results[None]) if self.results else None,
            confidence=inexact(solution.number(self.confidence)),
            log=tuple(self.log.concrete_calls(solution, read)),
            said=self.log.concrete_said(solution, read),
            now=inexact(solution.number(self.log.now)),
            shows_time=self._context.reads_clock,
            agent=read.text(self.log.agent),
        )

    def _tie_to_log(self) -> None:
        def untied(unknowns: Mapping[Any, Any], tool: Callable[[Any], str]) -> list[Any]:
            keys = [key for key in unknowns if tool(key) in self.log.earlier and (id(unknowns), key) not in self._tied]
            self._tied.update((id(unknowns), key) for key in keys)
            return keys

        values, require, itemized = self._context.values, self._solver.require, self._itemized
        for tool, argument in untied(self.totals, itemgetter(0)):
            for signed in (True, False):
                mine, summed = self.total(tool, argument, signed), itemized.total(tool, argument, signed)
                require(mine.known == summed.known, implies(mine.known, mine.number == summed.number))
        for key in untied(self.last, itemgetter(0)):
            require(values.is_same(self.last[key], itemized.last(*key)))
        for tool in untied(self.calls, str):
            require(self.calls[tool] == itemized.calls(tool))

    def _count(self, _: str) -> Term:
        count = self._solver.new_count()
        self._solver.prefer(NO_HISTORY, count == 0)
        self._solver.prefer(SMALL, count <= 1)
        return count

    def _sum(self, calls: Term, *, least: int | None) -> Term:
        total = self._solver.new_real(least=least)
        self._solver.require(implies(calls == 0, total == 0))
        self._solver.prefer(WELL_TYPED, total >= 0)
        self._solver.prefer_round(total, ROUND)
        return total

    def _total(self, key: tuple[str, str]) -> SymbolicValue:
        calls = self.calls[key[0]]
        return number(self._sum(calls, least=None), when=any_of(calls == 0, self._solver.new_bool()))

    def _last(self, key: tuple[str, str]) -> SymbolicValue:
        # Nothing ties this to `calls`: in a coalition's run the last call may be another member's.
        value = self._context.values.result() if key[1] == "result" else self._context.values.free()
        if key[1] == "args":
            self._solver.require(implies(value.known, value.is_("map")))
        return value

    def _negative(self, key: tuple[str, str]) -> Term:
        """Whether some term of the total was below zero."""
        negative = self._solver.new_bool()
        self._solver.require(implies(self.totals[key].number < 0, negative), implies(negative, self.calls[key[0]] > 0))
        self._solver.prefer(WELL_TYPED, not_(negative))
        return negative


@dataclass(frozen=True)
class SymbolicHistory:
    """The history as conditions read it, with the proposed call included."""

    calls: Callable[[str], Term]
    spent: Callable[[str], Term]
    total: Callable[[str, str, bool], SymbolicValue]
    last: Callable[[str, str], SymbolicValue]
    result: Callable[[], SymbolicValue]
    confidence: Term
    log: SymbolicLog

    @staticmethod
    def of(past: UnknownHistory, *, own_only: bool = False) -> SymbolicHistory:
        return SymbolicHistory(
            past.calls.__getitem__,
            past.spent.__getitem__,
            past.total,
            lambda tool, part: past.last[tool, part],
            lambda: past.results[None],
            past.confidence,
            past.log.view(own_only=own_only),
        )

    @staticmethod
    def of_log(
        context: SmtContext, log: SymbolicLog, counted: Callable[[SymbolicCall], Term] = lambda _: True
    ) -> SymbolicHistory:
        """The history of the log's thread, as folds over its calls. Confidence, which belongs to a run, is 1."""
        values, zero = context.values, context.solver.real(0)

        def is_in(call: SymbolicCall) -> Term:
            return call.is_proposed or all_of(call.thread == log.thread, counted(call))

        def charged(tool: str) -> Items[SymbolicCall]:
            return log.calls([tool], with_proposed=True)

        def latest(tools: Iterable[str], part: str) -> SymbolicValue:
            def has_returned(call: SymbolicCall) -> Term:
                return all_of(call.thread == log.thread, call.status == RETURNED)

            # Calls that overlap can return in another order than they began, so a proof takes any of them.
            return best_of(values, log.calls(tools), has_returned, 1, lambda call: call.parts[part], ordered=False)

        return SymbolicHistory(
            cache(lambda tool: charged(tool).count(is_in)),
            cache(
                lambda tool: zero + charged(tool).sum(lambda call: if_then_else(is_in(call), call.cost, zero), "cost")
            ),
            cache(
                lambda tool, name, signed: total(
                    values, charged(tool), lambda call: decided(is_in(call)), name, signed=signed
                )
            ),
            cache(lambda tool, part: latest([tool], part)),
            cache(lambda: latest([tool for tool in log.tools if tool != EMIT_EVENT], "result")),
            context.solver.real(1),
            log,
        )

    def with_call(
        self,
        context: SmtContext,
        calling: Callable[[str], Term],
        argument: Callable[[str], SymbolicValue],
        cost: Term = 0,
    ) -> SymbolicHistory:
        def total(tool: str, name: str, signed: bool) -> SymbolicValue:
            so_far, mine = self.total(tool, name, signed), calling(tool)
            if mine is False:
                return so_far
            more = argument(name)
            if "number" not in more.kinds:
                return number(so_far.number, when=all_of(so_far.known, not_(mine)))
            known = all_of(so_far.known, implies(mine, all_of(more.is_("number"), signed or more.number >= 0)))
            return number(so_far.number + if_then_else(mine, more.number, context.solver.real(0)), when=known)

        return replace(
            self,
            calls=lambda tool: self.calls(tool) + if_then_else(calling(tool), 1, 0),
            spent=lambda tool: self.spent(tool) + if_then_else(calling(tool), cost, 0),
            total=total,
        )
