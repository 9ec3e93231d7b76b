"""Encodes the gate's dynamically typed values, and their comparisons, as z3 terms. It mirrors `semantics/values.py`.

A value from a run is a term of an uninterpreted sort, with functions for its kind, number, text, size and entries. The
items of such a list are folded as `folds.py` describes, so `all(xs, it > 0) and 0 in xs` is unsatisfiable.

Every assignment of real values satisfies these constraints, so "unsatisfiable" is a proof. The converse can fail for
lists and maps, which is why the evaluator confirms each solution. Under a `SizeBound` it is the other way round: only
small collections are admitted, solutions are nearly always real, and "unsatisfiable" proves nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import z3  # type: ignore[import-untyped]

from cc2.compiler.model import RELATIONS
from cc2.compiler.semantics import Amount, amount
from cc2.compiler.semantics import text as nfc_text

from ..bounds import SizeBound
from .folds import Folds, Items, Listed, Mapped, Member, TermKey, Unbounded
from .solver import (
    UNKNOWN,
    Kleene,
    Solver,
    Term,
    all_of,
    any_of,
    decided,
    equals,
    if_then_else,
    implies,
    kleene_and,
    not_,
)
from .strings import StringEncoder, nfc
from .symbolic import KINDS, READABLE, ROUND, SCALAR, SMALL, WELL_TYPED, SymbolicValue, boolean, number

_TERM_CLASSES = {z3.BoolSortRef: z3.BoolRef, z3.ArithSortRef: z3.ArithRef}


class ValueEncoder:
    """Creates symbolic values, takes them apart and compares them."""

    def __init__(self, solver: Solver, bound: SizeBound | None) -> None:
        self.solver, self._context, self.bound = solver, solver.context, bound
        self.sort = z3.DeclareSort("Value", self._context)
        self._kind, (*self._tags, _) = z3.EnumSort("Kind", [*KINDS, "withheld", "absent"], self._context)
        self.strings, self.folds = StringEncoder(solver), Folds(solver)
        # Each value that has a term, and each string and number that the rules have written.
        self.read: list[SymbolicValue] = []
        self.literals: dict[str, None] = {}
        self.numbers: dict[Amount, None] = {}
        self._functions: dict[str, Any] = {}
        self._opened: dict[SymbolicValue, SymbolicValue] = {}
        self._named: dict[Hashable, SymbolicValue] = {}

    def free(self) -> SymbolicValue:
        return self.of(self.solver.fresh(self.sort))

    def result(self, term: Term | None = None) -> SymbolicValue:
        """Any result of a tool."""
        value = self.free() if term is None else self.of(term)
        value.may_be_result = True
        return value

    def string(self, text: str) -> SymbolicValue:
        text = nfc(text)
        self.literals[text] = None
        return SymbolicValue({"string": True}, text=self.strings.literal(text), written=text)

    def constant(self, value: Any) -> SymbolicValue:
        """A plain value that the evaluator computed, in which None is absent."""
        if isinstance(value, bool):
            return boolean(decided(value))
        if isinstance(value, list):
            return SymbolicValue({"list": True}, size=len(value), items=list(map(self.constant, value)))
        if isinstance(value, dict):
            entries = {nfc(key): self.constant(item) for key, item in value.items()}
            return SymbolicValue({"map": True}, size=len(entries), entries=entries)
        if (figure := amount(value)) is not None:
            self.numbers[figure] = None
            return number(self.solver.real(figure))
        return SymbolicValue(absent=value is None) if nfc_text(value) is None else self.string(value)

    def choose(self, test: Term, then: SymbolicValue, otherwise: SymbolicValue) -> SymbolicValue:
        """The first value when the test holds, and the second when it does not."""
        if isinstance(test, bool) or then is otherwise:
            return otherwise if test is False else then

        def either(part: str) -> Term:
            one, other = getattr(then, part), getattr(otherwise, part)
            return other if one is None else one if other is None else if_then_else(test, one, other)

        kinds = {kind: if_then_else(test, then.is_(kind), otherwise.is_(kind)) for kind in KINDS}
        return SymbolicValue(
            {kind: term for kind, term in kinds.items() if term is not False},
            cases=(test, then, otherwise),
            **{part: either(part) for part in ("absent", "number", "text", "flag")},
        )

    def masked(self, arguments: SymbolicValue, secrets: frozenset[str]) -> SymbolicValue:
        """A call's arguments as conditions see them."""
        if not secrets:
            return arguments
        value = self.view(self.apply(f"without {sorted(secrets)!a}", self.sort, self.named(arguments).term))
        self.solver.require(value.is_("map"), value.size == arguments.size)
        return replace(value, masks=(arguments, secrets))

    def opened(self, value: SymbolicValue) -> SymbolicValue:
        """The value whose fields are taken. For a result it may be the JSON that its text spells."""
        if value not in self._opened:
            if value.cases:
                self._opened[value] = self._in_each_case(value, self.opened)
            elif value.may_be_result and not self.bound:
                inner = self._opened[value] = self.of(self.apply("opened", self.sort, value.term))
                inner.may_hold_results = value.may_hold_results
                same, textual = inner.term == value.term, any_of(value.is_("string"), value.is_("list"))
                spelled = any_of(inner.is_("map"), inner.is_("list"), not_(inner.readable))
                self.solver.require(any_of(same, all_of(textual, spelled)))
                self.solver.prefer(WELL_TYPED, same)
        return self._opened.get(value, value)

    def listed(self, value: SymbolicValue) -> SymbolicValue:
        """The value whose items are taken. A result's blocks are its items, unless their text is an array."""
        inner = self.opened(value)
        return self.choose(all_of(value.is_("list"), not_(inner.is_("list"))), value, inner)

    def entry(self, whole: SymbolicValue, key: str) -> SymbolicValue:
        key, whole = nfc(key), self.opened(whole)
        if key not in whole.entries:
            if whole.cases:
                whole.entries[key] = self._in_each_case(whole, lambda case: self.entry(case, key))
            elif whole.fields:
                whole.entries[key] = whole.fields(key)
            elif whole.masks:
                arguments, secrets = whole.masks
                given = self.entry(arguments, key)
                return SymbolicValue(absent=given.absent) if key in secrets else given
            elif whole.term is not None:
                whole.entries[key] = self._entry(whole, self.strings.literal(key))
        return whole.entries.get(key) or SymbolicValue(absent=whole.readable)

    def entry_under(self, whole: SymbolicValue, key: Term) -> SymbolicValue:
        """The entry under a key that is a term."""
        whole = self.opened(whole)
        if whole.cases:
            return self._in_each_case(whole, lambda case: self.entry_under(case, key))
        if whole.term is not None:
            whole.keyed.append((key, part := self._entry(whole, key)))
            return part
        found = SymbolicValue(absent=whole.readable)
        for name, part in whole.entries.items():
            found = self.choose(key == self.strings.literal(name), part, found)
        return found

    def has(self, whole: SymbolicValue, key: Term) -> Term:
        """Whether a map has the key."""
        if whole.cases:
            return if_then_else(whole.cases[0], *(self.has(case, key) for case in whole.cases[1:]))
        if whole.term is None:
            return self.strings.one_of(key, list(whole.entries))
        return self.apply("has", self._flags, whole.term, key)

    def has_entry(self, whole: SymbolicValue, key: SymbolicValue) -> Term:
        """Whether it is a map that has the string as a key."""
        if whole.cases:
            return if_then_else(whole.cases[0], *(self.has_entry(case, key) for case in whole.cases[1:]))
        there = all_of(whole.is_("map"), self.has(whole, key.text))
        part = self.entry_under(whole, key.text) if key.written is None else self.entry(whole, key.written)
        self.solver.prefer(WELL_TYPED, implies(there, not_(part.absent)))
        whole.asked.append((key.text, there))
        return there

    def members(self, whole: SymbolicValue) -> Items[SymbolicValue]:
        """The items of a value, for when it is a list."""
        if whole.members is None:
            if whole.cases:
                test, then, otherwise = whole.cases
                whole.members = Mapped(Listed([Member(test, then), Member(not_(test), otherwise)]), self.members)
            elif whole.term is None:
                whole.members = Listed([Member(True, item) for item in whole.items or ()])
            else:
                whole.members = self._bounded_items(whole, self.bound) if self.bound else self._any_items(whole)
        return whole.members

    def item(self, whole: SymbolicValue, position: Term) -> SymbolicValue:
        """The item at a position of a list that has a term."""
        members = self.members(whole)
        return members.name(position).item if isinstance(members, Unbounded) else self._item(whole, position)

    def size(self, whole: SymbolicValue) -> Term:
        """The number of items or keys, for when it is a list or a map."""
        whole.measured = True
        if whole.cases:
            return if_then_else(whole.cases[0], *map(self.size, whole.cases[1:]))
        return self.members(whole).count() if whole.size is None else whole.size

    def length(self, whole: SymbolicValue) -> SymbolicValue:
        sized, size = any_of(whole.is_("list"), whole.is_("map")), self.size(whole)
        if "string" not in whole.kinds:
            return SymbolicValue() if sized is False else number(size, when=sized)
        size = if_then_else(whole.is_("string"), self.strings.length(whole.text), size)
        return number(size, when=any_of(whole.is_("string"), sized))

    def compare(self, symbol: str, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        if symbol in ("==", "!="):
            return self.equal(left, right) if symbol == "==" else self.equal(left, right).negated()
        if symbol == "in":
            return _either([self._member(left, right), self._is_key(left, right)])
        if symbol in RELATIONS:
            return _both("number", left, right, lambda: RELATIONS[symbol](left.number, right.number))
        textual = _both("string", left, right, lambda: self.strings.holds(symbol, left.text, right.text, right.written))
        return _either([textual, self._member(right, left)]) if symbol == "contains" else textual

    def for_all(self, items: SymbolicValue, body: Callable[[SymbolicValue], Kleene]) -> Kleene:
        return when(items.is_("list"), self.members(items).all(body)) if "list" in items.kinds else UNKNOWN

    def equal(self, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        return _either(
            [
                _both("number", left, right, lambda: left.number == right.number),
                _both("string", left, right, lambda: left.text == right.text),
                _both("boolean", left, right, lambda: left.flag == right.flag),
                self._equal_wholes(left, right),
            ]
        )

    def is_same(self, value: SymbolicValue, other: SymbolicValue) -> Term:
        """Whether a value that has a term is the other one, which has a term or is unknown in each of its cases."""
        if other.cases:
            return if_then_else(other.cases[0], *(self.is_same(value, case) for case in other.cases[1:]))
        return not_(value.known) if other.term is None else value.term == other.term

    def named(self, value: SymbolicValue) -> SymbolicValue:
        """The same value with a term. Values that are made of the same terms get the same one."""
        if value.term is not None:
            return value
        if (key := self._fingerprint(value)) not in self._named:
            made = self._named[key] = self.free()
            made.may_be_result = made.may_hold_results = True
            self.solver.require(*(made.is_(kind) == value.is_(kind) for kind in KINDS))
            self.solver.require(implies(any_of(made.is_("list"), made.is_("map")), made.size == self.size(value)))
        return self._named[key]

    def apply(self, name: str, sort: Any, *arguments: Term) -> Term:
        """An uninterpreted function of terms."""
        if name not in self._functions:
            self._functions[name] = z3.Function(name, *(argument.sort() for argument in arguments), sort)
        # Calling the function spends most of its time coercing the arguments.
        function, given = self._functions[name], (z3.Ast * len(arguments))(*(each.as_ast() for each in arguments))
        applied = z3.Z3_mk_app(self._context.ref(), function.ast, len(arguments), given)
        return _TERM_CLASSES.get(type(sort), z3.ExprRef)(applied, self._context)

    def view(self, term: Term) -> SymbolicValue:
        """A term as a value, of which nothing is required or preferred."""
        context = self._context
        kind = self.apply("kind", self._kind, term)
        *kinds, withheld = (equals(kind, tag) for tag in self._tags)
        return SymbolicValue(
            dict(zip(KINDS, kinds, strict=True)),
            absent=not_(any_of(*kinds, withheld)),
            number=self.apply("number", z3.RealSort(context), term),
            text=self.apply("text", self.strings.sort, term),
            flag=self.apply("flag", self._flags, term),
            size=self.apply("size", z3.IntSort(context), term),
            term=term,
        )

    def of(self, term: Term) -> SymbolicValue:
        value = self.view(term)
        self.solver.require(value.size >= 0)
        self.solver.prefer_later(partial(self._prefer_simple, value))
        self.read.append(value)
        return value

    def _prefer_simple(self, value: SymbolicValue) -> None:
        solver, size, is_number = self.solver, value.size, value.is_("number")
        solver.prefer(READABLE, value.readable)
        solver.prefer(SCALAR, *(not_(value.is_(kind)) for kind in ("list", "map", "boolean")))
        if value.measured or value.members:
            solver.prefer(SMALL, size <= 1000, size <= 3, size >= 1, size <= 1)
        solver.prefer(SMALL, implies(is_number, value.number >= 1))
        solver.prefer_round(value.number, ROUND)

    @property
    def _flags(self) -> Any:
        return z3.BoolSort(self._context)

    def _in_each_case(self, value: SymbolicValue, change: Callable[[SymbolicValue], SymbolicValue]) -> SymbolicValue:
        assert value.cases
        test, then, otherwise = value.cases
        changed = change(then), change(otherwise)
        return value if changed == (then, otherwise) else self.choose(test, *changed)

    def _part(self, whole: SymbolicValue, term: Term) -> SymbolicValue:
        part = self.of(term)
        part.may_be_result = part.may_hold_results = whole.may_hold_results
        return part

    def _entry(self, whole: SymbolicValue, key: Term) -> SymbolicValue:
        part, there = self._part(whole, self.apply("entry", self.sort, whole.term, key)), self.has(whole, key)
        self.solver.require(
            any_of(part.absent, not_(whole.readable), all_of(whole.is_("map"), there)),
            any_of(whole.readable, not_(part.readable)),
        )
        return part

    def _item(self, whole: SymbolicValue, position: Term) -> SymbolicValue:
        position = self.solver.integer(position)
        whole.samples.append((position, item := self._part(whole, self.apply("item", self.sort, whole.term, position))))
        return item

    def _any_items(self, whole: SymbolicValue) -> Items[SymbolicValue]:
        items = Unbounded(self.folds, lambda at: self._item(whole, at), lambda at: at < whole.size, whole.size == 0)
        items.equate(whole.size, lambda _: 1, "count")
        return items

    def _bounded_items(self, whole: SymbolicValue, bound: SizeBound) -> Items[SymbolicValue]:
        """The first few items. Where the bound lets items repeat, the last of them fills the rest of the list."""
        members = [Member(whole.size > place, self._item(whole, place)) for place in range(bound.items)]
        self.solver.require(implies(whole.is_("list"), whole.size < bound.items + bound.repeats))
        if bound.repeats > 1:
            members[-1] = replace(members[-1], repeats=whole.size - (bound.items - 1))
        return Listed(members)

    def _fingerprint(self, value: SymbolicValue) -> Hashable:
        if value.term is not None:
            return TermKey(value.term)
        if value.cases:
            return TermKey(value.cases[0]), *map(self._fingerprint, value.cases[1:])
        terms = (*map(value.is_, KINDS), value.absent, value.number, value.text, value.flag)
        entries = frozenset((key, self._fingerprint(part)) for key, part in value.entries.items())
        return *map(TermKey, terms), entries, self.members(value).fingerprint(self._fingerprint)

    def _member(self, item: SymbolicValue, items: SymbolicValue) -> Kleene:
        return when(item.known, self.for_all(items, lambda other: self.equal(item, other).negated()).negated())

    def _is_key(self, key: SymbolicValue, whole: SymbolicValue) -> Kleene:
        if (typed := all_of(key.is_("string"), whole.is_("map"))) is False:
            return UNKNOWN
        return decided(self.has_entry(whole, key), when=typed)

    def _equal_wholes(self, left: SymbolicValue, right: SymbolicValue) -> Kleene:
        lists, maps = (all_of(left.is_(kind), right.is_(kind)) for kind in ("list", "map"))
        if any_of(lists, maps) is False:
            return UNKNOWN
        for one, other in ((left, right), (right, left)):
            if one.cases:
                test, then, otherwise = one.cases
                return _either(
                    [
                        when(test, self._equal_wholes(then, other)),
                        when(not_(test), self._equal_wholes(otherwise, other)),
                    ]
                )
        if left.term is None and right.term is not None:
            left, right = right, left
        if right.term is None and maps is not False:
            keys = (self.has(left, self.strings.literal(key)) for key in right.entries)
            parts = (self.equal(self.entry(left, key), item) for key, item in right.entries.items())
            return when(maps, kleene_and([decided(all_of(self.size(left) == right.size, *keys)), *parts]))
        if right.term is None and (truth := self._equal_in_order(left, right)):
            return when(lists, truth)
        one, other = self.named(left), self.named(right)
        same, clean = one.term == other.term, self.apply("clean", self._flags, one.term)
        apart = any_of(*(self.apply("apart", self._flags, a.term, b.term) for a, b in ((one, other), (other, one))))
        self.solver.prefer(WELL_TYPED, not_(lists), not_(maps))
        return when(any_of(lists, maps), Kleene(all_of(same, clean), all_of(not_(same), apart)))

    def _equal_in_order(self, left: SymbolicValue, right: SymbolicValue) -> Kleene | None:
        """Compares two lists item by item, or gives None if their items cannot be paired."""
        same_size = decided(self.size(left) == self.size(right))
        if right.items is not None and left.term is not None:
            mine = [self.item(left, place) for place in range(len(right.items))]
            return kleene_and([same_size, *map(self.equal, mine, right.items)])
        if [] in (left.items, right.items):
            return same_size
        ones, others = self.members(left).placed(), self.members(right).placed()
        if ones is None or others is None:
            return None
        pairs = (
            (all_of(one.present, other.present, here == there), one.item, other.item)
            for here, one in ones
            for there, other in others
        )
        unpaired = (
            _either([when(paired, self.equal(*items)), when(not_(paired), decided(True))])
            for paired, *items in pairs
            if paired is not False
        )
        return kleene_and([same_size, *unpaired])


def when(test: Term, truth: Kleene) -> Kleene:
    """The truth, which is unknown unless the test holds."""
    return Kleene(all_of(test, truth.true), all_of(test, truth.false))


def _both(kind: str, left: SymbolicValue, right: SymbolicValue, holds: Callable[[], Term]) -> Kleene:
    typed = all_of(left.is_(kind), right.is_(kind))
    return UNKNOWN if typed is False else decided(holds(), when=typed)


def _either(cases: Sequence[Kleene]) -> Kleene:
    """The truth of whichever case applies. At most one does."""
    return Kleene(any_of(*(case.true for case in cases)), any_of(*(case.false for case in cases)))
