"""Compares values, in Kleene's three-valued logic."""

import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from .kinds import KINDS, Truth, amount, text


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
