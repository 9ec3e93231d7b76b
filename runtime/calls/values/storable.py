"""Converts values to what the store can hold: JSON only, and no more than a stated size."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from cc2.compiler.semantics import MAX_DEPTH, MAX_INTEGER_BITS, WITHHELD, WITHHELD_JSON

MAX_STORED_BYTES = 1024 * 1024


def _marker(value: object) -> Any:
    if value is not WITHHELD:
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return WITHHELD_JSON


dumps = json.JSONEncoder(separators=(",", ":"), default=_marker).encode


def jsonable(value: Any, depth: int = 0) -> Any:
    """A JSON copy for people to read. What JSON cannot hold becomes text. Raises ValueError past the depth limit."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if value is WITHHELD:
        return None
    if kind is int:
        return value if value.bit_length() <= MAX_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if kind is dict or isinstance(value, Mapping):
        return {
            str(jsonable(key) if type(key) is int else key): jsonable(item, depth + 1) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [jsonable(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((jsonable(item, depth + 1) for item in value), key=dumps)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Iterator):
        # Reading a generator, a file or a cursor would leave its owner nothing.
        return _described(value)
    try:
        return jsonable(to_jsonable_python(value, fallback=_described), depth + 1)
    except ValueError:
        return _described(value)


def readable(value: Any) -> Any:
    """As `jsonable`, but None for what cannot be read, since the effect behind it must be recorded all the same."""
    try:
        return jsonable(value)
    except Exception:
        return None


def _described(value: object) -> str:
    text = repr(value)
    # An address would differ after a restart, and so make one call look like two.
    return f"<{type(value).__name__}>" if " at 0x" in text else text


def size_of(value: Any) -> int:
    """The size that limits count: JSON in UTF-8, with each character of a text as itself and not as its escape."""
    if isinstance(value, str):
        return 2 + (len(value) if value.isascii() else len(value.encode(errors="surrogatepass")))
    if isinstance(value, dict) and value:
        return 1 + sum(size_of(key) + size_of(item) + 2 for key, item in value.items())
    if isinstance(value, list | tuple) and value:
        return 1 + len(value) + sum(map(size_of, value))
    return len(dumps(value))


def fits(value: Any) -> bool:
    # The escaped text is never shorter, and is far quicker to measure.
    return len(dumps(value)) <= MAX_STORED_BYTES or size_of(value) <= MAX_STORED_BYTES


def bounded(value: Any, lost: Any = None) -> Any:
    """The value if it fits. Nothing is cut in two: `lost` stands for a map's largest entries, or for all."""
    if value is None or fits(value):
        return value
    if not isinstance(value, dict):
        return lost
    kept, room = {}, MAX_STORED_BYTES
    for size, key in sorted((size_of({key: item}), key) for key, item in value.items()):
        room -= size
        kept[key] = value[key] if room >= 0 else lost
    return kept if size_of(kept) <= 2 * MAX_STORED_BYTES else lost


def bounded_text(value: Any) -> tuple[str, bool]:
    """The JSON of as much as may be kept, and whether that is all of it."""
    if len(text := dumps(value)) <= MAX_STORED_BYTES:
        return text, True
    kept = bounded(value)
    return dumps(kept), kept is value


def blanked(value: Any, reveals: Callable[[str], bool]) -> Any:
    """JSON for rules, with `WITHHELD` for each text that `reveals` and each map with such a key."""
    if isinstance(value, str):
        return WITHHELD if reveals(value) else value
    if isinstance(value, list):
        return [blanked(item, reveals) for item in value]
    if isinstance(value, dict):
        if any(map(reveals, value)):
            return WITHHELD
        return {key: blanked(item, reveals) for key, item in value.items()}
    return value
