"""Evaluates temporal formulas on a lasso: an infinite trace made of a stem and a loop that repeats for ever."""

from collections.abc import Sequence
from typing import assert_never

from .temporal import TRUE, Always, And, Atom, Eventually, Formula, Next, Not, Or, Until, Valuation


def holds_on_lasso(formula: Formula, stem: Sequence[Valuation], loop: Sequence[Valuation]) -> bool:
    if not loop:
        raise ValueError("a lasso needs at least one state in its loop")
    states = [*stem, *loop]
    everywhere = frozenset(range(len(states)))
    following = [*range(1, len(states)), len(stem)]

    def before(positions: frozenset[int]) -> frozenset[int]:
        return frozenset(position for position in everywhere if following[position] in positions)

    def where(part: Formula) -> frozenset[int]:
        match part:
            case Atom(key):
                return frozenset(position for position in everywhere if states[position](key))
            case Not(operand):
                return everywhere - where(operand)
            case And(operands):
                return everywhere.intersection(*map(where, operands))
            case Or(operands):
                return frozenset[int]().union(*map(where, operands))
            case Next(operand):
                return before(where(operand))
            case Always(operand):
                return where(Not(Eventually(Not(operand))))
            case Eventually(operand):
                return where(Until(TRUE, operand))
            case Until(left, right):
                waiting, met = where(left), where(right)
                while added := (waiting & before(met)) - met:
                    met |= added
                return met
            case _:
                assert_never(part)

    return 0 in where(formula)
