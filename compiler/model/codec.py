"""Encodes stored records as JSON values, decodes them, and digests their meaning.

A record is a dataclass marked `@stored("tag")`. Its tag and its field names are the stored format: changing one needs a
new `PLAN_FORMAT` and a migration. The class itself may be renamed or moved. A field at its default is left out, so
adding an optional field changes no stored digest.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from ..source import Span

PLAN_FORMAT = 1

T = TypeVar("T")
_PLAIN = frozenset((str, int, bool, NoneType))
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode
_TAGS: dict[type, str] = {Span: "span"}


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Gives a dataclass the tag under which it is stored. It goes above `@dataclass`."""

    def register(kind: type[T]) -> type[T]:
        if tag in _TAGS.values():
            raise ValueError(f"two stored records have the tag {tag}")
        _TAGS[kind] = tag
        return kind

    return register


def encode(record: object) -> Any:
    """The record as JSON values, with its spans."""
    return _encode(record, False)


def meaning(record: object) -> Any:
    """The record as JSON values, less all that is only layout: spans, labels and the order of clauses."""
    return _encode(record, True)


def digest(record: object) -> str:
    """A hash of the record's meaning, which layout does not change."""
    return hashlib.sha256(_canonical(meaning(record)).encode()).hexdigest()


def decode(kind: type[T], data: Any) -> T:
    """The record of this kind that `encode` turned into the data."""
    record: T = _decoder(kind)(data)
    return record


class _FieldLayout(NamedTuple):
    name: str
    default: object
    unordered: bool


@cache
def _tag(kind: type) -> str:
    for base in kind.__mro__:
        if base in _TAGS:
            return _TAGS[base]
    raise TypeError(f"{kind.__name__} cannot be stored, as it is not marked with @stored")


@cache
def _layout(kind: Any, meaning_only: bool) -> tuple[_FieldLayout, ...]:
    return tuple(
        _FieldLayout(
            entry.name,
            entry.default if entry.default_factory is MISSING else entry.default_factory(),
            meaning_only and entry.metadata.get("unordered", False),
        )
        for entry in fields(kind)
        if entry.compare or not meaning_only
    )


def _encode(value: Any, meaning_only: bool) -> Any:
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if kind is float:
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if kind is tuple:
        return [_encode(item, meaning_only) for item in value]
    if not hasattr(kind, "__dataclass_fields__"):
        return {key: _encode(item, meaning_only) for key, item in sorted(value.items())}
    data: dict[str, Any] = {"is": _tag(kind)}
    for name, default, unordered in _layout(kind, meaning_only):
        item = getattr(value, name)
        if item is not default and item != default:
            encoded = _encode(item, meaning_only)
            data[name] = sorted(encoded, key=_canonical) if unordered else encoded
    return data


def _decoder(hint: Any) -> Callable[[Any], Any]:
    return _decoders.get(hint) or _decoders.setdefault(hint, _make_decoder(hint))


_decoders: dict[Any, Callable[[Any], Any]] = {}


def _make_decoder(hint: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, type) and is_dataclass(hint):
        hints = get_type_hints(hint)
        return lambda data: hint(**{name: _decoder(hints[name])(item) for name, item in data.items() if name != "is"})
    if origin is tuple:
        return lambda data: tuple(map(_decoder(arguments[0]), data))
    if origin is Mapping:
        return lambda data: {key: _decoder(arguments[1])(item) for key, item in data.items()}
    if origin in (Union, UnionType):
        tagged = {_tag(member): member for member in arguments if isinstance(member, type) and is_dataclass(member)}
        if tagged:
            return lambda data: None if data is None else _decoder(tagged[data["is"]])(data)
        return lambda data: None if data is None else _decoder(arguments[0])(data)
    return lambda data: data
