"""The operations from which a built-in builds its z3 encoding.

`analysis.smt` implements them, so the table of built-ins never imports z3.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from ...model import expressions as ex
from ..values import ValueType

# The encoder's own objects: a value of any type, which may be unknown, or a three-valued truth.
Symbolic: TypeAlias = Any
# A z3 number, string or boolean. Python's arithmetic and comparison operators work on it.
Term: TypeAlias = Any


class OpaqueFunction(NamedTuple):
    """A function of which the solver knows only that it is one, and what `compute` gives for some samples.

    The samples are `try_numbers`, the strings written in the rules, and what `try_also` makes of each of those. A
    result that is known is a whole number `within` that range, if there is one.

    For a test of a value against a constant, `entails(a, b)` is its result with `b` for every value that passes with
    `a`, or None if that depends on the value.
    """

    name: str
    result: ValueType | None
    compute: Callable[..., Any]
    try_also: Callable[[str], Iterable[str]] = lambda _: ()
    try_numbers: Sequence[int] = (0, 1, 2)
    within: range | None = None
    entails: Callable[[str, str], bool | None] | None = None


# Each operand of a function, with the one type that it must have, if there is one.
TypedOperands: TypeAlias = Sequence[tuple[ValueType | None, Symbolic]]


class ValueOperations(Protocol):
    """Encodes functions of values. A method that gives None has no exact encoding for those operands."""

    def opened(self, value: Symbolic) -> Symbolic: ...

    def listed(self, value: Symbolic) -> Symbolic: ...

    def exact(self, result: ValueType | None, operands: TypedOperands, make: Callable[..., Term]) -> Symbolic:
        """`make` applied to the operands' terms. It is unknown unless each operand has the type beside it."""

    def uninterpreted(self, function: OpaqueFunction, operands: TypedOperands) -> Symbolic:
        """It is unknown unless each operand has the type beside it, if any."""

    def product(self, left: Symbolic, right: Symbolic) -> Symbolic: ...

    def quotient(self, left: Symbolic, right: Symbolic) -> Symbolic: ...

    def rounded(self, value: Symbolic, places: Symbolic | None = None) -> Symbolic | None: ...

    def extreme(self, operands: Sequence[Symbolic], *, greatest: bool) -> Symbolic: ...

    def sum(self, items: Symbolic) -> Symbolic: ...

    def if_(self, test: Symbolic, then: Symbolic, otherwise: Symbolic) -> Symbolic: ...

    def present(self, value: Symbolic) -> Symbolic: ...

    def default(self, value: Symbolic, fallback: Symbolic) -> Symbolic: ...

    def index(self, whole: Symbolic, position: Symbolic) -> Symbolic: ...

    def comprehension(
        self, items: Symbolic, keeps: Callable[[Symbolic], Symbolic], body: Callable[[Symbolic], Symbolic], nested: bool
    ) -> Symbolic: ...

    def joined(self, first: Symbolic, second: Symbolic) -> Symbolic: ...

    def uniq(self, items: Symbolic) -> Symbolic: ...

    def zipped(self, first: Symbolic, second: Symbolic) -> Symbolic | None: ...

    def entries(self, whole: Symbolic, *, keys: bool) -> Symbolic: ...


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

    def mentions(self, source: Symbolic, value: Symbolic) -> Symbolic: ...

    def if_then_else(self, test: Term, then: Term, otherwise: Term) -> Term: ...

    @property
    def operations(self) -> ValueOperations: ...

    # The state of the run. Counts and sums include the proposed call.

    def now(self) -> Symbolic: ...

    def said(self) -> Symbolic: ...

    def knows(self, claim: ex.Expression) -> Symbolic: ...

    def belief(self, fact: str) -> Symbolic: ...

    def is_calling(self, tool: str) -> Symbolic: ...

    def calls(self, tool: str) -> Symbolic: ...

    def total(self, tool: str, argument: str, signed: bool) -> Symbolic: ...

    def spent(self) -> Symbolic: ...

    def last(self, tool: str, path: Sequence[str]) -> Symbolic: ...

    def confidence_below(self, threshold: float) -> Symbolic: ...
