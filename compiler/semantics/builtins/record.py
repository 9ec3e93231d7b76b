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
from ..frames import Lookup, Read, Reader, Test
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
#   nullable    the same; absent is not withheld     a Lookup        a symbolic value
#   list        a value; one  literal is its list    a Reader        a symbolic value
#   condition   a boolean expression                 a Test          a symbolic truth
#   body        a condition with a variable bound    a Test          a function from the item to a truth
#   each        a value with a variable bound        a Lookup        a function from the item to a value
#   claim       a condition on facts, or an atom     a CompiledClaim         the expression
#   tool, argument, fact, secret: an atom or string  the name        the name
#   confidence  a number from 0 to 1                 the number      the number
#   flag        `name: true`, optional               a bool          a bool
#   path        `.a.b` after the call                the keys        the keys
Role: TypeAlias = Literal[
    "value", "nullable", "list", "condition", "body", "each", "claim",
    "tool", "argument", "fact", "secret", "confidence", "flag", "path",
]  # fmt: skip
EXPRESSION_ROLES = frozenset(("value", "nullable", "list", "condition", "body", "each", "claim"))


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
    # The type that each item must have, if it is a list.
    items: ValueType | None = None
    # Whether its value may be the result itself, and so must fit where the call stands.
    is_result: bool = False
    # Whether it may be left out, with all after it.
    optional: bool = False
    # Whether it is written `name: value`.
    keyword: bool = False
    # Given a value that is known when compiling: what is wrong with it and what to write instead, or None.
    fault: Callable[[Any], tuple[str, str] | None] | None = None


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
    notation: Literal["call", "infix", "prefix", "index"] = "call"
    # How an operator is written, if not as its name.
    symbol: str = ""
    doc: str
    example: str
    # Whether a program is barred from naming a fact or rule after it. Leave this off for a new built-in.
    reserved: bool = False
    never_negative: bool = False
    # The type of each item, if the result is a list.
    items: ValueType | None = None
    # Why it can be unknown for arguments of the right types, to follow the call in a sentence, and what to write then.
    unknown: tuple[str, str] | None = None

    # Makes the node that is stored in a plan.
    build: Callable[..., ex.Expression]
    # What it reads of the run by itself, apart from what its operands read, and how its result moves with that.
    reads: Callable[..., Iterable[Read]] | None = None
    reads_polarity: Polarity = Polarity.POSITIVE
    # Makes the closure that gives its value in one state. Temporal operators and measures have no such value.
    evaluate: Callable[..., Reader] | None = None
    # As `evaluate`, for a built-in whose value may be absent. It needs only one of the two.
    lookup: Callable[..., Lookup] | None = None
    # Makes its z3 term. The first argument is an `encoding.Encoder`.
    encode: Callable[..., Symbolic] | None = None
    # For a connective or a temporal operator: makes a monitor's formula from those of its operands.
    formula: Callable[..., Formula] | None = None
    # For a measure: scores an option of a `choose` by the capabilities that it calls. Higher is better.
    score: Callable[[Sequence[Capability]], Fraction] | None = None

    @cached_property
    def positional(self) -> tuple[Parameter, ...]:
        """The parameters whose arguments are written in order between the brackets."""
        return tuple(each for each in self.parameters if each.role not in ("flag", "path") and not each.keyword)

    @cached_property
    def keywords(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.keyword)

    @cached_property
    def flags(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.role == "flag")

    def bind(self, arguments: Sequence[Any]) -> Iterable[tuple[Parameter, Any]]:
        """Pairs each argument with its parameter."""
        extra = self.parameters[-1:] * (len(arguments) - len(self.parameters)) if self.variadic else ()
        return zip(self.parameters + extra, arguments, strict=False)


def condition(name: str, polarity: Polarity = Polarity.POSITIVE) -> Parameter:
    return Parameter(name, "condition", ("boolean",), polarity)
