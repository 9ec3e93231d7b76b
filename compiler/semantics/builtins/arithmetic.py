"""Arithmetic. It is exact: a float means the decimal that it prints as, and a quotient is a fraction."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ..values import MAX_INTEGER_BITS, Amount, amount
from ..work import within_limit
from .encoding import Symbolic, Term
from .functions import function
from .record import Builtin, Parameter, Polarity

# Ten to this power is just past the largest number, so rounding to more places than this is never computed.
_MAX_PLACES = math.ceil(MAX_INTEGER_BITS * math.log10(2))
# What one operation on fractions is charged.
_STEPS = 4


def number(name: str, polarity: Polarity = Polarity.MIXED, *, optional: bool = False) -> Parameter:
    return Parameter(name, types=("number",), polarity=polarity, optional=optional)


def exactly(compute: Callable[..., Amount | None]) -> Callable[..., Amount | None]:
    """The function of exact numbers as one of plain numbers."""
    return lambda *numbers: None if (result := compute(*map(amount, numbers))) is None else within_limit(result)


def _operator(
    symbol: str,
    polarities: tuple[Polarity, Polarity],
    compute: Callable[[Any, Any], Any],
    doc: str,
    encode: Callable[..., Term] | None = None,
    encode_values: Callable[..., Symbolic] | None = None,
) -> Builtin:
    return function(
        symbol,
        *map(number, "ab", polarities),
        notation="infix",
        result="number",
        doc=doc,
        example=f"args.amount {symbol} 2",
        steps=lambda *_: _STEPS,
        compute=exactly(compute),
        encode=encode,
        encode_values=encode_values,
    )


def _extreme(name: str, choose: Callable[[list[Any]], Amount], words: str) -> Builtin:
    def compute(*values: Any) -> Amount | None:
        items = values[0] if len(values) == 1 else values
        numbers = list(map(amount, items)) if isinstance(items, list | tuple) else []
        return choose(numbers) if numbers and None not in numbers else None

    return function(
        name,
        Parameter("a", types=("number", "list"), items="number", polarity=Polarity.POSITIVE),
        number("b", Polarity.POSITIVE, optional=True),
        variadic=True,
        result="number",
        doc=f"The {words} of two or more numbers, or of the numbers in one list. It is unknown for an empty list.",
        example=f"{name}(args.amount, 100)",
        unknown=("needs two numbers, or a list of one or more numbers", f"write `{name}(a, b)` or `{name}(list)`"),
        compute=compute,
        encode_values=lambda smt, *operands: smt.extreme(operands, greatest=choose is max),
    )


def _sum(items: list[Any]) -> Amount | None:
    total: Amount = 0
    for term in map(amount, items):
        if term is None:
            return None
        total = within_limit(total + term)
    return total


def _round(value: Amount, places: Amount = 0) -> Amount | None:
    if places.denominator != 1:
        return None
    scale = within_limit(Fraction(10) ** int(max(-_MAX_PLACES, min(places, _MAX_PLACES))))
    return Fraction(math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)), 1 if value >= 0 else -1) / scale


def _fault_of_places(places: Any) -> tuple[str, str] | None:
    return None if places == int(places) else ("is not a whole number of places", "write one such as `2`")


_UP, _DOWN, _MIXED = Polarity.POSITIVE, Polarity.NEGATIVE, Polarity.MIXED

ARITHMETIC = (
    _operator("+", (_UP, _UP), operator.add, "The sum of two numbers.", lambda _, a, b: a + b),
    _operator("-", (_UP, _DOWN), operator.sub, "The first number less the second.", lambda _, a, b: a - b),
    _operator(
        "*",
        (_MIXED, _MIXED),
        operator.mul,
        "The product of two numbers.",
        encode_values=lambda smt, a, b: smt.product(a, b),
    ),
    function(
        "/",
        number("a"),
        Parameter("b", types=("number",), fault=lambda b: None if b else ("is zero", "divide by another number")),
        notation="infix",
        result="number",
        doc="The exact quotient of two numbers. Dividing by zero is unknown.",
        example="args.amount / 2",
        unknown=("divides by zero", "divide by another number"),
        steps=lambda *_: _STEPS,
        compute=exactly(lambda a, b: Fraction(a, b) if b else None),
        encode_values=lambda smt, a, b: smt.quotient(a, b),
    ),
    function(
        "negate",
        number("x", _DOWN),
        notation="prefix",
        symbol="-",
        result="number",
        doc="The number with the opposite sign.",
        example="-args.amount",
        compute=operator.neg,
        encode=lambda _, x: -x,
    ),
    function(
        "abs",
        number("x"),
        result="number",
        doc="The number without its sign.",
        example="abs(args.amount)",
        never_negative=True,
        compute=abs,
        encode=lambda smt, x: smt.if_then_else(x < 0, -x, x),
    ),
    _extreme("min", min, "least"),
    _extreme("max", max, "greatest"),
    function(
        "round",
        number("x", _UP),
        Parameter("places", types=("number",), optional=True, fault=_fault_of_places),
        result="number",
        doc="The number rounded to that many decimal places, by default 0. A half is rounded away from zero.",
        example="round(args.amount, 2)",
        unknown=("is not to a whole number of places", "write one such as `2`"),
        steps=lambda _, places=0: 4 * _STEPS + int(min(abs(places), _MAX_PLACES)),
        compute=exactly(_round),
        encode_values=lambda smt, *operands: smt.rounded(*operands),
    ),
    function(
        "sum",
        Parameter("list", types=("list",), items="number"),
        result="number",
        doc="The sum of the numbers in a list. It is 0 for an empty list.",
        example="sum(args.amounts)",
        unknown=("takes in an item that is missing or not a number", "sum only numbers"),
        steps=lambda items: _STEPS * len(items),
        compute=_sum,
        encode_values=lambda smt, items: smt.sum(items),
    ),
)
