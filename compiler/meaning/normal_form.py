"""Conditions with negation pushed inward, and the implications that can be read off them without a solver."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias

from cc2.arith.resource import exact

from ..model import expressions as ex

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, slots=True)
class Plain:
    """A condition that must have this truth."""

    node: ex.Expression
    truth: bool


@dataclass(frozen=True, slots=True)
class Bound:
    """A value compared with a number."""

    subject: ex.Expression
    operator: str
    limit: Fraction

    def admits(self, number: Fraction) -> bool:
        return bool(ex.RELATIONS[self.operator](number, self.limit))


@dataclass(frozen=True, slots=True)
class Junction:
    conjunctive: bool
    parts: frozenset["Normal"]


Normal: TypeAlias = Plain | Bound | Junction


def normal(node: ex.Expression, truth: bool = True) -> Normal:
    """What it takes for the condition to have that truth. Every step here is valid in Kleene's logic."""
    match node:
        case ex.Truth(value):
            return Junction(value is truth, frozenset())
        case ex.Not(operand):
            return normal(operand, not truth)
        case ex.Implies(left, right):
            return normal(ex.Or((ex.Not(left), right)), truth)
        case ex.And(operands) | ex.Or(operands):
            return _joined(isinstance(node, ex.And) is truth, [normal(operand, truth) for operand in operands])
        case ex.Compare(symbol, subject, ex.Number(limit)) if symbol in ex.RELATIONS:
            return Bound(subject, symbol if truth else _OPPOSITE[symbol], exact(limit))
        case ex.Compare(symbol, ex.Number(limit), subject) if symbol in ex.RELATIONS:
            return Bound(subject, ex.MIRRORED[symbol if truth else _OPPOSITE[symbol]], exact(limit))
    return Plain(node, truth)


def _joined(conjunctive: bool, parts: list[Normal]) -> Normal:
    flat: set[Normal] = set()
    for part in parts:
        flat |= part.parts if isinstance(part, Junction) and part.conjunctive is conjunctive else {part}
    return next(iter(flat)) if len(flat) == 1 else Junction(conjunctive, frozenset(flat))


def plainly_entails(premise: Normal, conclusion: Normal) -> bool:
    """True is a proof. False says only that a solver is needed."""
    known: dict[tuple[int, int], bool] = {}

    def entails(given: Normal, wanted: Normal) -> bool:
        key = (id(given), id(wanted))
        if key not in known:
            known[key] = given == wanted or by_parts(given, wanted)
        return known[key]

    def by_parts(given: Normal, wanted: Normal) -> bool:
        if isinstance(wanted, Junction) and wanted.conjunctive:
            return all(entails(given, part) for part in wanted.parts)
        if isinstance(given, Junction) and not given.conjunctive:
            return all(entails(part, wanted) for part in given.parts)
        if isinstance(wanted, Junction) and (
            given in wanted.parts or any(entails(given, part) for part in wanted.parts)
        ):
            return True
        if isinstance(given, Junction):
            return wanted in given.parts or any(entails(part, wanted) for part in given.parts)
        return _narrower(given, wanted)

    return entails(premise, conclusion)


def _narrower(given: Plain | Bound, wanted: Normal) -> bool:
    match given, wanted:
        case Bound(), Bound() if given.subject == wanted.subject:
            return all(wanted.admits(number) for number in samples([given, wanted]) if given.admits(number))
        case Plain(ex.Compare("in", subject, ex.ListOf(items)), True), Bound() if subject == wanted.subject:
            return all(isinstance(item, ex.Number) and wanted.admits(exact(item.value)) for item in items)
        case (
            Plain(ex.Compare("in", subject, ex.ListOf(items)), truth),
            Plain(ex.Compare("in", other, ex.ListOf(others)), same),
        ) if (subject, truth) == (other, same):
            return set(items) <= set(others) if truth else set(others) <= set(items)
    return False


def samples(bounds: list[Bound]) -> list[Fraction]:
    """One number from each stretch of the line that the bounds cannot tell apart."""
    limits = sorted({bound.limit for bound in bounds})
    between = [(low + high) / 2 for low, high in pairwise(limits)]
    return [limits[0] - 1, *limits, *between, limits[-1] + 1]
