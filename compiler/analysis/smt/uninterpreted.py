"""Encodes the functions that z3 cannot express, such as `matches` and `time`.

The solver knows only that equal arguments give equal results, and the true results for some sample arguments. That is
enough to prove what does not depend on the function's meaning. The gate confirms a solution only if the solver's result
is the true one, so examples take their arguments from the samples.
"""

import itertools
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import inexact
from cc2.compiler.semantics import OpaqueFunction, TypedOperands, ValueType, amount, text

from ..limits import Undecided
from .folds import TermKey
from .solver import Term, all_of, any_of, implies, not_
from .strings import nfc
from .symbolic import WELL_TYPED, SymbolicValue
from .values import ValueEncoder

_MAX_VARIED = 8
_MAX_SAMPLES = 200


class _Application(NamedTuple):
    function: OpaqueFunction
    operands: TypedOperands
    value: SymbolicValue


class UninterpretedFunctions:
    """The uses of such functions in one query."""

    def __init__(self, values: ValueEncoder) -> None:
        self._values, self._solver = values, values.solver
        self._withheld = self._solver.fresh(values.sort)
        self._solver.require(not_(values.view(self._withheld).readable))
        self._uses: dict[TermKey, _Application] = {}
        self._sampled = 0
        # By the term of a function's text or number: what it gives for the samples.
        self._results: dict[TermKey, list[Any]] = {}
        self._told: set[tuple[object, ...]] = set()

    def call(self, function: OpaqueFunction, operands: TypedOperands) -> SymbolicValue:
        if (typed := well_typed(operands)) is False:
            return SymbolicValue()
        applied = self._applied(function, [self.term_as(*operand) for operand in operands])
        term = applied if typed is True else z3.If(typed, applied, self._withheld)
        if (key := TermKey(term)) not in self._uses:
            value = self._values.of(term)
            value.may_be_result = value.may_hold_results = any(kind in (None, "list", "map") for kind, _ in operands)
            self._uses[key] = _Application(function, operands, value)
            if function.result:
                self._solver.require(any_of(value.is_(function.result), not_(value.readable)))
            if span := function.within:
                inside = all_of(z3.IsInt(value.number), value.number >= span.start, value.number < span.stop)
                self._solver.require(implies(value.known, inside))
            if function.entails:
                for other in (use for use in self._uses.values() if use.function.name == function.name):
                    self._relate(self._uses[key], other)
                    self._relate(other, self._uses[key])
        return self._uses[key].value

    def _relate(self, one: _Application, other: _Application) -> None:
        """Requires what passing one test against a constant says of another test of the same value."""
        (mine, constant), (theirs, other_constant) = ([value for _, value in use.operands] for use in (one, other))
        if one.function.entails is None or constant.written is None or other_constant.written is None:
            return
        if (result := one.function.entails(constant.written, other_constant.written)) is not None:
            passes = all_of(one.value.is_("boolean"), one.value.flag, theirs.is_("string"), mine.text == theirs.text)
            self._solver.require(implies(passes, all_of(other.value.is_("boolean"), other.value.flag == result)))

    def term_as(self, kind: ValueType | None, value: SymbolicValue) -> Term:
        """The z3 term that stands for the value when it has that type."""
        if kind == "number":
            return self._solver.as_real(value.number)
        if kind == "string":
            return value.text
        if kind == "boolean":
            return z3.BoolVal(value.flag, self._solver.context) if isinstance(value.flag, bool) else value.flag
        return self._values.named(value).term

    def sample(self) -> None:
        """Tells the solver the true results for the samples. An inner function's results are the outer's samples."""
        uses = list(self._uses.values())
        pending, self._sampled = uses[self._sampled :], len(uses)
        words = self._words({use.function.name: use.function for use in uses}.values()) if pending else []
        for use in pending:
            if all(kind in ("string", "number") for kind, _ in use.operands):
                self._sample(use, words)

    def _words(self, functions: Collection[OpaqueFunction]) -> list[str]:
        """The strings that the rules have written, some like them, and those that the functions suggest."""
        written = list(self._values.literals)[:_MAX_SAMPLES]
        near = [word for part in written[:_MAX_VARIED] for word in (part, f"{part}a", f"a{part}")] + ["a", "b"]
        suggested = [nfc(other) for word in (*written, *near) for each in functions for other in each.try_also(word)]
        if any(each.result == "number" for each in functions):
            numbers = list(self._values.numbers)[:_MAX_VARIED]
            suggested += [str(inexact(number + step)) for number in numbers for step in (-1, 0, 1)]
        return list(dict.fromkeys([*written, *near, *suggested]))

    def _sample(self, use: _Application, words: list[str]) -> None:
        function, values = use.function, self._values
        pools = [self._pool(function, *operand, words) for operand in use.operands]
        if sum(len(pool) > 1 for pool in pools) > 1:
            pools = [[*pool[: _MAX_VARIED - 2], *pool[-_MAX_VARIED:]] for pool in pools]
        results = []
        for arguments in itertools.product(*pools):
            results.append(result := function.compute(*arguments))
            if (function.name, *arguments) not in self._told:
                self._told.add((function.name, *arguments))
                with suppress(Undecided):
                    self._tell(self._applied(function, list(map(self._literal, arguments))), result)
        for part, read in ((use.value.text, text), (use.value.number, amount)):
            self._results[TermKey(part)] = list({read(each): None for each in results if read(each) is not None})
        for (kind, operand), pool in zip(use.operands, pools, strict=True):
            term = self.term_as(kind, operand)
            among = implies(operand.is_(str(kind)), any_of(*(term == self._literal(each) for each in pool)))
            if values.bound and values.bound.sampled:
                self._solver.require(among)
            elif len(pool) > 1:
                self._solver.prefer(WELL_TYPED, among)

    def _pool(self, function: OpaqueFunction, kind: ValueType | None, value: SymbolicValue, words: list[str]) -> Any:
        term = self.term_as(kind, value)
        if value.written is not None:
            return [value.written]
        if kind == "number" and z3.is_rational_value(constant := z3.simplify(term)):
            return [constant.as_fraction()]
        return self._results.get(TermKey(term)) or (words if kind == "string" else list(function.try_numbers))

    def _applied(self, function: OpaqueFunction, terms: Sequence[Term]) -> Term:
        return self._values.apply(f"function {function.name}/{len(terms)}", self._values.sort, *terms)

    def _literal(self, value: Any) -> Term:
        return self._values.strings.sample(value) if isinstance(value, str) else self._solver.real(value)

    def _tell(self, term: Term, result: Any) -> None:
        """Requires the term to be this result. Of a list it tells the size and the first few items."""
        value = self._values.view(term)
        if isinstance(result, list):
            self._solver.require(value.is_("list"), value.size == len(result))
            for place, item in enumerate(result[:_MAX_VARIED]):
                self._tell(self._values.apply("item", self._values.sort, term, self._solver.integer(place)), item)
        elif result is None:
            self._solver.require(not_(value.readable))
        elif not isinstance(result, str):
            self._solver.require(self._values.equal(value, self._values.constant(result)).true)
        elif (string := text(result)) is not None:
            self._solver.require(value.is_("string"), value.text == self._literal(string))


def well_typed(operands: TypedOperands) -> Term:
    return all_of(*(operand.known if kind is None else operand.is_(kind) for kind, operand in operands))
