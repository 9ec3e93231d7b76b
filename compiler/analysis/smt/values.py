"""Encodes the gate's dynamically typed values, and their comparisons, as z3 terms. It mirrors `semantics/values.py`.

A value from a run is a term of an uninterpreted sort, with functions for its kind, number, text, size and entries.
`all` over such a list is the truth of one least true item, which is then constrained against every item that the query
names. So `all(xs, it > 0) and 0 in xs` is unsatisfiable with no z3 quantifier.

Every assignment of real values satisfies these constraints, so "unsatisfiable" is a proof. The converse can fail for
lists and maps, which is why the evaluator confirms each solution.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import inexact
from cc2.compiler.model import RELATIONS
from cc2.compiler.semantics import ValueType, amount
from cc2.compiler.semantics import text as nfc_text

from ..limits import MAX_LIST_INSTANCES, MAX_WITNESS_SIZE, Undecided
from .solver import (
    UNKNOWN,
    Kleene,
    Solution,
    Solver,
    Term,
    all_of,
    any_of,
    decided,
    if_then_else,
    implies,
    kleene_and,
    kleene_or,
    not_,
)
from .strings import StringEncoder, nfc

KINDS = ("number", "string", "boolean", "list", "map")

# Ranks of preferences, the most wanted first.
WELL_TYPED, NO_HISTORY, SCALAR, SMALL, ROUND = range(5)

_MAX_INSTANCE_DEPTH = 2
_MAX_SEARCHED_FOR = 8
_MAX_SAMPLES = 200


@dataclass(eq=False)
class SymbolicValue:
    """A value of any kind. `kinds` says when it is of each; it is unknown when of none.

    Only a value that is read from a run has a `term`.
    """

    kinds: Mapping[str, Term] = field(default_factory=dict)
    number: Term = None
    text: Term = None
    flag: Term = None
    size: Term = None
    term: Term = None
    items: Sequence["SymbolicValue"] | None = None
    entries: dict[str, "SymbolicValue"] = field(default_factory=dict)
    # For a list read from a run: the items that have been named, each with its position and depth.
    samples: list[tuple[Term, "SymbolicValue", int]] = field(default_factory=list)
    measured: bool = False
    written: str | None = None
    # The literal strings that it was searched for, from which a readable example can be made.
    searched_for: list[str] = field(default_factory=list)

    def is_(self, kind: str) -> Term:
        return self.kinds.get(kind, False)

    @property
    def known(self) -> Term:
        return any_of(*self.kinds.values())

    @property
    def truth(self) -> Kleene:
        return decided(self.flag, when=self.is_("boolean")) if "boolean" in self.kinds else UNKNOWN


def number(term: Term, *, when: Term = True) -> SymbolicValue:
    return SymbolicValue({"number": when}, number=term)


def boolean(truth: Kleene) -> SymbolicValue:
    return SymbolicValue({"boolean": any_of(*truth)}, flag=truth.true)


@dataclass(eq=False)
class _Universal:
    """An `all` over a list, whose truth is that of its `least` true item.

    `done` counts the samples constrained so far.
    """

    items: SymbolicValue
    body: Callable[[SymbolicValue], Kleene]
    least: Kleene
    done: int = 0


# Each operand of a function, with the one type that it must have, if there is one.
TypedOperands: TypeAlias = Sequence[tuple[ValueType | None, SymbolicValue]]


class UninterpretedCall(NamedTuple):
    """A use of a function that has no exact encoding. See `Encoder.uninterpreted`."""

    name: str
    result: ValueType | None
    operands: TypedOperands
    compute: Callable[..., Any]
    try_also: Callable[[str], Iterable[str]]


class ValueEncoder:
    """Creates symbolic values, encodes operations on them, and reads concrete values back from a solution."""

    def __init__(self, solver: Solver) -> None:
        self._solver, self._context = solver, solver.context
        self._sort = z3.DeclareSort("Value", self._context)
        self._functions: dict[str, Any] = {}
        self._read: list[SymbolicValue] = []
        self._universals: list[_Universal] = []
        self._literals: dict[str, None] = {}
        self._unsampled: list[UninterpretedCall] = []
        self._depth = self._instances = 0
        self._strings = StringEncoder(solver)

    def free(self) -> SymbolicValue:
        return self._of(self._solver.fresh(self._sort))

    def string(self, text: str) -> SymbolicValue:
        text = nfc(text)
        self._literals[text] = None
        return SymbolicValue({"string": True}, text=self._strings.literal(text), written=text)

    def constant(self, value: Any) -> SymbolicValue:
        """A plain value that the evaluator computed."""
        if isinstance(value, bool):
            return boolean(decided(value))
        if isinstance(value, list):
            return SymbolicValue({"list": True}, size=len(value), items=list(map(self.constant, value)))
        if isinstance(value, dict):
            entries = {nfc(key): self.constant(item) for key, item in value.items()}
            return SymbolicValue({"map": True}, size=len(entries), entries=entries)
        if (figure := amount(value)) is not None:
            return number(self._solver.real(figure))
        return SymbolicValue() if nfc_text(value) is None else self.string(value)

    def exact(self, result: ValueType | None, operands: TypedOperands, make: Callable[..., Term]) -> SymbolicValue:
        if (typed := _well_typed(operands)) is False:
            return SymbolicValue()
        term = make(*(self._term_as(kind, operand) for kind, operand in operands))
        return SymbolicValue({str(result): typed}, number=term, text=term, flag=term)

    def uninterpreted(self, call: UninterpretedCall) -> SymbolicValue:
        """Equal arguments give equal results, which may be unknown. `_sample` adds what is known of some arguments."""
        if (typed := _well_typed(call.operands)) is False:
            return SymbolicValue()
        terms = [self._term_as(kind, operand) for kind, operand in call.operands]
        value = self.free()
        self._solver.require(
            implies(typed, value.term == self._apply(f"function {call.name}", self._sort, *terms)),
            implies(value.known, all_of(typed, call.result is None or value.is_(call.result))),
        )
        self._unsampled.append(call)
        return value

    def entry(self, whole: SymbolicValue, key: str) -> SymbolicValue:
        key = nfc(key)
        if key not in whole.entries and whole.term is not None:
            part = whole.entries[key] = self._of(self._apply(f"entry {key!a}", self._sort, whole.term))
            self._solver.require(implies(part.known, all_of(whole.is_("map"), self._has(whole, key))))
        return whole.entries.get(key) or SymbolicValue()

    def length(self, whole: SymbolicValue) -> SymbolicValue:
        whole.measured = True
        sized = any_of(whole.is_("list"), whole.is_("map"))
        if "string" not in whole.kinds:
            return SymbolicValue() if sized is False else number(whole.size, when=sized)
        size = if_then_else(whole.is_("string"), self._strings.length(whole.text), whole.size)
        return number(size, when=any_of(whole.is_("string"), sized))

    def compare(self, symbol: str, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        if symbol in ("==", "!="):
            return self._equal(left, right) if symbol == "==" else self._equal(left, right).negated()
        if symbol == "in":
            return self._member(left, right)
        if symbol in RELATIONS:
            return _both("number", left, right, lambda: RELATIONS[symbol](left.number, right.number))
        left.searched_for += [right.written] if right.written else []
        textual = _both(
            "string", left, right, lambda: self._strings.holds(symbol, left.text, right.text, right.written)
        )
        return _either([textual, self._member(right, left)]) if symbol == "contains" else textual

    def for_all(self, items: SymbolicValue, body: Callable[[SymbolicValue], Kleene]) -> Kleene:
        if items.items is not None:
            return kleene_and(map(body, items.items))
        if items.term is None:
            return UNKNOWN
        position = self._solver.new_count()
        self._solver.require(any_of(position < items.size, position == 0))
        least = body(self._item(items, position))
        self._universals.append(_Universal(items, body, least))
        return _when(items.is_("list"), kleene_or([decided(items.size == 0), least]))

    def instantiate_quantifiers(self) -> None:
        """Constrains each quantifier by every item that has been named in its list. Call it before solving."""
        while pending := [each for each in self._universals if each.done < len(each.items.samples)]:
            for universal in pending:
                position, item, depth = universal.items.samples[universal.done]
                universal.done += 1
                if depth > _MAX_INSTANCE_DEPTH or self._instances >= MAX_LIST_INSTANCES:
                    continue
                self._instances, self._depth = self._instances + 1, depth + 1
                truth, least = universal.body(item), universal.least
                ordered = all_of(implies(least.true, truth.true), implies(truth.false, least.false))
                self._solver.require(implies(position < universal.items.size, ordered))
        self._depth = 0
        while self._unsampled:
            self._sample(self._unsampled.pop())
        for value in self._read:
            near = [word for part in value.searched_for[:_MAX_SEARCHED_FOR] for word in (part, f"{part}a", f"a{part}")]
            self._solver.prefer(SMALL, self._strings.one_of(value.text, [*near, "a", "b", "c"]))

    def concrete(self, solution: Solution) -> Callable[[SymbolicValue], Any]:
        """Reads values out of a solution. Terms that it takes for one value are read together."""
        alike: dict[str, list[SymbolicValue]] = {}
        for value in self._read:
            alike.setdefault(solution.term(value.term).sexpr(), []).append(value)

        def read(value: SymbolicValue, within: tuple[str, ...] = ()) -> Any:
            kind = next((kind for kind, test in value.kinds.items() if solution.holds(test)), None)
            if kind == "string":
                return self._strings.concrete(solution, value.text, measured=value.measured)
            if kind not in ("list", "map"):
                return _scalar(solution, kind, value)
            if (name := solution.term(value.term).sexpr()) in within:
                return None
            build = _list if kind == "list" else _map
            return build(solution, alike[name], lambda part: read(part, (*within, name)))

        return read

    def _term_as(self, kind: ValueType | None, value: SymbolicValue) -> Term:
        """The z3 term that stands for the value when it has that type."""
        if kind == "number":
            return self._solver.real(0) + value.number
        if kind == "string":
            return value.text
        if kind == "boolean":
            return z3.BoolVal(value.flag, self._context) if isinstance(value.flag, bool) else value.flag
        return self._solver.fresh(self._sort) if value.term is None else value.term

    def _sample(self, call: UninterpretedCall) -> None:
        """Tells the solver the true results of a function of strings for some arguments, and prefers those.

        The gate confirms a solution only if the solver's result is the true one, so this is what yields examples.
        """
        variable = [operand for _, operand in call.operands if operand.written is None]
        if any(kind != "string" for kind, _ in call.operands) or len(variable) > 1:
            return
        written = list(self._literals)[:_MAX_SAMPLES]
        near = [word for part in written[:_MAX_SEARCHED_FOR] for word in (part, f"{part}a", f"a{part}")] + ["a", "b"]
        suggested = [nfc(other) for word in near for other in (word, *call.try_also(word))]
        samples = list(dict.fromkeys(written + suggested)) if variable else [""]
        for sample in samples:
            arguments = [sample if operand.written is None else operand.written for _, operand in call.operands]
            term = self._apply(f"function {call.name}", self._sort, *map(self._strings.literal, arguments))
            self._require_scalar(term, call.compute(*arguments))
        for operand in variable:
            self._solver.prefer(WELL_TYPED, self._strings.one_of(operand.text, samples))

    def _require_scalar(self, term: Term, value: Any) -> None:
        """Requires the term to be this number, string or boolean. Nothing is required for any other value."""
        if isinstance(value, bool):
            kind, part, constant = "boolean", "flag", z3.BoolVal(value, self._context)
        elif (figure := amount(value)) is not None:
            kind, part, constant = "number", "number", self._solver.real(figure)
        elif (string := nfc_text(value)) is not None:
            kind, part, constant = "string", "text", self._strings.literal(string)
        else:
            return
        self._solver.require(
            self._apply("kind", z3.IntSort(self._context), term) == KINDS.index(kind) + 1,
            self._apply(part, constant.sort(), term) == constant,
        )

    def _apply(self, name: str, sort: Any, *arguments: Term) -> Term:
        if name not in self._functions:
            self._functions[name] = z3.Function(name, *(argument.sort() for argument in arguments), sort)
        return self._functions[name](*arguments)

    def _has(self, whole: SymbolicValue, key: str) -> Term:
        return self._apply(f"has {key!a}", z3.BoolSort(self._context), whole.term)

    def _of(self, term: Term) -> SymbolicValue:
        context, solver = self._context, self._solver
        kind = self._apply("kind", z3.IntSort(context), term)
        value = SymbolicValue(
            {name: kind == index for index, name in enumerate(KINDS, start=1)},
            number=self._apply("number", z3.RealSort(context), term),
            text=self._apply("text", z3.StringSort(context), term),
            flag=self._apply("flag", z3.BoolSort(context), term),
            size=self._apply("size", z3.IntSort(context), term),
            term=term,
        )
        solver.require(value.size >= 0)
        solver.prefer(SCALAR, not_(value.is_("list")), not_(value.is_("map")), not_(value.is_("boolean")))
        solver.prefer(SMALL, value.size <= 1000, value.size <= 3, value.size >= 1, value.size <= 1, value.number >= 1)
        solver.prefer_round(value.number, ROUND)
        self._read.append(value)
        return value

    def _item(self, items: SymbolicValue, position: Term) -> SymbolicValue:
        item = self._of(self._apply("item", self._sort, items.term, position))
        items.samples.append((position, item, self._depth))
        return item

    def _member(self, item: SymbolicValue, items: SymbolicValue) -> Kleene:
        return _when(item.known, self.for_all(items, lambda other: self._equal(item, other).negated()).negated())

    def _equal(self, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        if left.term is None and right.term is not None:
            left, right = right, left
        return _either(
            [
                _both("number", left, right, lambda: left.number == right.number),
                _both("string", left, right, lambda: left.text == right.text),
                _both("boolean", left, right, lambda: left.flag == right.flag),
                self._equal_wholes(left, right),
            ]
        )

    def _equal_wholes(self, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        lists, maps = (all_of(left.is_(kind), right.is_(kind)) for kind in ("list", "map"))
        if right.term is not None:
            flags = z3.BoolSort(self._context)
            same, clean = left.term == right.term, self._apply("clean", flags, left.term)
            apart = any_of(*(self._apply("apart", flags, a.term, b.term) for a, b in ((left, right), (right, left))))
            self._solver.prefer(WELL_TYPED, not_(lists), not_(maps))
            return _when(any_of(lists, maps), Kleene(all_of(same, clean), all_of(not_(same), apart)))
        if right.items is not None and lists is not False:
            places = (z3.IntVal(index, self._context) for index in range(len(right.items)))
            mine = [self._item(left, place) for place in places] if left.items is None else left.items
            return _when(lists, kleene_and([decided(left.size == right.size), *map(self._equal, mine, right.items)]))
        if maps is False:
            return UNKNOWN
        left.measured = True
        keys = (key in left.entries if left.term is None else self._has(left, key) for key in right.entries)
        parts = (self._equal(self.entry(left, key), item) for key, item in right.entries.items())
        return _when(maps, kleene_and([decided(all_of(left.size == right.size, *keys)), *parts]))


def _well_typed(operands: TypedOperands) -> Term:
    return all_of(*(operand.known if kind is None else operand.is_(kind) for kind, operand in operands))


def _when(test: Term, truth: Kleene) -> Kleene:
    return Kleene(all_of(test, truth.true), all_of(test, truth.false))


def _both(kind: str, left: SymbolicValue, right: SymbolicValue, holds: Callable[[], Term]) -> Kleene:
    typed = all_of(left.is_(kind), right.is_(kind))
    return UNKNOWN if typed is False else decided(holds(), when=typed)


def _either(cases: Sequence[Kleene]) -> Kleene:
    """The truth of whichever case applies. At most one does."""
    return Kleene(any_of(*(case.true for case in cases)), any_of(*(case.false for case in cases)))


def _scalar(solution: Solution, kind: str | None, value: SymbolicValue) -> Any:
    if kind == "number":
        return inexact(solution.number(value.number))
    return solution.holds(value.flag) if kind == "boolean" else None


def _size(solution: Solution, value: SymbolicValue) -> int:
    if (size := int(solution.number(value.size))) > MAX_WITNESS_SIZE:
        raise Undecided(f"an example would need a list of more than {MAX_WITNESS_SIZE} items")
    return size


def _list(solution: Solution, alike: Sequence[SymbolicValue], read: Callable[[SymbolicValue], Any]) -> list[Any]:
    size = _size(solution, alike[0])
    places = {int(solution.number(position)): item for value in alike for position, item, _ in value.samples}
    named = {place: read(item) for place, item in places.items() if place < size}
    filler = next(iter(named.values()), 1)
    return [named.get(place, filler) for place in range(size)]


def _map(solution: Solution, alike: Sequence[SymbolicValue], read: Callable[[SymbolicValue], Any]) -> dict[str, Any]:
    parts = {key: read(part) for value in alike for key, part in value.entries.items()}
    found = {key: part for key, part in parts.items() if part is not None}
    if any(value.measured for value in alike):
        found |= {f"key{index}": 1 for index in range(len(found), _size(solution, alike[0]))}
    return found
