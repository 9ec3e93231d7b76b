"""Whether a condition can have a value, by trying values around its own constants.

That settles facts, and comparisons of a value with constants. All else is taken to come out as wanted, so "no" is
always right, and "yes" may be generous.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TypeAlias

from ..model import expressions as ex
from .lowering import MIRRORED, ORDERINGS

Value: TypeAlias = bool | float | str
Values: TypeAlias = Mapping[ex.Expression, Value]

_MOST_TRIALS = 500
_NEVER_NEGATIVE = (ex.Length, ex.Calls, ex.Spent, ex.Belief)


def can_be(wanted: bool, condition: ex.Expression, fixed: Values) -> bool:
    """`fixed` holds the values of some facts."""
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
    numbers = sorted({one for one in constants if not isinstance(one, bool | str)})
    if isinstance(term, _NEVER_NEGATIVE):
        numbers = [0, *(number for number in numbers if number > 0)]
    between = [(low + high) / 2 for low, high in pairwise(numbers)]
    values: list[Value] = [*numbers, *between, *([numbers[-1] + abs(numbers[-1]) + 1] if numbers else ())]
    if numbers and not isinstance(term, _NEVER_NEGATIVE):
        values.append(numbers[0] - abs(numbers[0]) - 1)
    if texts := [one for one in constants if isinstance(one, str)]:
        values += [*texts, max(texts, key=len) + "?"]
    return values + ([False, True] if any(isinstance(one, bool) for one in constants) else [])


def _atoms(node: ex.Expression) -> Iterator[tuple[ex.Expression, list[Value]]]:
    if isinstance(node, ex.Not | ex.And | ex.Or | ex.Implies):
        for child in ex.children(node):
            yield from _atoms(child)
    elif test := _test(node):
        yield test[0], test[2]


def _test(node: ex.Expression) -> tuple[ex.Expression, str, list[Value]] | None:
    """The node as a term, a relation and the constants that the term is compared with."""
    if isinstance(node, ex.Fact | ex.Field | ex.Calling):
        return node, "==", [True]
    if not isinstance(node, ex.Compare):
        return None
    term, relation, other = node.left, str(node.operator), node.right
    if relation in ORDERINGS and isinstance(term, ex.Number | ex.Text | ex.Truth):
        term, relation, other = other, MIRRORED.get(relation, relation), term
    items = other.items if relation == "in" and isinstance(other, ex.ListOf) else (other,)
    kinds = (ex.Number, ex.Text, ex.Truth) if relation in ("==", "!=", "in") else ex.Number
    constants: list[Value] = [item.value for item in items if isinstance(item, kinds)]
    if len(constants) == len(items) and (relation in ORDERINGS or (relation == "in" and items != (other,))):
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
    if not (test := _test(node)):
        return True
    term, relation, constants = test
    value = chosen.get(term, fixed.get(term))
    if value is None or any(_kind(constant) is not _kind(value) for constant in constants):
        return True
    return (value in constants if relation == "in" else ORDERINGS[relation](value, constants[0])) is wanted


def _kind(value: Value) -> type:
    return float if type(value) is int else type(value)
