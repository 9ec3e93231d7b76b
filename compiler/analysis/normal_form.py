"""Conditions with negation pushed inward, and the implications that can be read off them without a solver."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias

from cc2.arith.resource import exact

from ..model import expressions as ex

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, slots=True)
class SignedAtom:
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
class Connective:
    conjunctive: bool
    parts: frozenset["NormalForm"]


NormalForm: TypeAlias = SignedAtom | Bound | Connective


def normal_form(node: ex.Expression, truth: bool = True) -> NormalForm:
    """What it takes for the condition to have that truth. Every step here is valid in Kleene's logic."""
    match node:
        case ex.Truth(value):
            return Connective(value is truth, frozenset())
        case ex.Not(operand):
            return normal_form(operand, not truth)
        case ex.Implies(left, right):
            return normal_form(ex.Or((ex.Not(left), right)), truth)
        case ex.And(operands) | ex.Or(operands):
            return _joined(isinstance(node, ex.And) is truth, [normal_form(operand, truth) for operand in operands])
        case ex.Compare(symbol, subject, ex.Number(limit)) if symbol in ex.RELATIONS:
            return Bound(subject, symbol if truth else _OPPOSITE[symbol], exact(limit))
        case ex.Compare(symbol, ex.Number(limit), subject) if symbol in ex.RELATIONS:
            return Bound(subject, ex.MIRRORED[symbol if truth else _OPPOSITE[symbol]], exact(limit))
    return SignedAtom(node, truth)


def _joined(conjunctive: bool, parts: list[NormalForm]) -> NormalForm:
    flat: set[NormalForm] = set()
    for part in parts:
        flat |= part.parts if isinstance(part, Connective) and part.conjunctive is conjunctive else {part}
    return next(iter(flat)) if len(flat) == 1 else Connective(conjunctive, frozenset(flat))


def entails_syntactically(premise: NormalForm, conclusion: NormalForm) -> bool:
    """True is a proof. False says only that a solver is needed."""
    known: dict[tuple[int, int], bool] = {}

    def entails(given: NormalForm, wanted: NormalForm) -> bool:
        key = (id(given), id(wanted))
        if key not in known:
            known[key] = given == wanted or by_parts(given, wanted)
        return known[key]

    def by_parts(given: NormalForm, wanted: NormalForm) -> bool:
        if isinstance(wanted, Connective) and wanted.conjunctive:
            return all(entails(given, part) for part in wanted.parts)
        if isinstance(given, Connective) and not given.conjunctive:
            return all(entails(part, wanted) for part in given.parts)
        if isinstance(wanted, Connective) and (
            given in wanted.parts or any(entails(given, part) for part in wanted.parts)
        ):
            return True
        if isinstance(given, Connective):
            return wanted in given.parts or any(entails(part, wanted) for part in given.parts)
        return _narrower(given, wanted)

    return entails(premise, conclusion)


def _narrower(given: SignedAtom | Bound, wanted: NormalForm) -> bool:
    match given, wanted:
        case Bound(), Bound() if given.subject == wanted.subject:
            return all(wanted.admits(number) for number in sample_points([given, wanted]) if given.admits(number))
        case SignedAtom(ex.Compare("in", subject, ex.ListOf(items)), True), Bound() if subject == wanted.subject:
            return all(isinstance(item, ex.Number) and wanted.admits(exact(item.value)) for item in items)
        case (
            SignedAtom(ex.Compare("in", subject, ex.ListOf(items)), truth),
            SignedAtom(ex.Compare("in", other, ex.ListOf(others)), same),
        ) if (subject, truth) == (other, same):
            return set(items) <= set(others) if truth else set(others) <= set(items)
    return False


def sample_points(bounds: list[Bound]) -> list[Fraction]:
    """One number from each stretch of the line that the bounds cannot tell apart."""
    limits = sorted({bound.limit for bound in bounds})
    between = [(low + high) / 2 for low, high in pairwise(limits)]
    return [limits[0] - 1, *limits, *between, limits[-1] + 1]
