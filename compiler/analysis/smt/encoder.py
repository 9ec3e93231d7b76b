"""Encodes a condition as z3 terms over a symbolic run state.

Input: an expression and a `StateEncoder`, whose facts, arguments and history are z3 terms. Output: a `Kleene` pair of
terms that say when the gate finds it true and when false; when neither holds, it is unknown. Every real state is a
solution that gives the gate's answer, so "unsatisfiable" is a proof. A solution need not be a real state, so callers
confirm each with the evaluator.

For `args.n <= 5`, with `v` for `args.n`:

    true    kind(v) == number and number(v) <= 5
    false   kind(v) == number and not number(v) <= 5
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, assert_never

from cc2.arith.resource import exact
from cc2.compiler.model import expressions as ex
from cc2.compiler.model import variables
from cc2.compiler.semantics import (
    Audience,
    Encoder,
    Frame,
    Parameter,
    Rule,
    WorkLimitExceeded,
    facts_in,
    is_closed,
    lookup,
    reads_other_threads,
    required_fields,
    unpack,
)

from ..limits import MAX_FACTS_TO_ENUMERATE, Undecided
from .calls import counted_by
from .operations import OperationEncoder
from .selections import lacks, mentions, selection
from .solver import Kleene, Term, all_of, any_of, decided, if_then_else, kleene_and, kleene_or, not_
from .state import SmtContext, SymbolicFact, SymbolicHistory
from .strings import nfc
from .symbolic import WELL_TYPED, SymbolicValue, boolean, number

# The values of the variables, innermost first.
_Bound: TypeAlias = tuple[SymbolicValue, ...]


@dataclass(eq=False)
class StateEncoder:
    """One symbolic run state, in which conditions are encoded.

    `roots` holds args, input, user and tenant. `audience` has the agents whose other threads a selection counts.
    """

    context: SmtContext
    facts: Mapping[str, SymbolicFact]
    hidden: Callable[[str], Term]
    calling: Callable[[str], Term]
    roots: Mapping[str, SymbolicValue]
    history: SymbolicHistory
    audience: Audience | None = None
    # Set in a possible world of `knows`. A nested `knows` is still judged in the actual state.
    actual: StateEncoder | None = None
    _made: dict[tuple[ex.Expression, _Bound], Kleene | SymbolicValue] = field(default_factory=dict, init=False)

    def truth(self, node: ex.Expression, bound: _Bound = ()) -> Kleene:
        encoded = self._encoded(node, bound)
        return encoded if isinstance(encoded, Kleene) else self._preferably_known(encoded.truth)

    def value(self, node: ex.Expression, bound: _Bound = ()) -> SymbolicValue:
        encoded = self._encoded(node, bound)
        return boolean(encoded) if isinstance(encoded, Kleene) else encoded

    def for_rule(self, rule: Rule) -> StateEncoder:
        """The same state, in which `across:` counts the agents that the rule binds."""
        return replace(self, audience=rule.audience) if reads_other_threads(rule.clause.condition) else self

    def _encoded(self, node: ex.Expression, bound: _Bound) -> Kleene | SymbolicValue:
        key = (node, bound if bound and variables.free_variables(node) else ())
        if key not in self._made:
            self._made[key] = self._encode(*key)
        return self._made[key]

    def _encode(self, node: ex.Expression, bound: _Bound) -> Kleene | SymbolicValue:
        if isinstance(node, ex.Application):
            return self._application(node, bound)
        match node:
            case ex.Selected():
                return self._selection(node, bound)
            case ex.Truth(constant):
                return decided(constant)
            case ex.Fact(name):
                return self.facts[name].truth
            case ex.Number(constant):
                return self.context.values.constant(exact(constant))
            case ex.Text(text):
                return self.context.values.string(text)
            case ex.Nil() | ex.Withheld() | ex.Prose():
                return SymbolicValue(absent=isinstance(node, ex.Nil))
            case ex.ListOf(items):
                return SymbolicValue({"list": True}, size=len(items), items=[self.value(item, bound) for item in items])
            case ex.MapOf(keys, items):
                entries = {nfc(key): self.value(item, bound) for key, item in zip(keys, items, strict=True)}
                if len(entries) < len(keys):
                    raise Undecided("a map has one key in two spellings")
                return SymbolicValue({"map": True}, size=len(entries), entries=entries)
            case ex.Field("it", keys, binder):
                return self._value_at(bound[binder] if binder < len(bound) else SymbolicValue(), keys)
            case ex.Field(root, keys):
                return self._value_at(self.history.result() if root == "result" else self.roots[root], keys)
            case _:
                assert_never(node)

    def _application(self, node: ex.Application, bound: _Bound) -> Kleene | SymbolicValue:
        """The built-in's own encoding, which calls back the methods of `Encoder` below."""
        builtin, arguments = unpack(node)
        if isinstance(node, ex.Apply | ex.Comprehension) and is_closed(node):
            with suppress(WorkLimitExceeded):
                return self.context.values.constant(lookup(node)(Frame()))
        if builtin.encode is None:
            return self.context.values.free() if builtin.evaluate or builtin.lookup else SymbolicValue()
        encoder: Encoder = self
        encoded: Kleene | SymbolicValue = builtin.encode(
            encoder, *(self._argument(parameter, argument, bound) for parameter, argument in builtin.bind(arguments))
        )
        return encoded

    def _argument(self, parameter: Parameter, argument: Any, bound: _Bound) -> Any:
        match parameter.role:
            case "value" | "nullable" | "list":
                return self.value(argument, bound)
            case "condition":
                return self.truth(argument, bound)
            case "body":
                return lambda item: self.truth(argument, (item, *bound))
            case "each":
                return lambda item: self.value(argument, (item, *bound))
        return argument

    def _selection(self, node: ex.Selected, bound: _Bound) -> SymbolicValue:
        values, log = self.context.values, self.history.log
        if node.keys:
            return self._value_at(self.value(replace(node, keys=()), bound), node.keys)
        required = [ex.children(each) for each in required_fields(node)]

        def where(call: SymbolicValue) -> Kleene:
            inner = (call, *bound)
            missing = (lacks(values, self.value(whole, inner), self.value(part, inner)) for whole, part in required)
            return kleene_and([decided(not_(any_of(*missing))), self.truth(node.where or ex.TRUE, inner)])

        window = self.value(node.within, bound) if node.within else None
        return selection(values, node, log, where, window, partial(counted_by, values, self.audience, log))

    def _preferably_known(self, truth: Kleene) -> Kleene:
        self.context.solver.prefer(WELL_TYPED, any_of(*truth))
        return truth

    # The methods of `Encoder`.

    def negation(self, truth: Kleene) -> Kleene:
        return truth.negated()

    def conjunction(self, truths: Iterable[Kleene]) -> Kleene:
        return kleene_and(truths)

    def disjunction(self, truths: Iterable[Kleene]) -> Kleene:
        return kleene_or(truths)

    def for_all(self, items: SymbolicValue, body: Callable[[SymbolicValue], Kleene]) -> Kleene:
        return self._preferably_known(self.context.values.for_all(self.context.values.listed(items), body))

    def compare(self, operator: ex.Operator, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        return self._preferably_known(self.context.values.compare(operator, left, right))

    def length(self, whole: SymbolicValue) -> SymbolicValue:
        return self.context.values.length(whole)

    def unknown(self) -> SymbolicValue:
        return SymbolicValue()

    def if_then_else(self, test: Term, then: Term, otherwise: Term) -> Term:
        return if_then_else(test, then, otherwise)

    @property
    def operations(self) -> OperationEncoder:
        return self.context.operations

    def mentions(self, source: SymbolicValue, value: SymbolicValue) -> Kleene:
        return self._preferably_known(mentions(self.context.values, source, value))

    def now(self) -> SymbolicValue:
        self.context.reads_clock = True
        return number(self.history.log.now)

    def said(self) -> SymbolicValue:
        return self.history.log.said[None]

    def knows(self, claim: ex.Expression) -> Kleene:
        return self.actual.truth(ex.Knows(claim)) if self.actual else self._knows(claim)

    def belief(self, fact: str) -> SymbolicValue:
        (truth, belief), real = self.facts[fact], self.context.solver.real
        return number(if_then_else(truth.true, real(1), if_then_else(truth.false, real(0), belief)))

    def is_calling(self, tool: str) -> Kleene:
        return decided(self.calling(tool))

    def calls(self, tool: str) -> SymbolicValue:
        return number(self.history.calls(tool))

    def total(self, tool: str, argument: str, signed: bool) -> SymbolicValue:
        return self.history.total(tool, argument, signed)

    def spent(self) -> SymbolicValue:
        return number(sum(map(self.history.spent, self.context.tools)))

    def last(self, tool: str, path: Sequence[str]) -> SymbolicValue:
        return self._value_at(self.history.last(tool, path[0]), path[1:])

    def confidence_below(self, threshold: float) -> Kleene:
        limit = self.context.solver.real(exact(threshold) - exact(ex.CONFIDENCE_TOLERANCE))
        return decided(self.history.confidence < limit)

    def _value_at(self, value: SymbolicValue, keys: Iterable[str]) -> SymbolicValue:
        for key in keys:
            value = self.context.values.entry(value, key)
        return value

    def _knows(self, claim: ex.Expression) -> Kleene:
        names = sorted(facts_in(claim))
        if len(names) > MAX_FACTS_TO_ENUMERATE:
            raise Undecided(f"knows() mentions more than {MAX_FACTS_TO_ENUMERATE} facts")
        certain, cases = {value: self.context.constant_fact(value) for value in (True, False)}, []
        for world in itertools.product((True, False), repeat=len(names)):
            chosen = dict(zip(names, world, strict=True))
            possible = replace(self, facts={name: certain[value] for name, value in chosen.items()}, actual=self)
            if (holds := possible.truth(claim).true) is not True:
                cases.append(any_of(holds, *(self._rules_out(name, value) for name, value in chosen.items())))
        return decided(all_of(*cases))

    def _rules_out(self, name: str, value: bool) -> Term:
        truth = self.facts[name].truth
        return all_of(not_(self.hidden(name)), truth.false if value else truth.true)
