"""Takes the part of a value at a path of keys, and cuts a value down to the parts that are read."""

from collections.abc import Iterable, Mapping
from typing import Any

from .copying import WITHHELD, for_rules, unwrapped
from .kinds import KINDS, text
from .results import opened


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
            if type(value) is not dict and type(value := unwrapped(value)) is not dict:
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
