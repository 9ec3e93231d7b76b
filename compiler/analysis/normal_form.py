"""Negation normal form, and the entailments that can be read off it without a solver.

`not (args.n > 5 or a())` becomes the conjunction of `args.n <= 5` and "`a()` is false". That entails `args.n < 9`, by
comparing the bounds. Each rule is valid in Kleene's three-valued logic, so it is sound for unknown values too.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias, assert_never, cast

from cc2.arith.resource import exact, inexact

from ..model import expressions as ex

_OPPOSITE: Mapping[str, ex.Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, slots=True)
class SignedAtom:
    """A condition with no connective on top, and the truth that it must have."""

    node: ex.Expression
    truth: bool


@dataclass(frozen=True, slots=True)
class Bound:
    """A comparison of an expression with a number."""

    subject: ex.Expression
    operator: ex.Operator
    limit: Fraction

    def as_atom(self) -> SignedAtom:
        return SignedAtom(ex.Compare(self.operator, self.subject, ex.Number(inexact(self.limit))), True)

    def admits(self, number: Fraction) -> bool:
        return bool(ex.RELATIONS[self.operator](number, self.limit))


@dataclass(frozen=True, slots=True)
class Connective:
    """A conjunction or a disjunction, none of whose parts is of the same kind. With no parts it is true or false."""

    conjunctive: bool
    parts: frozenset["NormalForm"]


NormalForm: TypeAlias = SignedAtom | Bound | Connective


def normal_form(node: ex.Expression, truth: bool = True) -> NormalForm:
    """The normal form that holds exactly when the condition has that truth."""
    if isinstance(node, ex.Truth):
        return Connective(node.value is truth, frozenset())
    if isinstance(node, ex.Compare) and node.operator in ex.RELATIONS:
        symbol = node.operator if truth else _OPPOSITE[node.operator]
        if isinstance(node.right, ex.Number):
            return Bound(node.left, symbol, exact(node.right.value))
        if isinstance(node.left, ex.Number):
            return Bound(node.right, cast(ex.Operator, ex.MIRRORED[symbol]), exact(node.left.value))
    if not isinstance(node, ex.Connective):
        return SignedAtom(node, truth)
    match node:
        case ex.Negation(operand):
            return normal_form(operand, not truth)
        case ex.Implies(left, right):
            return normal_form(ex.Disjunction((ex.Negation(left), right)), truth)
        case ex.Conjunction(operands) | ex.Disjunction(operands):
            return _joined(
                isinstance(node, ex.Conjunction) is truth, [normal_form(operand, truth) for operand in operands]
            )
        case _:
            assert_never(node)


def _joined(conjunctive: bool, parts: list[NormalForm]) -> NormalForm:
    flat: set[NormalForm] = set()
    for part in parts:
        flat |= part.parts if isinstance(part, Connective) and part.conjunctive is conjunctive else {part}
    return next(iter(flat)) if len(flat) == 1 else Connective(conjunctive, frozenset(flat))


def entails_syntactically(premise: NormalForm, conclusion: NormalForm) -> bool:
    """Whether the conclusion follows by the form alone. True is a proof; False means that a solver is needed."""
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
    """Entailment between two tests of one expression, by their bounds or by their lists."""
    if isinstance(given, Bound):
        if not isinstance(wanted, Bound) or given.subject != wanted.subject:
            return False
        numbers = sample_points({given.limit, wanted.limit})
        return all(wanted.admits(number) for number in numbers if given.admits(number))
    if (membership := _membership(given)) is None:
        return False
    subject, items = membership
    if isinstance(wanted, Bound):
        within = (isinstance(item, ex.Number) and wanted.admits(exact(item.value)) for item in items)
        return given.truth and subject == wanted.subject and all(within)
    if not isinstance(wanted, SignedAtom) or wanted.truth != given.truth or (other := _membership(wanted)) is None:
        return False
    return subject == other[0] and (items <= other[1] if given.truth else other[1] <= items)


def _membership(atom: SignedAtom) -> tuple[ex.Expression, set[ex.Expression]] | None:
    """The two sides of `x in [...]`."""
    node = atom.node
    if isinstance(node, ex.Compare) and node.operator == "in" and isinstance(node.right, ex.ListOf):
        return node.left, set(node.right.items)
    return None


def sample_points(distinct: Iterable[Fraction]) -> list[Fraction]:
    """The limits, and one number from each interval into which they cut the number line."""
    limits = sorted(distinct)
    between = [(low + high) / 2 for low, high in pairwise(limits)]
    return [limits[0] - 1, *limits, *between, limits[-1] + 1]
