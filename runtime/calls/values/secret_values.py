"""Finds secret values of any JSON type in other data, and masks them."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any
from unicodedata import normalize

from cc2.runtime.observability.redaction import MASK, SHORTEST_SECRET, spellings_of

from .storable import dumps

LONGEST_MESSAGE = 4000

# Such a key of a map is taken for part of a schema. Masking it would let a chosen secret rename an argument.
_FIELD_NAME = re.compile("[a-z_]+")
# Up to this many spellings, searching for each in turn is faster than one pass in Python.
_FEW = 200


class SecretValues:
    """`values` are by their JSON. A model chooses them, so their size and number must not slow the search.

    That is why this is no `Redactor`, whose one pattern suits a few short secrets.
    """

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._containers: list[Any] = []
        self._long: set[str] = set()
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        self._short: set[str] = set()
        self._short_parts: set[str] = set()

    def add(self, value: Any) -> bool:
        """Whether the value is new. True, false and what is empty cannot be searched for."""
        if value is None or isinstance(value, bool) or value in ("", [], {}):
            return False
        if (text := dumps(value)) in self.values or MASK in text:
            return False
        self.values[text] = value
        parts = set(_parts(value))
        if container := isinstance(value, list | dict):
            self._containers.append(value)
            if len(text) <= LONGEST_MESSAGE:
                parts |= {text, json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)}
        for part in parts | {normalize("NFC", part) for part in parts}:
            if len(part) >= SHORTEST_SECRET:
                self._add_long(part)
            elif part.strip():
                (self._short_parts if container else self._short).update(spellings_of(part))
        return True

    def in_text(self, text: str) -> str:
        """Masks each spelling of four characters or more, the longest first."""
        if len(self._long) <= _FEW and not any(spelling in text for spelling in self._long):
            return text
        pieces, copied, at = [], 0, 0
        while at < len(text):
            lengths = self._lengths.get(text[at : at + SHORTEST_SECRET], ())
            if found := max((each for each in lengths if text[at : at + each] in self._long), default=0):
                pieces += [text[copied:at], MASK]
                copied = at + found
            at += found or 1
        return "".join(pieces) + text[copied:]

    def in_words(self, text: str) -> str:
        """Masks each short value, and each short part of a list or a map."""
        return _mask_words(text, self._short | self._short_parts)

    def in_value(self, value: Any, *, short: bool) -> Any:
        """A short part of a list or a map is left alone here, since most such matches would be chance."""
        if not self.values or value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            text = self.in_text(value)
            return _mask_words(text, self._short) if short else text
        if not isinstance(value, list | dict):
            spelt = _spelt(value)
            return MASK if spelt in self._long or (short and spelt in self._short) else value
        if value in self._containers:
            return MASK
        if isinstance(value, list):
            return [self.in_value(item, short=short) for item in value]
        return self.in_entries(value, short=short)

    def in_entries(self, value: dict[str, Any], *, short: bool) -> dict[str, Any]:
        return {
            key if _FIELD_NAME.fullmatch(key) else self.in_text(key): self.in_value(item, short=short)
            for key, item in value.items()
        }

    def _add_long(self, part: str) -> None:
        for spelling in spellings_of(part):
            if len(spelling) >= SHORTEST_SECRET:
                self._long.add(spelling)
                self._lengths[spelling[:SHORTEST_SECRET]].add(len(spelling))


def _parts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key in value if not _FIELD_NAME.fullmatch(key.lower()))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)
    elif value is not None and not isinstance(value, bool):
        yield _spelt(value)


def _spelt(value: object) -> str:
    """1234.0 is the same secret as 1234 and "1234"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _mask_words(text: str, words: Collection[str]) -> str:
    """A short secret is masked only where it stands alone."""
    found = sorted((word for word in words if word in text), key=len, reverse=True)
    return re.sub(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, found))})(?![^\W_])", MASK, text) if found else text
