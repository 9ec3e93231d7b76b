"""Step ids, and the form of a call's arguments by which it is recognised after a pause, a retry or a restart."""

import dataclasses
import hashlib
import json
import math
import re
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from cc2.compiler.semantics import MAX_DEPTH, MAX_INTEGER_BITS

from .storable import dumps, jsonable

# Half of a surrogate pair has no UTF-8 form, so serializers put "?" or U+FFFD in its place.
_UNENCODABLE = re.compile("[\ud800-\udfff\ufffd]")
# A UUID or a long hex token, a time of day after a date, and seconds or milliseconds since 1970.
_GENERATED = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?"
    r"|(?<![\d.])[12]\d{9}(\.\d+|(\d{3}){0,3})(?!\d)"
)
# The ids of stored steps are hashes of this text.
_sorted_dumps = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def step_id(*identity: Any) -> str:
    """The id of the step that these JSON values identify."""
    return "call_" + hashlib.sha256(_sorted_dumps(identity).encode()).hexdigest()[:20]


def without_generated(form: Any) -> str | None:
    """A stable form as text, less what looks like a fresh id or the present time. None if it has no such part."""
    text, found = _GENERATED.subn("*", dumps(form))
    return text if found else None


def stable_form(value: Any) -> Any:
    """JSON that is the same in every process, and before and after the value has been through a checkpoint.

    It leaves out what serializers do not keep: the order of keys and of sets, the class of a sequence or a record,
    and whether a whole number is a float. A value that cannot be read gives None, and its call is denied later.
    """
    try:
        return _stable(value, 0)
    except Exception:
        return None


def _stable(value: Any, depth: int) -> Any:
    if depth > 2 * MAX_DEPTH:
        raise ValueError("nested too deep")
    # The commonest cases come first and by their exact type, since every call passes here.
    if (kind := type(value)) is bool or value is None or (kind is str and value.isascii()):
        return value
    if kind is list:
        return [_stable(item, depth + 1) for item in value]
    if kind is dict:
        return _entries(value, depth)
    if kind is int:
        return _number(value)
    if isinstance(value, Enum):
        return _stable(value.value, depth + 1)
    if isinstance(value, str):
        return value if value.isascii() else _UNENCODABLE.sub("?", value)
    if isinstance(value, int | float):
        return _number(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, Mapping):
        return _entries(value, depth)
    if isinstance(value, set | frozenset):
        return sorted((_stable(item, depth + 1) for item in value), key=dumps)
    if isinstance(value, list | tuple | deque) and not hasattr(value, "_asdict"):
        return [_stable(item, depth + 1) for item in value]
    return _stable(_contents(value), depth + 1)


def _entries(value: Mapping[Any, Any], depth: int) -> Any:
    pairs = [(_key(key, depth), _stable(item, depth + 1)) for key, item in value.items()]
    entries = dict(sorted(pairs, key=lambda pair: pair[0]))
    # Keys that differ only in what is left out must not hide each other's values.
    return entries if len(entries) == len(pairs) else sorted(map(dumps, pairs))


def _number(value: int | float) -> Any:
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        if not value.is_integer():
            return float(value)
        # By its digits, as PostgreSQL's jsonb gives 1e23 back as that integer and not as the float's exact value.
        value = int(Decimal(repr(float(value))))
    return int(value) if value.bit_length() <= MAX_INTEGER_BITS else hex(value)


def _key(key: Any, depth: int) -> str:
    form = _stable(key, depth + 1)
    return form if isinstance(form, str) else dumps(form)


def _contents(value: Any) -> Any:
    """What a checkpoint keeps of an object. A record comes back as this map where its class cannot be loaded."""
    if isinstance(value, type):
        return jsonable(value)
    if dataclasses.is_dataclass(value):
        return {entry.name: getattr(value, entry.name) for entry in dataclasses.fields(value)}
    for method in ("get_secret_value", "model_dump", "_asdict"):
        if callable(contents := getattr(value, method, None)):
            return contents()
    return jsonable(value)
