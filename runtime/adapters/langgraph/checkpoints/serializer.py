"""Extends a serializer of LangGraph's to the ordinary values that MessagePack cannot hold."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Callable
from copy import copy
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Send
from pydantic import BaseModel

from cc2.runtime.store import storable_text

# A stored format. `_ESCAPED` goes before the kind of a value that has escaped parts, and `_MARK` before such a part.
_ESCAPED = "cc2-escaped:"
JSON = "cc2-json"
_MARK = "\ufdd0cc2:"
_INTEGER, _FLOAT, _TEXT = _MARK + "int:", _MARK + "float:", _MARK + "str:"
_MSGPACK_INTEGERS = range(-(2**63), 2**64)


def packed(serde: SerializerProtocol, value: Any) -> bytes:
    """The value as bytes. A huge integer, or half a surrogate pair in a key, is escaped wherever in the value it is."""
    try:
        kind, data = serde.dumps_typed(value)
    except (TypeError, ValueError, OverflowError):
        kind, data = _dumped_otherwise(serde, value)
    return kind.encode() + b" " + data


def _dumped_otherwise(serde: SerializerProtocol, value: Any) -> tuple[str, bytes]:
    try:
        kind, data = serde.dumps_typed(_rebuilt(value, _escaped))
    except (TypeError, RecursionError) as error:
        try:
            # JSON may be nested more deeply than MessagePack.
            return JSON, json.dumps(value).encode()
        except (TypeError, ValueError):
            raise error from None
    return _ESCAPED + kind, data


def unpacked(serde: SerializerProtocol, data: bytes) -> Any:
    tag, _, data = data.partition(b" ")
    if (kind := tag.decode()) == JSON:
        return json.loads(data)
    value = serde.loads_typed((kind.removeprefix(_ESCAPED), data))
    return _rebuilt(value, _unescaped) if kind.startswith(_ESCAPED) else value


def escaped(serde: SerializerProtocol, value: Any) -> Any:
    """The value as any checkpointer can hold it, which is most often the value itself.

    PostgreSQL's keeps a number or a text in JSON, and anything else by its version, so each stays of its kind.
    """
    if isinstance(value, str | int | float):
        return f"{_FLOAT}{value}" if type(value) is float and not math.isfinite(value) else _escaped(value, True)
    try:
        serde.dumps_typed(value)
    except (TypeError, ValueError, OverflowError):
        return {_MARK: _rebuilt(value, _escaped)}
    return value


def unescaped(value: Any) -> Any:
    return _rebuilt(value[_MARK], _unescaped) if _is_wrapped(value) else _unescaped(value, False)


def escaped_if_marked(value: Any) -> Any:
    """Escapes only a value that `unescaped` would otherwise alter."""
    if _is_wrapped(value):
        return {_MARK: _rebuilt(value, _escaped)}
    return _escaped(value, False) if type(value) is str else value


def _is_wrapped(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and _MARK in value


def _escaped(value: Any, as_plain_text: bool) -> Any:
    """With `as_plain_text`, a text is to have no NUL and no half of a surrogate pair."""
    if type(value) is int and value not in _MSGPACK_INTEGERS:
        # Python limits the length of a decimal number, and not of a hexadecimal one.
        return f"{_INTEGER}{value:x}"
    if type(value) is str and (value.startswith(_MARK) or (as_plain_text and storable_text(value) != value)):
        return _TEXT + value.encode(errors="surrogatepass").hex()
    return value


def _unescaped(value: Any, _: bool) -> Any:
    if type(value) is not str or not value.startswith(_MARK):
        return value
    text = value.rpartition(":")[2]
    if value.startswith(_TEXT):
        return bytes.fromhex(text).decode(errors="surrogatepass")
    return int(text, 16) if value.startswith(_INTEGER) else float(text)


def _rebuilt(value: Any, leaf: Callable[[Any, bool], Any], is_key: bool = False) -> Any:
    """A copy in which `leaf` has replaced each value that holds no others."""
    if isinstance(value, dict):
        return {_rebuilt(key, leaf, True): _rebuilt(item, leaf) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [_rebuilt(item, leaf, is_key) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, BaseModel):
        return value.model_copy(update=_rebuilt(dict(value), leaf))
    if isinstance(value, Send):
        return Send(value.node, _rebuilt(value.arg, leaf), timeout=value.timeout)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, _rebuilt(getattr(value, field.name), leaf))
        return record
    return leaf(value, is_key)
