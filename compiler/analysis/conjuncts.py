"""Splits shields and floors into conjuncts, so that implication can be checked one small part at a time.

`always(a() and not (b() or c()))` gives `always(a())`, `always(not b())` and `always(not c())`. A run breaks a clause
exactly when it breaks one of its conjuncts.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cc2.arith.temporal import Formula

from ..model import Clause
from ..model import expressions as ex
from ..semantics import Read, invariant_of, subjects, watched_formula, watches_every_state
from .normal_form import NormalForm, normal_form


@dataclass(frozen=True)
class Conjunct:
    """One conjunct of a clause. `condition` is always temporal, and is monitored in the same states as the clause."""

    condition: ex.Expression
    every_state: bool
    on: frozenset[str] | None
    clause: Clause = field(compare=False)

    @cached_property
    def invariant(self) -> ex.Expression | None:
        return invariant_of(self.condition)

    @cached_property
    def normal(self) -> NormalForm | None:
        return None if self.invariant is None else normal_form(self.invariant)

    @cached_property
    def formula(self) -> Formula:
        return watched_formula(Clause(kind="floor", condition=self.condition))

    @cached_property
    def subjects(self) -> frozenset[Read]:
        return subjects(self.condition)

    def sees(self, tool: str | None) -> bool:
        return self.every_state or (tool is not None and (self.on is None or tool in self.on))

    def overlaps(self, other: "Conjunct") -> bool:
        return self.on is None or other.on is None or not self.on.isdisjoint(other.on)


def conjuncts_of(clauses: Iterable[Clause]) -> list[Conjunct]:
    found = []
    for clause in clauses:
        whole = clause.condition if ex.is_temporal(clause.condition) else ex.TemporalAlways(clause.condition)
        on, every_state = None if clause.on is None else frozenset(clause.on), watches_every_state(clause)
        found += [Conjunct(part, every_state, on, clause) for part in _conjuncts(whole, always=False)]
    return list(dict.fromkeys(found))


def _conjuncts(node: ex.Expression, *, always: bool) -> Iterator[ex.Expression]:
    if isinstance(node, ex.Conjunction):
        for operand in node.operands:
            yield from _conjuncts(operand, always=always)
    elif isinstance(node, ex.Negation) and isinstance(node.operand, ex.Disjunction):
        operands = node.operand.operands
        parts = operands if always or not ex.is_temporal(node) else map(_at_first, operands)
        yield from _conjuncts(ex.Conjunction(tuple(map(ex.Negation, parts))), always=always)
    elif isinstance(node, ex.TemporalAlways):
        yield from _conjuncts(node.operand, always=True)
    else:
        yield ex.TemporalAlways(node) if always else _at_first(node)


def _at_first(node: ex.Expression) -> ex.Expression:
    """A plain condition beside a temporal one applies to the first state alone, and is unmet if there is none."""
    if ex.is_temporal(node):
        return node
    # A monitor folds `true` away, so that alone is met by a run with no state.
    return ex.Negation(_at_first(ex.FALSE)) if node == ex.TRUE else ex.TemporalUntil(ex.FALSE, node)


def other_tool(named: Collection[str]) -> str:
    """A name to stand for every tool that no rule names."""
    return next(name for size in itertools.count() if (name := "any_other_tool" + "_" * size) not in named)
