"""Masks known secret values in errors, logs, telemetry and other text that leaves the process."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from ..forks import PROCESS_LOCK

MASK = "[redacted]"
# Masking anything shorter would garble ordinary text, and show what the secret is by doing so.
SHORTEST_SECRET = 4


def spellings_of(value: str) -> set[str]:
    """The value, and how it looks inside a repr, a JSON string or a URL."""
    raw = value.encode(errors="backslashreplace")
    return {
        value,
        value.strip(),
        repr(value)[1:-1],
        repr(value + '"')[1:-2],
        repr(raw)[2:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(json.dumps(value))[2:-2],
        quote(raw, safe=""),
        quote_plus(raw),
    }


def text_of(value: object, write: Callable[[object], str] = str) -> str:
    """The value as text, even a huge integer, a deep list or an error that holds one, for which `write` fails."""
    try:
        return write(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"


class Redactor:
    """A growing set of secret values, which it replaces with `MASK`. It is false while the set is empty."""

    def __init__(self) -> None:
        self._spellings: frozenset[str] = frozenset()
        self._compiled: tuple[frozenset[str], re.Pattern[str]] | None = None

    def __bool__(self) -> bool:
        return bool(self._spellings)

    @property
    def spellings(self) -> frozenset[str]:
        """Every text that is masked. The set is replaced, never changed, when a secret is added."""
        return self._spellings

    def add(self, value: str) -> None:
        if len(value) < SHORTEST_SECRET or value in self._spellings:
            return
        spellings = {spelling for spelling in spellings_of(value) if len(spelling) >= SHORTEST_SECRET}
        with PROCESS_LOCK:
            self._spellings |= spellings

    def reveals(self, text: str) -> bool:
        """Whether the text contains a secret."""
        return bool(self._spellings) and self._pattern().search(text) is not None

    def text(self, text: str) -> str:
        return self._pattern().sub(MASK, text) if self._spellings else text

    def error(self, error: BaseException) -> str:
        """An exception's type and masked message."""
        message = self.text(text_of(error))
        return f"{type(error).__name__}: {message}" if message else type(error).__name__

    def value(self, value: Any) -> Any:
        """A copy of nested containers with every string masked. Other objects come back as they are."""
        if not self._spellings:
            return value
        if isinstance(value, str):
            return self.text(value) if self.reveals(value) else value
        if isinstance(value, bytes):
            return self.text(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        if isinstance(value, Mapping):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(self.value, value))
        return value

    def _pattern(self) -> re.Pattern[str]:
        # The set is replaced and never changed, so a thread that reads while another adds sees a whole one.
        spellings, compiled = self._spellings, self._compiled
        if compiled is None or compiled[0] is not spellings:
            longest_first = sorted(spellings, key=len, reverse=True)
            compiled = self._compiled = (spellings, re.compile("|".join(map(re.escape, longest_first))))
        return compiled[1]
