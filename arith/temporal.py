"""Linear temporal logic on finite traces, evaluated by formula progression.

`progress` takes a formula and one state, and returns the residual: what the rest of the trace must satisfy. `close`
says whether a residual is met if the trace ends. `Until(a, b)` progresses to TRUE on a state with `b`, to itself on one
with only `a`, and to FALSE on any other. FALSE is a violation that no later state can repair.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Final, TypeAlias, assert_never


@dataclass(frozen=True, slots=True)
class Atom:
    """A proposition about one state. A `Valuation` says whether its key holds."""

    key: Hashable


@dataclass(frozen=True, slots=True)
class Not:
    """Negation."""

    operand: Formula


@dataclass(frozen=True, slots=True, eq=False)
class _Junction:
    """The base of `And` and `Or`. Operands keep their written order, for stable output, but compare as a set."""

    operands: tuple[Formula, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and frozenset(self.operands) == frozenset(other.operands)

    def __hash__(self) -> int:
        return hash(frozenset(self.operands))


@dataclass(frozen=True, slots=True, eq=False)
class And(_Junction):
    """Conjunction. With no operands it is TRUE."""


@dataclass(frozen=True, slots=True, eq=False)
class Or(_Junction):
    """Disjunction. With no operands it is FALSE."""


@dataclass(frozen=True, slots=True)
class Next:
    """There is a next state, and the operand holds in it."""

    operand: Formula


@dataclass(frozen=True, slots=True)
class Always:
    """The operand holds in this state and every later one."""

    operand: Formula


@dataclass(frozen=True, slots=True)
class Eventually:
    """The operand holds in this state or a later one."""

    operand: Formula


@dataclass(frozen=True, slots=True)
class Until:
    """`right` holds at some state, and `left` in every state before it."""

    left: Formula
    right: Formula


Formula: TypeAlias = Atom | Not | And | Or | Next | Always | Eventually | Until
Valuation: TypeAlias = Callable[[Hashable], bool]

TRUE: Final[Formula] = And(())
FALSE: Final[Formula] = Or(())


def negation(formula: Formula) -> Formula:
    match formula:
        case And(()):
            return FALSE
        case Or(()):
            return TRUE
        case Not(operand):
            return operand
        case Atom() | And() | Or() | Next() | Always() | Eventually() | Until():
            return Not(formula)
        case _:
            assert_never(formula)


def conjunction(*formulas: Formula) -> Formula:
    return _join(And, formulas, identity=TRUE, absorbing=FALSE)


def disjunction(*formulas: Formula) -> Formula:
    return _join(Or, formulas, identity=FALSE, absorbing=TRUE)


def progress(formula: Formula, holds: Valuation) -> Formula:
    """What the rest of the trace must satisfy, after a state whose atoms `holds` decides.

    The residual is a set of clauses over parts of the original formula, so a formula has finitely many
    residuals. Opposite parts are not cancelled: it is TRUE or FALSE exactly when folding constants makes it so.
    """
    return conjunction(*(disjunction(*clause) for clause in _step(formula, holds, positive=True)))


def close(residual: Formula) -> bool:
    """Whether the residual is met when the trace ends here."""
    match residual:
        case Always():
            return True
        case Atom() | Next() | Eventually() | Until():
            return False
        case Not(operand):
            return not close(operand)
        case And(operands):
            return all(map(close, operands))
        case Or(operands):
            return any(map(close, operands))
        case _:
            assert_never(residual)


def _join(kind: type[And | Or], formulas: Iterable[Formula], *, identity: Formula, absorbing: Formula) -> Formula:
    operands: dict[Formula, None] = {}
    pending = list(formulas)[::-1]
    while pending:
        formula = pending.pop()
        if isinstance(formula, And | Or):
            if isinstance(formula, kind):
                pending.extend(reversed(formula.operands))
                continue
            if not formula.operands:
                return absorbing
        operands[formula] = None
    if len(operands) > 1:
        return kind(tuple(operands))
    return next(iter(operands), identity)


# A conjunction of disjunctions, none containing another. Dicts serve as sets that keep their order.
_Clauses: TypeAlias = list[dict[Formula, None]]


def _step(formula: Formula, holds: Valuation, positive: bool) -> _Clauses:
    """The residual of the formula, or of its negation when not `positive`."""
    both, either = (_all_of, _any_of) if positive else (_any_of, _all_of)
    match formula:
        case Atom(key):
            return [] if bool(holds(key)) is positive else [{}]
        case Not(operand):
            return _step(operand, holds, not positive)
        case And(operands):
            return both(_step(operand, holds, positive) for operand in operands)
        case Or(operands):
            return either(_step(operand, holds, positive) for operand in operands)
        case Next(operand):
            return _deferred(_fold(operand), positive)
        case Always(operand):
            return both([_step(operand, holds, positive), _deferred(formula, positive)])
        case Eventually(operand):
            return either([_step(operand, holds, positive), _deferred(formula, positive)])
        case Until(left, right):
            waiting = both([_step(left, holds, positive), _deferred(formula, positive)])
            return either([_step(right, holds, positive), waiting])
        case _:
            assert_never(formula)


def _deferred(formula: Formula, positive: bool) -> _Clauses:
    literal = formula if positive else negation(formula)
    if literal == TRUE:
        return []
    return [{}] if literal == FALSE else [{literal: None}]


def _fold(formula: Formula) -> Formula:
    match formula:
        case Not(operand):
            return negation(_fold(operand))
        case And(operands):
            return conjunction(*map(_fold, operands))
        case Or(operands):
            return disjunction(*map(_fold, operands))
        case Atom() | Next() | Always() | Eventually() | Until():
            return formula
        case _:
            assert_never(formula)


def _all_of(parts: Iterable[_Clauses]) -> _Clauses:
    clauses: _Clauses = []
    for part in parts:
        if part == [{}]:
            return part
        clauses += part
    return _without_subsumed(clauses)


def _any_of(parts: Iterable[_Clauses]) -> _Clauses:
    clauses: _Clauses = [{}]
    for part in parts:
        if not part:
            return part
        clauses = _without_subsumed([clause | other for clause in clauses for other in part])
    return clauses


def _without_subsumed(clauses: _Clauses) -> _Clauses:
    if len(clauses) < 2:
        return clauses
    distinct = {frozenset(clause): clause for clause in clauses}
    return [clause for literals, clause in distinct.items() if not any(other < literals for other in distinct)]
