"""Canonical JSON (RFC 8785) for any value, and the way back without loss.

What that standard cannot write, or writes differently from `json`, becomes an object with one tagged key. So the
standard library's fast encoder gives the canonical bytes, and a NaN or a huge integer is judged the same on replay.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

_SAFE_INTEGER = 2**53 - 1
_SURROGATE = re.compile("[\ud800-\udfff]")
# RFC 8785 sorts keys by UTF-16 unit, which agrees with Python's order only below the surrogates.
_AWKWARD_KEY = re.compile("^\\$|[\ud800-\U0010ffff]")
_TAGS = frozenset(("$integer", "$float", "$text", "$pairs"))


dumps = json.JSONEncoder(sort_keys=True, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def portable(value: Any) -> Any:
    """The value in the part of JSON that `dumps` writes canonically. Of anything else, only the type's name is kept."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() or not _SURROGATE.search(value) else {"$text": json.dumps(value)}
    if value is None or kind is bool or (kind is int and abs(value) <= _SAFE_INTEGER):
        return value
    if kind is dict or (kind is not list and isinstance(value, Mapping)):
        if _has_awkward_key(value):
            return {"$pairs": [[portable(key), portable(item)] for key, item in value.items()]}
        return {key: item if type(item) is str and item.isascii() else portable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(portable, value))
    if isinstance(value, int):
        return int(value) if abs(value) <= _SAFE_INTEGER else {"$integer": hex(value)}
    if isinstance(value, float):
        return _portable_float(float(value))
    return portable(str.__str__(value)) if isinstance(value, str) else {"$opaque": kind.__name__}


def _has_awkward_key(value: Mapping[Any, Any]) -> bool:
    try:
        keys = "".join(value)
    except TypeError:
        return True
    return (not keys.isascii() or "$" in keys) and any(map(_AWKWARD_KEY.search, value))


def _portable_float(value: float) -> Any:
    if abs(value) <= _SAFE_INTEGER:
        if value.is_integer():
            return int(value)
        if abs(value) >= 1e-4:
            return value
    return {"$float": repr(value)}


def restored(value: Any) -> Any:
    """The inverse of `portable`, except that a whole float comes back as an integer."""
    if isinstance(value, list):
        return [restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) != 1 or _TAGS.isdisjoint(value):
        return {key: restored(item) for key, item in value.items()}
    ((tag, content),) = value.items()
    if tag == "$pairs":
        return {tuple(key) if isinstance(key, list) else key: item for key, item in restored(content)}
    if tag == "$text":
        return json.loads(content)
    return int(content, 16) if tag == "$integer" else float(content)
