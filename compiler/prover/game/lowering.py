"""Conditions as propositions. Facts and counts are exact; the rest is assumed to suit whoever moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from unicodedata import normalize

from cc2.arith.resource import exact
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics.printing import show

from ..limits import ProofUndecided
from ..quoting import quoted
from .counters import CounterSet
from .propositions import FactIs, Prop, all_of, any_of, for_all_values, join, negate
from .written_values import WrittenValues

_TESTS_OF_TEXT: Mapping[str, Callable[[str, str], bool]] = {
    "==": str.__eq__,
    "!=": str.__ne__,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": str.__contains__,
}


def _are_conditions(*nodes: ex.Expression) -> bool:
    return all(isinstance(node, ex.Truth | ex.Logic | ex.Compare | ex.Calling) for node in nodes)


@dataclass(kw_only=True)
class Lowering:
    """One actor's view of the conditions on one call.

    `assumed` turns true at a part that is not modelled, such as run-time data. A `strict` view gives up there.
    `written` is what a pipeline fixes of that data at this call. `other_member` makes the call, if the actor does not.
    """

    knows: Callable[[str], bool]
    check: Callable[[], None]
    tool: str = ""
    counter_set: CounterSet | None = None
    other_member: str | None = None
    strict: bool = False
    written: WrittenValues | None = None
    assumed: bool = field(default=False, init=False)

    def can_be(self, wanted: bool, node: ex.Expression) -> Prop:
        """Where the condition can have the wanted value."""
        match node:
            case ex.Fact():
                return FactIs(node.name, wanted)
            case ex.Truth():
                return node.value is wanted
            case ex.Not():
                return self.can_be(not wanted, node.operand)
            case ex.And() | ex.Or():
                every = isinstance(node, ex.And) is wanted
                return join(every, [self.can_be(wanted, operand) for operand in node.operands])
            case ex.Implies():
                return join(not wanted, [self.can_be(not wanted, node.left), self.can_be(wanted, node.right)])
            case ex.Compare("==" | "!=" as relation, left, right) if _are_conditions(left, right):
                self.check()
                alike = ex.Or((ex.And((left, right)), ex.And((ex.Not(left), ex.Not(right)))))
                return self.can_be(wanted is (relation == "=="), alike)
            case ex.Compare("in", left, ex.ListOf(items)) if items:
                return self.can_be(wanted, ex.Or(tuple(ex.Compare("==", left, item) for item in items)))
        truth = self._exactly(self.written.filled(node) if self.written else node)
        if truth is None and self.written:
            self.check()
            if self.written.rule_out(node if wanted else ex.Not(node)):
                return False
            if self.written.settle(node):
                return True
        if truth is None:
            if self.strict:
                raise ProofUndecided(f"a proof cannot read {quoted(show(node))}; write it with `not`, `and` and `or`")
            self.assumed = True
            return True
        return truth if wanted else negate(truth)

    def _exactly(self, node: ex.Expression) -> Prop | None:
        match node:
            case ex.Truth():
                return node.value
            case ex.Knows():
                hidden = {fact for fact in ex.facts_in(node) if not self.knows(fact)}
                inner = replace(self)
                claim = inner.can_be(True, node.operand)
                return None if inner.assumed else for_all_values(hidden, claim, self.check)
            case ex.Calling():
                return node.tool == self.tool
            case ex.Compare(relation, left, ex.Number(number)) if relation in ex.RELATIONS:
                return self._compared(left, relation, number)
            case ex.Compare(relation, ex.Number(number), right) if relation in ex.RELATIONS:
                return self._compared(right, ex.MIRRORED[relation], number)
            case ex.Compare(relation, ex.Text(one), ex.Text(other)) if relation in _TESTS_OF_TEXT:
                return _TESTS_OF_TEXT[relation](normalize("NFC", one), normalize("NFC", other))
        return None

    def _compared(self, node: ex.Expression, relation: str, number: int | float) -> Prop | None:
        compare = ex.RELATIONS[relation]
        match node:
            case ex.Number():
                return bool(compare(exact(node.value), exact(number)))
            case ex.Belief():
                return any_of(FactIs(node.fact, value) for value in (False, True) if compare(value, number))
            case ex.Calls() | ex.Spent() if self.counter_set:
                counter = (
                    self.counter_set.calls((node.tool,)) if isinstance(node, ex.Calls) else self.counter_set.spent()
                )
                counter.enables = True
                call = (self.other_member, self.tool) if self.other_member else self.tool
                above = counter.exceeds(call, exact(number))
                below = negate(counter.exceeds(call, exact(number), or_equals=True))
                cases = ((-1, below), (0, all_of([negate(below), negate(above)])), (1, above))
                return any_of(where for sign, where in cases if compare(sign, 0))
        return None
