"""What may be written down of a run's data: JSON only, no secret, and no more than a stated size."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ..composition.redaction import MASK, Redactor
from ..gate.values import MAX_DEPTH, MAX_INTEGER_BITS
from ..store.canonical import encoder

MAX_STORED_BYTES = 1024 * 1024
LONGEST_MESSAGE = 4000

dumps = encoder(sort_keys=False, ascii_only=True, allow_nan=True)
_sorted_dumps = encoder(sort_keys=True, ascii_only=True, allow_nan=True)


def jsonable(value: Any, depth: int = 0) -> Any:
    """A JSON copy for people to read. What JSON cannot hold becomes text. Raises ValueError past the depth limit."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        return value if value.bit_length() <= MAX_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else str(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if kind is dict or isinstance(value, Mapping):
        return {str(key): jsonable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((jsonable(item, depth + 1) for item in value), key=dumps)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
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


def bounded(value: Any) -> Any:
    """The value if it fits. Nothing is cut in two: a map loses its largest entries, which then read as unknown."""
    if value is None or len(dumps(value)) <= MAX_STORED_BYTES:
        return value
    if not isinstance(value, dict):
        return None
    kept, room = {}, MAX_STORED_BYTES
    for size, key in sorted((len(dumps({key: item})), key) for key, item in value.items()):
        room -= size
        kept[key] = value[key] if room >= 0 else None
    return kept if len(dumps(kept)) <= 2 * MAX_STORED_BYTES else None


def bounded_text(value: Any) -> tuple[str, bool]:
    """The JSON of as much as may be kept, and whether that is all of it."""
    text = dumps(value)
    return (text, True) if len(text) <= MAX_STORED_BYTES else (dumps(bounded(value)), False)


def step_id(*identity: Any) -> str:
    return "call_" + hashlib.sha256(_sorted_dumps(identity).encode()).hexdigest()[:20]


class Masks:
    """The harness's secrets, together with the values that one run passes as `:secret` arguments."""

    def __init__(self, redactor: Redactor) -> None:
        self._known = redactor
        self._own: Redactor | None = None

    def learn(self, values: object, names: Collection[str]) -> None:
        if names and isinstance(values, Mapping):
            for name in names:
                if isinstance(value := values.get(name), str | int):
                    self._own = self._own or Redactor()
                    self._own.add(str(value))

    def text(self, text: str) -> str:
        masked: str = self.shown(text)
        return masked if len(masked) <= LONGEST_MESSAGE else masked[:LONGEST_MESSAGE] + "…"

    def error(self, error: BaseException) -> str:
        # Pydantic quotes the two ends of a bad value, which no mask would match.
        if type(error).__name__ == "ValidationError" and hasattr(error, "error_count"):
            faults: Any = error.errors()  # type: ignore[attr-defined]
            return self.text("; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in faults))
        return self.text(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)

    def shown(self, value: Any, names: Collection[str] = ()) -> Any:
        """JSON with each secret masked. `names` are keys, at any depth, whose whole value is one."""
        value = self._known.value(_without(value, names, MASK) if names else value)
        return value if self._own is None else self._own.value(value)

    def judged(self, value: Any, names: Collection[str] = ()) -> Any:
        """JSON for later rules to read. Text that holds a secret becomes unknown, as a mask could pass for a value."""
        value = _without(value, names, None) if names else value
        return blanked(value, self.reveals) if self._known or self._own else value

    def reveals(self, text: str) -> bool:
        return self._known.reveals(text) or (self._own is not None and self._own.reveals(text))


def _without(value: Any, names: Collection[str], stand_in: str | None) -> Any:
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_without(item, names, stand_in) for item in value]
    return {
        key: stand_in if key in names and item is not None else _without(item, names, stand_in)
        for key, item in value.items()
    }


def blanked(value: Any, reveals: Callable[[str], bool]) -> Any:
    if isinstance(value, str):
        return None if reveals(value) else value
    if isinstance(value, list):
        return [blanked(item, reveals) for item in value]
    if isinstance(value, dict):
        return None if any(map(reveals, value)) else {key: blanked(item, reveals) for key, item in value.items()}
    return value
