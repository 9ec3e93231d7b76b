"""Whether a condition can have a value, by trying values around its own constants.

That settles facts, and comparisons of a value with constants. Any other test is taken to be free to come out either
way, unless it looks as if it clashes with another. So "no" is always right, and "yes" may be generous.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias

from ..model import expressions as ex

Value: TypeAlias = bool | float | Fraction | str
Values: TypeAlias = Mapping[ex.Expression, Value]
_Test: TypeAlias = tuple[ex.Expression, str, list[Value]]

_MOST_TRIALS = 500
_TEXT_TESTS = {"starts_with", "ends_with", "contains"}
_NEVER_NEGATIVE = (ex.Length, ex.Calls, ex.Spent, ex.Belief)


def can_be(wanted: bool, condition: ex.Expression, fixed: Values) -> bool:
    """`fixed` holds the values of some facts."""
    # The commonest condition of all, one test of an argument, is taken to go either way.
    if isinstance(condition, ex.Compare) and isinstance(condition.left, ex.Field):
        return True
    if not _has_sample(wanted, condition, fixed):
        return False
    if not wanted or not isinstance(condition, ex.And) or not _worth_a_solver(condition):
        return True
    from ..analysis.satisfiability import satisfiable

    return satisfiable(condition)


def _worth_a_solver(condition: ex.Expression) -> bool:
    """Whether it asks two things of the same values that samples cannot weigh, and that could well clash."""
    asked: dict[frozenset[ex.Expression], list[ex.Compare]] = defaultdict(list)
    pending = [condition]
    while pending:
        node = pending.pop()
        if isinstance(node, ex.And):
            pending += node.operands
        elif isinstance(node, ex.Compare):
            asked[frozenset(one for one in (node.left, node.right) if not isinstance(one, ex.Constant))].append(node)
    return any(
        (one.operator == other.operator != "contains" or not {one.operator, other.operator} <= _TEXT_TESTS)
        and not (_comparison(one) and _comparison(other))
        for tests in asked.values()
        for one, other in pairwise(tests)
    )


def _has_sample(wanted: bool, condition: ex.Expression, fixed: Values) -> bool:
    compared: dict[ex.Expression, list[Value]] = defaultdict(list)
    for term, constants in _atoms(condition):
        if term not in fixed:
            compared[term] += constants
    samples = [(term, _around(term, constants)) for term, constants in compared.items() if _may_clash(term, constants)]
    pending: list[dict[ex.Expression, Value]] = [{}]
    for _ in range(_MOST_TRIALS):
        if not pending:
            return False
        chosen = pending.pop()
        if _suits(wanted, condition, chosen, fixed):
            if len(chosen) == len(samples):
                return True
            term, values = samples[len(chosen)]
            pending += ({**chosen, term: value} for value in values)
    return True


def _may_clash(term: ex.Expression, constants: list[Value]) -> bool:
    return len(constants) > 1 or isinstance(term, _NEVER_NEGATIVE)


def _around(term: ex.Expression, constants: list[Value]) -> list[Value]:
    """One value for each way of comparing with the constants."""
    numbers = sorted({Fraction(one) for one in constants if not isinstance(one, bool | str)})
    if isinstance(term, _NEVER_NEGATIVE):
        numbers = [Fraction(0), *(number for number in numbers if number > 0)]
    between = [(low + high) / 2 for low, high in pairwise(numbers)]
    values: list[Value] = [*numbers, *between, *([numbers[-1] + 1] if numbers else ())]
    if numbers and not isinstance(term, _NEVER_NEGATIVE):
        values.append(numbers[0] - 1)
    if texts := [one for one in constants if isinstance(one, str)]:
        values += [*texts, max(texts, key=len) + "?"]
    return values + ([False, True] if any(isinstance(one, bool) for one in constants) else [])


def _atoms(node: ex.Expression) -> Iterator[tuple[ex.Expression, list[Value]]]:
    if isinstance(node, ex.Not | ex.And | ex.Or | ex.Implies):
        for child in ex.children(node):
            yield from _atoms(child)
    else:
        term, _, constants = _test(node)
        yield term, constants


def _test(node: ex.Expression) -> _Test:
    """The node as a term, a relation and the constants that the term is compared with."""
    return (_comparison(node) if isinstance(node, ex.Compare) else None) or (node, "==", [True])


def _comparison(node: ex.Compare) -> _Test | None:
    term, relation, other = node.left, str(node.operator), node.right
    if relation in ex.RELATIONS and isinstance(term, ex.Number | ex.Text | ex.Truth):
        term, relation, other = other, ex.MIRRORED[relation], term
    items = other.items if relation == "in" and isinstance(other, ex.ListOf) else (other,)
    kinds = (ex.Number, ex.Text, ex.Truth) if relation in ("==", "!=", "in") else ex.Number
    constants: list[Value] = [item.value for item in items if isinstance(item, kinds)]
    if len(constants) == len(items) and (relation in ex.RELATIONS or (relation == "in" and items != (other,))):
        return term, relation, constants
    return None


def _suits(wanted: bool, node: ex.Expression, chosen: Values, fixed: Values) -> bool:
    match node:
        case ex.Truth():
            return node.value is wanted
        case ex.Not():
            return _suits(not wanted, node.operand, chosen, fixed)
        case ex.And() | ex.Or():
            combine = all if isinstance(node, ex.And) is wanted else any
            return combine(_suits(wanted, operand, chosen, fixed) for operand in node.operands)
        case ex.Implies():
            return _suits(wanted, ex.Or((ex.Not(node.left), node.right)), chosen, fixed)
    term, relation, constants = _test(node)
    value = term.value if isinstance(term, ex.Number | ex.Text | ex.Truth) else chosen.get(term, fixed.get(term))
    if value is None or any(_kind(constant) is not _kind(value) for constant in constants):
        return True
    return (value in constants if relation == "in" else ex.RELATIONS[relation](value, constants[0])) is wanted


def _kind(value: Value) -> type:
    return type(value) if isinstance(value, bool | str) else float
