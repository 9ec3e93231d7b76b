"""Turns a shield or a floor into a temporal formula, and says which states its monitor sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from cc2.arith import temporal

from ..model import Clause
from ..model import expressions as ex
from .builtins import Polarity, unpack
from .reads import reads_data


@dataclass(frozen=True, slots=True)
class Leaf:
    """An atom of a monitor's formula: a largest part of the clause that has no temporal operator.

    `wanted` is False under an odd number of negations.
    """

    condition: ex.Expression
    wanted: bool

    def resolve(self, value: bool | None) -> bool:
        """An unknown value counts against the formula, so that it never helps a call through."""
        return not self.wanted if value is None else value


def watched_formula(clause: Clause) -> temporal.Formula:
    """The clause as a formula whose atoms are keyed by `Leaf`. With no temporal operator it means `always`."""
    condition = clause.condition
    return _lower(condition if ex.is_temporal(condition) else ex.TemporalAlways(condition), wanted=True)


def watches_every_state(clause: Clause) -> bool:
    """Whether the monitor sees the start and the state after every move, whoever made it.

    Other clauses refer to calls, which the start and an opponent's move lack. They see only the state after each
    of their agent's calls that they cover.
    """
    return clause.on is None and not reads_data(clause.condition)


def leaves(formula: temporal.Formula) -> list[Leaf]:
    keys = (part.key for part in subformulas(formula) if isinstance(part, temporal.Atom))
    return [key for key in dict.fromkeys(keys) if isinstance(key, Leaf)]


def subformulas(formula: temporal.Formula) -> Iterator[temporal.Formula]:
    yield formula
    match formula:
        case temporal.And(operands) | temporal.Or(operands):
            for operand in operands:
                yield from subformulas(operand)
        case temporal.Until(left, right):
            yield from subformulas(left)
            yield from subformulas(right)
        case temporal.Not(operand) | temporal.Next(operand) | temporal.Always(operand) | temporal.Eventually(operand):
            yield from subformulas(operand)
        case temporal.Atom():
            pass
        case _:
            assert_never(formula)


def _lower(node: ex.Expression, wanted: bool) -> temporal.Formula:
    if isinstance(node, ex.Truth):
        return temporal.TRUE if node.value else temporal.FALSE
    if not ex.is_temporal(node):
        return temporal.Atom(Leaf(node, wanted))
    builtin, operands = unpack(node) if isinstance(node, ex.Application) else (None, ())
    if builtin is None or builtin.formula is None:
        raise ValueError(f"a temporal operator cannot stand inside {type(node).__name__}")
    flips = ((operand, parameter.polarity is Polarity.NEGATIVE) for parameter, operand in builtin.bind(operands))
    return builtin.formula(*(_lower(operand, wanted is not flipped) for operand, flipped in flips))
