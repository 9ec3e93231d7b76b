"""Writes Python values as JSON and reads them back, so that a tool gets the same arguments after a pause as without.

What JSON lacks is written as `{"$": tag, "value": ...}`. The tags are a stored format. Reading imports nothing:
a record whose class is not loaded comes back as a map, and an enum's member or a secret as its value.
"""

import dataclasses
import re
import sys
from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel, TypeAdapter

from cc2.compiler.semantics import MAX_DEPTH, MAX_INTEGER_BITS

SECRET_TAG = "cc2-secret"

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
# A datetime is a date too, and an interface an address, so each comes first.
_TIMES: dict[str, Any] = {kind.__name__: kind for kind in (datetime, date, time)}
_IP_TYPES = IPv4Interface, IPv6Interface, IPv4Address, IPv6Address, IPv4Network, IPv6Network
# Pydantic writes these as text.
_SCALARS: dict[str, Any] = {
    kind.__name__: kind for kind in (timedelta, Decimal, Fraction, UUID, Path, AnyUrl, *_IP_TYPES)
}


def to_tagged(value: Any, depth: int = 0) -> Any:
    """Raises ValueError for a value that cannot be written."""
    if depth > 2 * MAX_DEPTH:
        raise ValueError(f"a value is nested more than {2 * MAX_DEPTH} deep")

    def inner(part: Any) -> Any:
        return to_tagged(part, depth + 1)

    if isinstance(value, Enum):
        return _instance("enum", value, inner(value.value))
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        return {"$": "int", "value": hex(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes | bytearray):
        return {"$": "bytes", "value": value.decode("latin-1")}
    if isinstance(value, list):
        return [inner(item) for item in value]
    if isinstance(value, Mapping):
        if all(type(key) is str and key != "$" for key in value):
            return {key: inner(item) for key, item in value.items()}
        return {"$": "map", "value": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, BaseModel):
        return _instance("record", value, inner(dict(value))) | {"given": sorted(value.model_fields_set)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (each.name for each in dataclasses.fields(value) if hasattr(value, each.name))
        return _instance("record", value, inner({name: getattr(value, name) for name in names}))
    if hasattr(type(value), "get_secret_value"):
        return _instance(SECRET_TAG, value, inner(value.get_secret_value()))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return _instance("namedtuple", value, inner(tuple(value)))
    if isinstance(value, re.Pattern):
        return {"$": "pattern", "value": inner([value.pattern, value.flags])}
    for tag, kind in _TIMES.items():
        if isinstance(value, kind):
            # Pydantic would drop the seconds of an offset.
            return {"$": tag, "value": kind.isoformat(value)}
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {"$": tag, "value": [inner(item) for item in value]}
    for tag, kind in _SCALARS.items():
        if isinstance(value, kind):
            return {"$": tag, "value": TypeAdapter(kind).dump_python(value, mode="json")}
    raise ValueError(f"a {type(value).__name__} cannot be stored")


def from_tagged(stored: Any) -> Any:
    if isinstance(stored, list):
        return [from_tagged(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "$" not in stored:
        return {key: from_tagged(item) for key, item in stored.items()}
    tag, value = stored["$"], from_tagged(stored["value"])
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](value)
    if tag in _TIMES:
        return _TIMES[tag].fromisoformat(value)
    if tag in _SCALARS:
        return Decimal(value) if tag == "Decimal" else TypeAdapter(_SCALARS[tag]).validate_python(value)
    if tag == "map":
        return dict(value)
    if tag == "pattern":
        return re.compile(*value)
    if tag == "int":
        return int(value, 16)
    return value.encode("latin-1") if tag == "bytes" else _rebuilt(stored, value)


def _instance(tag: str, instance: object, value: Any) -> dict[str, Any]:
    return {"$": tag, "module": type(instance).__module__, "class": type(instance).__qualname__, "value": value}


def _rebuilt(stored: dict[str, Any], value: Any) -> Any:
    """An instance of the stored class. A record's validators do not run again."""
    kind: Any = sys.modules.get(stored["module"])
    for name in stored["class"].split("."):
        kind = getattr(kind, name, None)
    if not isinstance(kind, type):
        return value
    if issubclass(kind, BaseModel):
        model = kind.model_construct(_fields_set=set(stored.get("given", value)), **value)
        # `model_construct` reads aliases before names, and one field's alias may be another's name.
        vars(model).update({name: value[name] for name in kind.model_fields if name in value})
        return model
    if issubclass(kind, tuple):
        return tuple.__new__(kind, value)
    if dataclasses.is_dataclass(kind):
        record = object.__new__(kind)
        for name, item in value.items():
            object.__setattr__(record, name, item)
        return record
    wrapper: Any = kind
    return wrapper(value) if issubclass(kind, Enum) or hasattr(kind, "get_secret_value") else value
