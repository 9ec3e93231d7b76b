"""The types of values, and the forms in which text and numbers are compared."""

import re
import unicodedata
from collections.abc import Mapping
from fractions import Fraction
from itertools import groupby
from typing import Any, Literal, TypeAlias, get_args

from cc2.arith.resource import exact

from .results import ResultBlocks, ResultText

Truth: TypeAlias = bool | None
Amount: TypeAlias = int | Fraction
ValueType: TypeAlias = Literal["number", "string", "boolean", "list", "map"]
VALUE_TYPES: tuple[ValueType, ...] = get_args(ValueType)
MAX_MARKS = 1000

_SYMBOLS = re.compile(r"[^\w\x00-\x7f]{2,}")


class CallValue(dict[str, Any]):
    """A past call as a map. Its type tells it from any map that a tool or a model wrote."""


# The type in conditions of each Python type that a plain value can have.
KINDS: Mapping[type, ValueType] = {
    int: "number",
    float: "number",
    Fraction: "number",
    str: "string",
    ResultText: "string",
    ResultBlocks: "list",
    bool: "boolean",
    list: "list",
    dict: "map",
    CallValue: "map",
}


def text(value: Any) -> str | None:
    """A string in NFC, which is the form that it is compared in. None for any other value."""
    if not isinstance(value, str):
        return None
    if value.isascii():
        return value
    # Normalizing takes time in the square of the length of a run of combining marks.
    if len(value) > MAX_MARKS and any(_too_many_marks(run) for run in _SYMBOLS.findall(value) if len(run) > MAX_MARKS):
        return None
    return unicodedata.normalize("NFC", value)


def _too_many_marks(symbols: str) -> bool:
    runs = groupby(symbols, lambda character: unicodedata.category(character)[0])
    return any(category == "M" and len(list(run)) > MAX_MARKS for category, run in runs)


def amount(value: Any) -> Amount | None:
    """A number in a form that adds without rounding."""
    kind = type(value)
    if kind is float:
        return int(value) if value.is_integer() else exact(value)
    return value if kind is int or kind is Fraction else None


def amount_in(spelling: str) -> Amount:
    """The amount that `str` spelt so."""
    return Fraction(spelling) if "/" in spelling else int(spelling)
