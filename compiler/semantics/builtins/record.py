"""The record that describes one built-in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from cc2.arith.temporal import Formula
from cc2.compiler.model import Capability

from ...model import expressions as ex
from ..frames import Read, Reader, Test
from ..values import ValueType
from .encoding import Symbolic


class Polarity(Enum):
    """Which way a result can move when an input rises. Truths are ordered false < unknown < true."""

    POSITIVE = "never falls"
    NEGATIVE = "never rises"
    MIXED = "may move either way"


# How an argument is written, and what a record's `evaluate` and `encode` receive for it.
#
#   role        written as                           evaluate gets   encode gets
#   value       an expression                        a Reader        a symbolic value
#   list        the same; one literal is its list    a Reader        a symbolic value
#   condition   a boolean expression                 a Test          a symbolic truth
#   body        a condition in which `it` is bound   a Test          a function from the item to a truth
#   claim       a condition on facts, or an atom     a CompiledClaim         the expression
#   tool, argument, fact, secret: an atom or string  the name        the name
#   confidence  a number from 0 to 1                 the number      the number
#   flag        `name: true`, optional               a bool          a bool
#   path        `.a.b` after the call                the keys        the keys
Role: TypeAlias = Literal[
    "value", "list", "condition", "body", "claim", "tool", "argument", "fact", "secret", "confidence", "flag", "path"
]
EXPRESSION_ROLES = frozenset(("value", "list", "condition", "body", "claim"))


@dataclass(frozen=True, slots=True)
class Parameter:
    """One parameter of a built-in."""

    name: str
    role: Role = "value"
    # The types that a value may have. Empty means any.
    types: tuple[ValueType, ...] = ()
    polarity: Polarity = Polarity.MIXED
    # When the first argument has one of these types, this value (or each item of this list) must have it too.
    like_first: tuple[ValueType, ...] = ()
    # For a flag: what setting it does, to complete "write … to".
    purpose: str = ""


class CompiledClaim(NamedTuple):
    """The compiled argument of `knows`."""

    test: Test
    facts: Sequence[str]
    has_inner_knows: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Builtin:
    """One operator or function: how it is written, what it reads, and what it means to the gate and to z3.

    Each callable takes one argument for each parameter. A shorthand, such as `never`, has only `build`, which
    expands it into other built-ins.
    """

    name: str
    parameters: tuple[Parameter, ...] = ()
    # Whether the last parameter may be repeated.
    variadic: bool = False
    result: ValueType | None
    notation: Literal["call", "infix", "prefix"] = "call"
    doc: str
    example: str
    # Whether a program is barred from naming a fact or rule after it. Leave this off for a new built-in.
    reserved: bool = False
    never_negative: bool = False

    # Makes the node that is stored in a plan.
    build: Callable[..., ex.Expression]
    # What it reads of the run by itself, apart from what its operands read, and how its result moves with that.
    reads: Callable[..., Iterable[Read]] | None = None
    reads_polarity: Polarity = Polarity.POSITIVE
    # Makes the closure that gives its value in one state. Temporal operators and measures have no such value.
    evaluate: Callable[..., Reader] | None = None
    # Makes its z3 term. The first argument is an `encoding.Encoder`.
    encode: Callable[..., Symbolic] | None = None
    # For a connective or a temporal operator: makes a monitor's formula from those of its operands.
    formula: Callable[..., Formula] | None = None
    # For a measure: scores an option of a `choose` by the capabilities that it calls. Higher is better.
    score: Callable[[Sequence[Capability]], Fraction] | None = None

    @cached_property
    def positional(self) -> tuple[Parameter, ...]:
        """The parameters whose arguments are written in order between the brackets."""
        return tuple(parameter for parameter in self.parameters if parameter.role not in ("flag", "path"))

    @cached_property
    def flags(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role == "flag")

    @cached_property
    def takes_path(self) -> bool:
        return any(parameter.role == "path" for parameter in self.parameters)

    def bind(self, arguments: Sequence[Any]) -> Iterable[tuple[Parameter, Any]]:
        """Pairs each argument with its parameter."""
        extra = self.parameters[-1:] * (len(arguments) - len(self.parameters)) if self.variadic else ()
        return zip(self.parameters + extra, arguments, strict=False)


def condition(name: str, polarity: Polarity = Polarity.POSITIVE) -> Parameter:
    return Parameter(name, "condition", ("boolean",), polarity)
