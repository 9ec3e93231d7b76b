"""Encodes the built-in operations on values: arithmetic, optional values, and functions of lists and maps.

Each is exact where the solver can decide it, and otherwise an uninterpreted function of its operands.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

import z3  # type: ignore[import-untyped]

from cc2.compiler.semantics import OpaqueFunction, TypedOperands, ValueType

from .folds import Joined, Listed, Mapped, Member
from .solver import Kleene, Term, all_of, any_of, decided, if_then_else, implies, not_
from .symbolic import SMALL, SymbolicValue, list_of, number, string
from .uninterpreted import UninterpretedFunctions, well_typed
from .values import ValueEncoder

_MAX_PLACES = 30
_SMALL_FACTORS = range(11)


class OperationEncoder:
    """Implements `semantics.ValueOperations`."""

    def __init__(self, values: ValueEncoder) -> None:
        self._values, self._solver = values, values.solver
        self.functions = UninterpretedFunctions(values)

    def opened(self, value: SymbolicValue) -> SymbolicValue:
        return self._values.opened(value)

    def listed(self, value: SymbolicValue) -> SymbolicValue:
        return self._values.listed(value)

    def exact(self, result: ValueType | None, operands: TypedOperands, make: Callable[..., Term]) -> SymbolicValue:
        if (typed := well_typed(operands)) is False:
            return SymbolicValue()
        term = make(*(self.functions.term_as(*operand) for operand in operands))
        part = {"number": "number", "string": "text", "boolean": "flag"}[str(result)]
        return SymbolicValue({str(result): typed}, **{part: term})

    def uninterpreted(self, function: OpaqueFunction, operands: TypedOperands) -> SymbolicValue:
        return self.functions.call(function, operands)

    # Arithmetic.

    def product(self, left: SymbolicValue, right: SymbolicValue) -> SymbolicValue:
        return self.exact("number", [("number", left), ("number", right)], self._times)

    def quotient(self, left: SymbolicValue, right: SymbolicValue) -> SymbolicValue:
        if (typed := all_of(left.is_("number"), right.is_("number"))) is False:
            return SymbolicValue()
        top, bottom = map(self._solver.as_real, (left.number, right.number))
        if (divisor := _constant(bottom)) is not None:
            return number(top * self._solver.real(1 / divisor), when=typed) if divisor else SymbolicValue()
        value = self._values.apply("quotient", top.sort(), top, bottom)
        self._solver.require(implies(bottom != 0, self._times(value, bottom) == top))
        return number(value, when=all_of(typed, bottom != 0))

    def rounded(self, value: SymbolicValue, places: SymbolicValue | None = None) -> SymbolicValue | None:
        count = Fraction(0) if places is None else _constant(places.number) if places.is_("number") is True else None
        if count is None or count.denominator != 1 or abs(count) > _MAX_PLACES:
            return None
        scale, half = self._solver.real(Fraction(10) ** int(count)), self._solver.real(Fraction(1, 2))

        def away_from_zero(x: Term) -> Term:
            return z3.ToReal(if_then_else(x < 0, -z3.ToInt(half - x * scale), z3.ToInt(x * scale + half))) / scale

        return self.exact("number", [("number", value)], away_from_zero)

    def extreme(self, operands: Sequence[SymbolicValue], *, greatest: bool) -> SymbolicValue:
        whole = operands[0] if len(operands) == 1 else SymbolicValue({"list": True}, items=operands)
        items, sign = self._values.members(whole), 1 if greatest else -1
        if (members := items.listed()) is None:
            if whole.term is None:
                return self._of_a_list("greatest" if greatest else "least", "number", whole)
            members = items.best(lambda _: True, lambda item: sign * _number(item))
        found, best = False, self._solver.real(0)
        for member in members:
            better = all_of(member.present, any_of(not_(found), sign * _number(member.item) > sign * best))
            found, best = any_of(found, member.present), if_then_else(better, _number(member.item), best)
        return number(best, when=all_of(found, self._all_numbers(whole)))

    def sum(self, items: SymbolicValue) -> SymbolicValue:
        total = self._values.members(items).sum(lambda item: self._solver.as_real(_number(item)), "sum")
        return number(total, when=self._all_numbers(items))

    # Optional values.

    def if_(self, test: Kleene, then: SymbolicValue, otherwise: SymbolicValue) -> SymbolicValue:
        choose = self._values.choose
        return choose(test.true, then, choose(test.false, otherwise, SymbolicValue()))

    def present(self, value: SymbolicValue) -> Kleene:
        return Kleene(value.known, value.absent)

    def default(self, value: SymbolicValue, fallback: SymbolicValue) -> SymbolicValue:
        return self._values.choose(value.absent, fallback, value)

    def index(self, whole: SymbolicValue, position: SymbolicValue) -> SymbolicValue:
        values = self._values
        if position.written is not None:
            return values.entry(whole, position.written)
        found = SymbolicValue()
        if "number" in position.kinds:
            figure = self._solver.as_real(position.number)
            place = z3.simplify(z3.ToInt(figure))
            is_whole = all_of(position.is_("number"), z3.ToReal(place) == figure)
            found = values.choose(is_whole, self._at(values.listed(whole), place), found)
        if "string" in position.kinds:
            found = values.choose(position.is_("string"), values.entry_under(whole, position.text), found)
        return found

    # Lists and maps.

    def comprehension(
        self,
        items: SymbolicValue,
        keeps: Callable[[SymbolicValue], Kleene],
        body: Callable[[SymbolicValue], SymbolicValue],
        nested: bool,
    ) -> SymbolicValue:
        values = self._values
        items = values.listed(items)

        def is_usable(item: SymbolicValue) -> Kleene:
            kept = keeps(item)
            return decided(any_of(kept.false, all_of(kept.true, not nested or body(item).is_("list"))))

        made = Mapped(values.members(items), lambda item: Listed([Member(keeps(item).true, body(item))]))
        return list_of(Mapped(made, values.members) if nested else made, when=values.for_all(items, is_usable).true)

    def joined(self, first: SymbolicValue, second: SymbolicValue) -> SymbolicValue:
        both = Joined([self._values.members(first), self._values.members(second)])
        return list_of(both, when=all_of(first.is_("list"), second.is_("list")))

    def uniq(self, items: SymbolicValue) -> SymbolicValue:
        values = self._values
        if not values.bound or (members := values.members(items).listed()) is None:
            distinct = self._of_a_list("uniq", "list", items)
            self._solver.require(implies(distinct.known, values.size(distinct) <= values.size(items)))
            return distinct
        kept = []
        for place, member in enumerate(members):
            seen = (all_of(each.present, values.equal(each.item, member.item).true) for each in members[:place])
            kept.append(Member(all_of(member.present, not_(any_of(*seen))), member.item))
        return list_of(Listed(kept), when=values.for_all(items, lambda item: decided(item.known)).true)

    def zipped(self, first: SymbolicValue, second: SymbolicValue) -> SymbolicValue | None:
        values = self._values
        if not values.bound or (placed := values.members(first).placed()) is None:
            return None
        pairs = (
            replace(each, item=SymbolicValue({"list": True}, size=2, items=[each.item, self._at(second, place)]))
            for place, each in placed
        )
        alike = all_of(first.is_("list"), second.is_("list"), values.size(first) == values.size(second))
        return list_of(Listed(list(pairs)), when=alike)

    def entries(self, whole: SymbolicValue, *, keys: bool) -> SymbolicValue:
        """The keys or the values of a map."""
        values = self._values
        if not values.bound or whole.term is None:
            found = self._of_a_list("keys" if keys else "values", "list", whole, "map")
            self._solver.require(implies(found.known, values.size(found) == values.size(whole)))
            return found
        text, members = values.strings.sort, list[Member[SymbolicValue]]()
        names = [values.apply(f"key {place}", text, whole.term) for place in range(values.bound.items)]
        for place, name in enumerate(names):
            present, part = values.size(whole) > place, values.entry_under(whole, name)
            self._solver.require(implies(all_of(whole.is_("map"), present), part.known))
            self._solver.require(*(name != other for other in names[:place]))
            self._solver.prefer(SMALL, name == values.strings.literal(f"key{place}"), any_of(present, part.absent))
            members.append(Member(present, string(name) if keys else part))
        self._solver.require(implies(whole.is_("map"), whole.size <= len(names)))
        return list_of(Listed(members), when=whole.is_("map"))

    def _times(self, left: Term, right: Term) -> Term:
        """A product of two unknowns can keep the solver from any answer.

        So a proof leaves it uninterpreted, and an example first tries a small whole number for one factor.
        """
        bound = self._values.bound
        if _constant(left) is not None or _constant(right) is not None or (bound and not bound.sampled):
            return left * right
        value = self._values.apply("product", left.sort(), left, right)
        if bound:
            pairs = ((left, right), (right, left))
            self._solver.require(any_of(*(all_of(a == n, value == n * b) for a, b in pairs for n in _SMALL_FACTORS)))
            return value
        self._solver.require(
            value == self._values.apply("product", left.sort(), right, left),
            (value == 0) == any_of(left == 0, right == 0),
            (value > 0) == any_of(all_of(left > 0, right > 0), all_of(left < 0, right < 0)),
        )
        return value

    def _all_numbers(self, items: SymbolicValue) -> Term:
        return self._values.for_all(items, lambda item: decided(item.is_("number"))).true

    def _of_a_list(self, name: str, result: ValueType, whole: SymbolicValue, kind: ValueType = "list") -> SymbolicValue:
        return self.functions.call(OpaqueFunction(name, result, lambda _: None), [(kind, whole)])

    def _at(self, whole: SymbolicValue, place: Term) -> SymbolicValue:
        """The item at a whole number, which counts from the end if it is negative."""
        values = self._values
        if whole.cases:
            test, then, otherwise = whole.cases
            return values.choose(test, self._at(then, place), self._at(otherwise, place))
        missing = SymbolicValue(absent=all_of(whole.readable, not_(whole.is_("map"))))
        if "list" not in whole.kinds:
            return missing
        size = values.size(whole)
        place = z3.simplify(self._solver.integer(if_then_else(place < 0, place + size, place)))
        if whole.term is None and (placed := values.members(whole).placed()) is not None:
            cases = [(all_of(each.present, start <= place), each.item) for start, each in placed]
            item = reduce(lambda found, case: values.choose(case[0], case[1], found), cases, missing)
        else:
            item = values.item(values.named(whole), place)
        return values.choose(all_of(whole.is_("list"), place >= 0, place < size), item, missing)


def _number(value: SymbolicValue) -> Term:
    return 0 if value.number is None else value.number


def _constant(term: Term) -> Fraction | None:
    if isinstance(term, int):
        return Fraction(term)
    simple = z3.simplify(term)
    return Fraction(simple.as_string()) if z3.is_rational_value(simple) or z3.is_int_value(simple) else None
