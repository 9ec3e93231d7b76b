"""The values that conditions read, and how they compare. None stands for unknown, as a value and as a truth."""

import json
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from pathlib import PurePath
from typing import Any, Literal, TypeAlias, get_args
from uuid import UUID

from cc2.arith.resource import exact

Truth: TypeAlias = bool | None
Amount: TypeAlias = int | Fraction
ValueType: TypeAlias = Literal["number", "string", "boolean", "list", "map"]
VALUE_TYPES: tuple[ValueType, ...] = get_args(ValueType)

MAX_DEPTH = 100
MAX_INTEGER_BITS = 4096
MAX_MARKS = 1000
EXACT_FLOATS = 2**53

_SYMBOLS = re.compile(r"[^\w\x00-\x7f]{2,}")


class Unreadable(Enum):
    """The type of `WITHHELD`."""

    WITHHELD = "withheld"


# Stands in a list or a map for a value that is there and cannot be read, such as a secret. None there means null.
WITHHELD = Unreadable.WITHHELD
# What stands for it in JSON.
WITHHELD_JSON = {"$cc2": "withheld"}


class ResultText(str):
    """A tool's result that is text. It is a string, but its fields and items are those of the JSON that it spells."""

    @cached_property
    def content(self) -> Any:
        """The object or array that it spells, `WITHHELD` if that is ambiguous or too deep, or else None."""
        if self.lstrip("\ufeff \t\r\n")[:1] not in ("{", "["):
            return None
        try:
            return for_rules(json.loads(self.lstrip("\ufeff"), parse_float=Decimal, object_pairs_hook=_unambiguous))
        except json.JSONDecodeError:
            return None
        except (ValueError, ArithmeticError, RecursionError):
            return WITHHELD


class ResultBlocks(list[Any]):
    """A tool's result that is MCP content blocks. It is a list, but its fields and items are those of its JSON text."""

    @cached_property
    def content(self) -> Any:
        """That of the one text block that is JSON. `WITHHELD` if several are, and None if none is."""
        texts = (block.get("text") for block in self if block["type"] == "text")
        found = [content for each in texts if type(each) is str and (content := ResultText(each).content) is not None]
        return WITHHELD if len(found) > 1 else found[0] if found else None


class CallValue(dict[str, Any]):
    """A past call as a map. Its type tells it from any map that a tool or a model wrote."""


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so neither does."""
    whole: dict[str, Any] = {}
    for key, item in pairs:
        whole[key] = WITHHELD if key in whole else item
    return whole


def as_result(value: Any) -> Any:
    """A tool's plain result as rules read it."""
    if type(value) is str:
        return ResultText(value)
    is_blocks = type(value) is list and all(type(block) is dict and "type" in block for block in value)
    return ResultBlocks(value) if is_blocks and any(block["type"] == "text" for block in value) else value


def opened(value: Any) -> Any:
    """The value whose fields are taken: the JSON in a result that is text, or else the value itself."""
    if type(value) is ResultText or type(value) is ResultBlocks:
        return value if value.content is None else value.content
    return value


def listed(value: Any) -> Any:
    """The value whose items are taken. Blocks are the items themselves, unless their text is an array."""
    content = opened(value)
    return value if type(value) is ResultBlocks and type(content) is not list else content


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


def plain(value: Any, unreadable: Any = None, depth: int = 0) -> Any:
    """A copy made of JSON values only. What has no such form, as NaN and infinity have not, becomes `unreadable`."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        return value if value.bit_length() <= MAX_INTEGER_BITS else unreadable
    if kind is float:
        if -EXACT_FLOATS < value < EXACT_FLOATS:
            return value
        return int(exact(value)) if math.isfinite(value) else unreadable
    if value is WITHHELD or (kind is dict and unreadable is not None and value == WITHHELD_JSON):
        return unreadable
    if depth >= MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if kind is dict or isinstance(value, Mapping):
        return {
            key if type(key) is str else _key_text(key): plain(item, unreadable, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, unreadable, depth + 1) for item in value]
    return unreadable if (inner := _unwrapped(value)) is None else plain(inner, unreadable, depth + 1)


def _key_text(key: object) -> str:
    # Python refuses to write a huge integer in decimal.
    return hex(key) if isinstance(key, int) and key.bit_length() > MAX_INTEGER_BITS else str(key)


def for_rules(value: Any) -> Any:
    """The plain copy that rules read, with `WITHHELD` for what has no JSON form. It also reads `to_json`'s result."""
    return plain(value, WITHHELD)


def to_json(value: Any) -> Any:
    """A value that rules read, as JSON in which what is withheld stays apart from null."""
    return plain(value, WITHHELD_JSON)


def nulls_withheld(value: Any) -> Any:
    """JSON for rules, from a source that writes null for what it did not keep, so that no null can be trusted."""
    if isinstance(value, dict):
        return {key: nulls_withheld(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(nulls_withheld, value))
    return WITHHELD if value is None else value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Decimal):
        # Rounding could carry an amount under a limit.
        return float(value) if value.is_finite() and Decimal(repr(float(value))) == value else None
    if isinstance(value, PurePath | UUID | date):
        return value.isoformat() if isinstance(value, date) else str(value)
    if isinstance(value, type):
        return None
    if is_dataclass(value):
        return {entry.name: getattr(value, entry.name) for entry in fields(value)}
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else None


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


def known(value: Any) -> Any:
    """What `find` gave, as an operand: None for unknown, whether it is absent or withheld."""
    return None if value is WITHHELD else value


def entry(whole: Mapping[str, Any], key: str) -> Any:
    """The value under a key, or None if it is unknown."""
    return known(_under(whole, key))


