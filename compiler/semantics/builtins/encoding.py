"""The operations from which a built-in builds its z3 encoding.

`analysis.smt` implements them, so the table of built-ins never imports z3.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from ...model import expressions as ex
from ..values import ValueType

# The encoder's own objects: a value of any type, which may be unknown, or a three-valued truth.
Symbolic: TypeAlias = Any
# A z3 number, string or boolean. Python's arithmetic and comparison operators work on it.
Term: TypeAlias = Any


class Encoder(Protocol):
    """Builds z3 terms over one symbolic run state.

    An encoding must admit everything that the gate can compute, since "no solution" is taken as a proof. It may admit
    more: the gate confirms each solution before it is shown.
    """

    def negation(self, truth: Symbolic) -> Symbolic: ...

    def conjunction(self, truths: Iterable[Symbolic]) -> Symbolic: ...

    def disjunction(self, truths: Iterable[Symbolic]) -> Symbolic: ...

    def for_all(self, items: Symbolic, body: Callable[[Symbolic], Symbolic]) -> Symbolic: ...

    def compare(self, operator: ex.Operator, left: Symbolic, right: Symbolic) -> Symbolic: ...

    def length(self, whole: Symbolic) -> Symbolic: ...

    def unknown(self) -> Symbolic: ...

    # Functions of values.

    def if_then_else(self, test: Term, then: Term, otherwise: Term) -> Term: ...

    def exact(
        self, result: ValueType | None, operands: Sequence[tuple[ValueType | None, Symbolic]], term: Callable[..., Term]
    ) -> Symbolic:
        """`term` applied to the operands' terms. It is unknown unless each operand has the type beside it."""

    def uninterpreted(
        self,
        name: str,
        result: ValueType | None,
        operands: Sequence[tuple[ValueType | None, Symbolic]],
        compute: Callable[..., Any],
        try_also: Callable[[str], Iterable[str]],
    ) -> Symbolic:
        """A function of which the solver knows only that it is one, and what `compute` gives for sample strings.

        It is unknown unless each operand has the type beside it, if any.
        The samples are the strings written in the rules, and what `try_also` makes of each.
        """

    # The state of the run. Counts and sums include the proposed call.

    def knows(self, claim: ex.Expression) -> Symbolic: ...

    def belief(self, fact: str) -> Symbolic: ...

    def is_calling(self, tool: str) -> Symbolic: ...

    def calls(self, tool: str) -> Symbolic: ...

    def total(self, tool: str, argument: str, signed: bool) -> Symbolic: ...

    def spent(self) -> Symbolic: ...

    def last(self, tool: str, path: Sequence[str]) -> Symbolic: ...

    def confidence_below(self, threshold: float) -> Symbolic: ...
