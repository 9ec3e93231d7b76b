"""Lowers a condition to a proposition over a game's facts and counters.

Input: a condition and a wanted truth. Output: the states in which it can have that truth. Facts, `knows`, `calling`,
constants, and `belief`, `calls` or `spent` compared with a number are lowered exactly. Any other test is opaque, and is
taken to come out as whoever moves needs. That is sound for the opposition, and for a member it is a listed assumption.

    implies(built(), calls(:ship) <= 2)    not built, or the counter of ship is below 2 (for a call of ship)
    built() and args.size < 9              built, with `assumed` set
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import assert_never

from cc2.arith.resource import exact
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Frame, WorkLimitExceeded, condition, facts_in, is_closed, show

from ..limits import ProofUndecided
from ..quoting import quoted
from .counters import CounterSet
from .propositions import FactIs, Prop, all_of, any_of, for_all_values, join, negate
from .written_values import WrittenValues


def _are_conditions(*nodes: ex.Expression) -> bool:
    return all(isinstance(node, ex.Truth | ex.Logic | ex.Compare | ex.Calling) for node in nodes)


@dataclass(kw_only=True)
class Lowering:
    """Lowers conditions as one actor's gate reads them on a call of `tool`.

    `assumed` turns true at an opaque part. A `strict` lowering raises `ProofUndecided` there instead. `written` holds
    the values that a pipeline fixes at this call. `other_member` makes the call, if the actor does not.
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
        """The states in which the condition can have the wanted truth."""
        match node:
            case ex.Fact():
                return FactIs(node.name, wanted)
            case ex.Truth():
                return node.value is wanted
            case ex.Negation():
                return self.can_be(not wanted, node.operand)
            case ex.Conjunction() | ex.Disjunction():
                every = isinstance(node, ex.Conjunction) is wanted
                return join(every, [self.can_be(wanted, operand) for operand in node.operands])
            case ex.Implies():
                return join(not wanted, [self.can_be(not wanted, node.left), self.can_be(wanted, node.right)])
            case ex.Calling():
                return (node.tool == self.tool) is wanted
            case ex.Compare("==" | "!=" as relation, left, right) if _are_conditions(left, right):
                self.check()
                alike = ex.Disjunction(
                    (ex.Conjunction((left, right)), ex.Conjunction((ex.Negation(left), ex.Negation(right))))
                )
                return self.can_be(wanted is (relation == "=="), alike)
            case ex.Apply("if", (test, then, otherwise)) if _are_conditions(then, otherwise):
                branches = ex.Conjunction((test, then)), ex.Conjunction((ex.Negation(test), otherwise))
                return self.can_be(wanted, ex.Disjunction(branches))
            case ex.Compare("in", left, ex.ListOf(items)) if items:
                return self.can_be(wanted, ex.Disjunction(tuple(ex.Compare("==", left, item) for item in items)))
            case ex.Compare() | ex.Knows():
                exactly = self._exactly(self._filled(node))
                if exactly is None:
                    return self._opaque(wanted, node)
                return exactly if wanted else negate(exactly)
            case ex.Field() | ex.Last() | ex.Apply() | ex.Quantified() | ex.ConfidenceBelow() | ex.Prose():
                # These depend on run-time data, which a game's state does not hold.
                return self._opaque(wanted, node)
            case ex.Selected():
                return self._opaque(wanted, node)
            case ex.Number() | ex.Text() | ex.Nil() | ex.ListOf() | ex.MapOf() | ex.Secret() | ex.Withheld():
                return self._opaque(wanted, node)
            case ex.Length() | ex.Comprehension() | ex.Calls() | ex.Total() | ex.Spent() | ex.Belief() | ex.Measure():
                # These and the literals above are not truths, so the checker lets them stand only inside a test.
                return self._opaque(wanted, node)
            case ex.TemporalAlways() | ex.TemporalEventually() | ex.TemporalNext() | ex.TemporalUntil():
                raise ProofUndecided(f"{quoted(show(node))} has no truth in a single state")
            case _:
                assert_never(node)

    def _opaque(self, wanted: bool, node: ex.Expression) -> bool:
        """Whether a test that the game does not model can have the wanted truth. Constants may still settle it."""
        filled = self._filled(node)
        with suppress(WorkLimitExceeded):
            if is_closed(filled) and ((truth := condition(filled)(Frame())) is not None or filled != node):
                return truth is wanted
        if self.written:
            self.check()
            if self.written.rule_out(node if wanted else ex.Negation(node)):
                return False
        if self.strict:
            raise ProofUndecided(f"a proof cannot read {quoted(show(node))}; write it with `not`, `and` and `or`")
        self.assumed = True
        return True

    def _filled(self, node: ex.Expression) -> ex.Expression:
        return self.written.filled(node) if self.written else node

    def _exactly(self, node: ex.Expression) -> Prop | None:
        """The states in which a `knows` or a comparison is true, or None if it is opaque."""
        if isinstance(node, ex.Knows):
            hidden = {fact for fact in facts_in(node) if not self.knows(fact)}
            inner = replace(self)
            claim = inner.can_be(True, node.operand)
            return None if inner.assumed else for_all_values(hidden, claim, self.check)
        if isinstance(node, ex.Compare) and node.operator in ex.RELATIONS:
            if isinstance(node.right, ex.Number):
                return self._compared(node.left, node.operator, node.right.value)
            if isinstance(node.left, ex.Number):
                return self._compared(node.right, ex.MIRRORED[node.operator], node.left.value)
        return None

    def _compared(self, node: ex.Expression, relation: str, number: int | float) -> Prop | None:
        compare = ex.RELATIONS[relation]
        if isinstance(node, ex.Belief):
            return any_of(FactIs(node.fact, value) for value in (False, True) if compare(value, number))
        if not (isinstance(node, ex.Calls | ex.Spent) and self.counter_set):
            return None
        counter = self.counter_set.calls((node.tool,)) if isinstance(node, ex.Calls) else self.counter_set.spent()
        counter.enables = True
        call = (self.other_member, self.tool) if self.other_member else self.tool
        above = counter.exceeds(call, exact(number))
        below = negate(counter.exceeds(call, exact(number), or_equals=True))
        cases = ((-1, below), (0, all_of([negate(below), negate(above)])), (1, above))
        return any_of(where for sign, where in cases if compare(sign, 0))