def _under(whole: Mapping[str, Any], key: str) -> Any:
    """The value under a key, however its accents are composed. `WITHHELD` if the map has it in two spellings."""
    if key.isascii():
        return whole.get(key)
    wanted = text(key)
    found = [item for other, item in whole.items() if text(other) == wanted]
    return WITHHELD if len(found) > 1 else found[0] if found else None


def find(value: Any, keys: Iterable[str]) -> Any:
    """The part of a value at a path of keys: None if it is absent or null, and `WITHHELD` if it cannot be read."""
    for key in keys:
        if type(value) is not dict and not isinstance(value, Mapping):
            value = opened(value)
            if value is WITHHELD:
                return value
            if value is None or (type(value) in KINDS and type(value) is not dict):
                return None
            if type(value) is not dict and type(value := _unwrapped(value)) is not dict:
                return WITHHELD if value is None else None
        value = _under(value, key)
    return value


def value_at(value: Any, keys: Iterable[str]) -> Any:
    """The part of a value at a path of keys, or None if it is unknown."""
    return None if (found := find(value, keys)) is WITHHELD else found


def pruned(value: Any, paths: Iterable[tuple[str, ...]]) -> Any:
    """As much of the value as those paths read, in plain form. A key that is read and absent is kept with None."""
    if (below := _by_first_key(paths)) is None or value is WITHHELD:
        return for_rules(value)
    parts = ((key, find(value, (key,)), rest) for key, rest in sorted(below.items()))
    return {key: None if part is None else pruned(part, rest) for key, part, rest in parts}


def unpruned(value: Any, paths: Iterable[tuple[str, ...]]) -> Any:
    """A value that was `pruned` for some paths, to be read by these. What was left out is withheld, not absent."""
    if (below := _by_first_key(paths)) is None or type(value) is not dict:
        return value
    return value | {key: unpruned(value.get(key, WITHHELD), rest) for key, rest in below.items()}


def _by_first_key(paths: Iterable[tuple[str, ...]]) -> dict[str, list[tuple[str, ...]]] | None:
    """The rest of each path, by its first key. None if one of them reads the whole value."""
    below: dict[str, list[tuple[str, ...]]] = {}
    for path in paths:
        if not path:
            return None
        below.setdefault(text(path[0]) or path[0], []).append(path[1:])
    return below


def amount(value: Any) -> Amount | None:
    """A number in a form that adds without rounding."""
    kind = type(value)
    if kind is float:
        return int(value) if value.is_integer() else exact(value)
    return value if kind is int or kind is Fraction else None


def amount_in(spelling: str) -> Amount:
    """The amount that `str` spelt so."""
    return Fraction(spelling) if "/" in spelling else int(spelling)


def negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def every(truths: Iterable[Truth]) -> Truth:
    """Kleene's conjunction."""
    result: Truth = True
    for truth in truths:
        if truth is False:
            return False
        if truth is None:
            result = None
    return result


def some(truths: Iterable[Truth]) -> Truth:
    """Kleene's disjunction."""
    return negate(every(map(negate, truths)))


def equal(left: Any, right: Any) -> Truth:
    kind = KINDS.get(type(left))
    if kind is None or kind != KINDS.get(type(right)):
        return None
    if kind == "list":
        return len(left) == len(right) and every(map(equal, left, right))
    if kind == "map":
        return _equal_maps(left, right)
    if kind == "string":
        return compare_strings(operator.eq, left, right)
    return compare_numbers(operator.eq, left, right) if kind == "number" else bool(left == right)


def _equal_maps(left: Mapping[str, Any], right: Mapping[str, Any]) -> Truth:
    one, other = with_nfc_keys(left), with_nfc_keys(right)
    if one is None or other is None:
        return None
    return one.keys() == other.keys() and every(equal(item, other[key]) for key, item in one.items())


def with_nfc_keys(whole: Mapping[str, Any]) -> dict[str | None, Any] | None:
    """The map with its keys in NFC, unless that makes two of them one."""
    entries = {text(key): item for key, item in whole.items()}
    return entries if len(entries) == len(whole) and None not in entries else None


def length(whole: Any) -> int | None:
    counted = with_nfc_keys(whole) if type(whole) is dict else whole if isinstance(whole, list) else text(whole)
    return None if counted is None else len(counted)


def compare_numbers(holds: Callable[[Any, Any], bool], left: Any, right: Any) -> Truth:
    if KINDS.get(type(left)) != "number" or KINDS.get(type(right)) != "number":
        return None
    if type(left) is Fraction or type(right) is Fraction:
        return holds(amount(left), amount(right))
    return holds(left, right)


def member(item: Any, items: Any) -> Truth:
    if item is None:
        return None
    if type(items) is dict:
        return _has_key(items, item)
    if not isinstance(items, list):
        return None
    return some(equal(item, other) for other in items)


def _has_key(whole: Mapping[str, Any], key: Any) -> Truth:
    if (wanted := text(key)) is None:
        return None
    return wanted in whole or (not wanted.isascii() and some(compare_strings(operator.eq, wanted, k) for k in whole))


def contains(whole: Any, part: Any) -> Truth:
    if not isinstance(whole, str):
        return member(part, whole) if isinstance(whole, list) else None
    found = compare_strings(operator.contains, whole, part)
    # NFC merges `<`, `=` or `>` with this stroke into another sign, but the tool would still get the plain one.
    return None if found is False and "\u0338" in whole and part in whole else found


def compare_strings(holds: Callable[[str, str], bool], left: Any, right: Any) -> Truth:
    one, other = text(left), text(right)
    return None if one is None or other is None else holds(one, other)
