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
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, assert_never

from cc2.arith.resource import exact
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Encoder, Parameter, ValueType, constant_value, facts_in, is_closed, unpack

from ..limits import MAX_FACTS_TO_ENUMERATE, Undecided
from .solver import Kleene, Term, all_of, any_of, decided, if_then_else, kleene_and, kleene_or, not_
from .state import SmtContext, SymbolicFact, SymbolicHistory
from .strings import nfc
from .values import WELL_TYPED, SymbolicValue, TypedOperands, UninterpretedCall, boolean, number

# The values of the variables, innermost first.
_Bound: TypeAlias = tuple[SymbolicValue, ...]


@dataclass(eq=False)
class StateEncoder:
    """One symbolic run state, in which conditions are encoded.

    `roots` holds args, input, user and tenant. Arguments named in `secrets` cannot be read.
    """

    context: SmtContext
    facts: Mapping[str, SymbolicFact]
    hidden: Callable[[str], Term]
    calling: Callable[[str], Term]
    roots: Mapping[str, SymbolicValue]
    history: SymbolicHistory
    secrets: frozenset[str] = frozenset()
    # Set in a possible world of `knows`. A nested `knows` is still judged in the actual state.
    actual: StateEncoder | None = None
    _truths: dict[tuple[ex.Expression, _Bound], Kleene] = field(default_factory=dict, init=False)

    def truth(self, node: ex.Expression, bound: _Bound = ()) -> Kleene:
        if (node, bound) not in self._truths:
            self._truths[node, bound] = self._truth(node, bound)
        return self._truths[node, bound]

    def _truth(self, node: ex.Expression, bound: _Bound) -> Kleene:
        encoded = self._encode(node, bound)
        return encoded if isinstance(encoded, Kleene) else self._preferably_known(encoded.truth)

    def _value(self, node: ex.Expression, bound: _Bound) -> SymbolicValue:
        is_condition = isinstance(node, ex.Application) and unpack(node)[0].result == "boolean"
        encoded = self.truth(node, bound) if is_condition else self._encode(node, bound)
        return boolean(encoded) if isinstance(encoded, Kleene) else encoded

    def _encode(self, node: ex.Expression, bound: _Bound) -> Kleene | SymbolicValue:
        if isinstance(node, ex.Application):
            return self._application(node, bound)
        match node:
            case ex.Truth(constant):
                return decided(constant)
            case ex.Fact(name):
                return self.facts[name].truth
            case ex.Number(constant):
                return number(self.context.solver.real(exact(constant)))
            case ex.Text(text):
                return self.context.values.string(text)
            case ex.Nil() | ex.Withheld() | ex.Prose():
                return SymbolicValue()
            case ex.ListOf(items):
                return SymbolicValue(
                    {"list": True}, size=len(items), items=[self._value(item, bound) for item in items]
                )
            case ex.MapOf(keys, items):
                entries = {nfc(key): self._value(item, bound) for key, item in zip(keys, items, strict=True)}
                if len(entries) < len(keys):
                    raise Undecided("a map has one key in two spellings")
                return SymbolicValue({"map": True}, size=len(entries), entries=entries)
            case ex.Field("args", keys) if self.secrets.intersection(keys[:1]):
                return SymbolicValue()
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
            return self.context.values.constant(constant_value(node))
        if builtin.encode is None:
            return self.context.values.free() if builtin.evaluate or builtin.lookup else SymbolicValue()
        encoder: Encoder = self
        encoded: Kleene | SymbolicValue = builtin.encode(
            encoder, *(self._argument(parameter, argument, bound) for parameter, argument in builtin.bind(arguments))
        )
        return encoded

    def _argument(self, parameter: Parameter, argument: Any, bound: _Bound) -> Any:
        if parameter.role in ("value", "list"):
            return self._value(argument, bound)
        if parameter.role == "condition":
            return self.truth(argument, bound)
        return (lambda item: self.truth(argument, (item, *bound))) if parameter.role == "body" else argument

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
        return self._preferably_known(self.context.values.for_all(items, body))

    def compare(self, operator: ex.Operator, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        return self._preferably_known(self.context.values.compare(operator, left, right))

    def length(self, whole: SymbolicValue) -> SymbolicValue:
        return self.context.values.length(whole)

    def unknown(self) -> SymbolicValue:
        return SymbolicValue()

    def if_then_else(self, test: Term, then: Term, otherwise: Term) -> Term:
        return if_then_else(test, then, otherwise)

    def exact(self, result: ValueType | None, operands: TypedOperands, term: Callable[..., Term]) -> SymbolicValue:
        return self.context.values.exact(result, operands, term)

    def uninterpreted(
        self,
        name: str,
        result: ValueType | None,
        operands: TypedOperands,
        compute: Callable[..., Any],
        try_also: Callable[[str], Iterable[str]],
    ) -> SymbolicValue:
        return self.context.values.uninterpreted(UninterpretedCall(name, result, operands, compute, try_also))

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
