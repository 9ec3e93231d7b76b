"""Copies any Python value into the JSON values that rules read, and marks what cannot be read."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from cc2.arith.resource import exact

MAX_DEPTH = 100
MAX_INTEGER_BITS = 4096
EXACT_FLOATS = 2**53


class Unreadable(Enum):
    """The type of `WITHHELD`."""

    WITHHELD = "withheld"


# Stands in a list or a map for a value that is there and cannot be read, such as a secret. None there means null.
WITHHELD = Unreadable.WITHHELD
# What stands for it in JSON.
WITHHELD_JSON = {"$cc2": "withheld"}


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
    return unreadable if (inner := unwrapped(value)) is None else plain(inner, unreadable, depth + 1)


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


def unwrapped(value: Any) -> Any:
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
