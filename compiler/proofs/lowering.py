"""Conditions as propositions. What needs no run-time data is exact; the rest is assumed to suit whoever moves."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cc2.arith.resource import exact

from ..model import expressions as ex
from .counters import Tallies
from .logic import Is, Prop, all_of, any_of, join, negate, whatever

ORDERINGS: Mapping[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(kw_only=True)
class Lowering:
    """One actor's view of the conditions on one call. `assumed` turns true once run-time data has been met."""

    knows: Callable[[str], bool]
    check: Callable[[], None]
    tool: str = ""
    tallies: Tallies | None = None
    assumed: bool = field(default=False, init=False)

    def can_be(self, wanted: bool, node: ex.Expression) -> Prop:
        """Where the condition can have the wanted value."""
        match node:
            case ex.Fact():
                return Is(node.name, wanted)
            case ex.Truth():
                return node.value is wanted
            case ex.Not():
                return self.can_be(not wanted, node.operand)
            case ex.And() | ex.Or():
                every = isinstance(node, ex.And) is wanted
                return join(every, [self.can_be(wanted, operand) for operand in node.operands])
            case ex.Implies():
                return join(not wanted, [self.can_be(not wanted, node.left), self.can_be(wanted, node.right)])
        truth = self._exactly(node)
        if truth is None:
            self.assumed = True
            return True
        return truth if wanted else negate(truth)

    def _exactly(self, node: ex.Expression) -> Prop | None:
        match node:
            case ex.Knows():
                hidden = {fact for fact in ex.facts_in(node) if not self.knows(fact)}
                return whatever(hidden, self.can_be(True, node.operand), self.check)
            case ex.Calling():
                return node.tool == self.tool
            case ex.Compare(relation, left, ex.Number(number)) if relation in ORDERINGS:
                return self._compared(left, relation, number)
            case ex.Compare(relation, ex.Number(number), right) if relation in ORDERINGS:
                return self._compared(right, MIRRORED.get(relation, relation), number)
            case ex.Compare("in", left, ex.ListOf(items)):
                cases = [self._exactly(ex.Compare("==", left, item)) for item in items]
                return None if None in cases or not cases else any_of(case or False for case in cases)
        return None

    def _compared(self, node: ex.Expression, relation: str, number: int | float) -> Prop | None:
        compare = ORDERINGS[relation]
        match node:
            case ex.Number():
                return compare(node.value, number)
            case ex.Belief():
                return any_of(Is(node.fact, value) for value in (False, True) if compare(value, number))
            case ex.Calls() | ex.Spent() if self.tallies:
                counter = self.tallies.calls((node.tool,)) if isinstance(node, ex.Calls) else self.tallies.spent()
                counter.enables = True
                above = counter.exceeds(self.tool, exact(number))
                below = negate(counter.exceeds(self.tool, exact(number), or_equals=True))
                cases = ((-1, below), (0, all_of([negate(below), negate(above)])), (1, above))
                return any_of(where for sign, where in cases if compare(sign, 0))
        return None
