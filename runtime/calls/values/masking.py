"""Takes secrets out of what is stored in clear, and out of the results that are handed to an engine."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from pydantic import RootModel

from cc2.compiler.semantics import MAX_DEPTH
from cc2.runtime.observability import MASK, SHORTEST_SECRET, Redactor, spellings_of, text_of

from .forms import JsonForm, NoJsonForm, StoredArguments, TooDeep, fields_of
from .storable import blanked, dumps, readable

LONGEST_MESSAGE = 4000

# Among the keys under which a secret may lie, it stands for the whole value.
WHOLE = ""
# Pydantic quotes only the two ends of a long value, which no mask would match.
_QUOTED_BY_PYDANTIC = re.compile(r"(?<=input_value=).{,60}?\.\.\..{,60}?(?=, input_type=)")
# Such a key of a map is taken for part of a schema. Masking it would let a chosen secret rename an argument.
_FIELD_NAME = re.compile("[a-z_]+")
# Up to this many spellings, searching for each in turn is faster than one pass in Python.
_FEW = 200


class SecretMasker:
    """Masks the harness's known secrets, and the values that one thread has passed as `:secret` arguments.

    `inputs` are the keys of the run's input that could fill one. `unsaved` are values that the store lacks so far.
    """

    def __init__(self, known: Redactor, stored: Iterable[Any] = (), inputs: Collection[str] = ()) -> None:
        self._known, self.inputs = known, inputs
        self._of_thread, self._recent = _SecretValues(), _SecretValues()
        self.unsaved: list[Any] = []
        self.encrypted = False
        for value in stored:
            self._of_thread.add(value)

    @property
    def secrets(self) -> list[Any]:
        return list(self._of_thread.values.values())

    @property
    def met(self) -> list[Any]:
        """The secrets that have been met since the last resume."""
        return list(self._recent.values.values())

    def add(self, value: Any) -> None:
        """Treats the value as a secret from here on."""
        value = readable(unwrapped(value))
        self._recent.add(value)
        if self._of_thread.add(value):
            self.unsaved.append(value)

    def meeting(self, values: Iterable[Any]) -> "SecretMasker":
        """A masker of the same thread, which takes just these secrets for those met since the last resume."""
        other = copy.copy(self)
        other._recent = _SecretValues()
        for value in values:
            other.add(value)
        return other

    def learn(self, values: object, names: Collection[str]) -> None:
        """Adds the named arguments of a call."""
        if names and isinstance(values, Mapping):
            for name in names:
                self.add(values.get(name))

    def learn_input(self, given: Any) -> None:
        """Adds what a run's input, as JSON, holds under the keys that could fill a `:secret` argument."""
        for value in _under(given, self.inputs):
            self.add(value)

    def expect(self, value: Any, names: Collection[str]) -> None:
        """Adds what a call will soon pass as a `:secret`, found under those keys. The engine must still get it."""
        if names:
            self.unsaved += filter(self._of_thread.add, _under(readable(value), names))

    def learn_derived(self, value: Any, source: Any) -> None:
        """Adds a value that was computed from another, if that one holds a secret of the thread."""
        source = readable(source)
        if self._of_thread.in_value(source, short=False) != source:
            self.expect(value, [WHOLE])

    def text(self, text: str, *, short: bool = True) -> str:
        """Masked text, cut to length. `short` is off for cc2's own wording, where a mask would reveal a short value."""
        masked = self._of_thread.in_text(self._known.text(text))
        if self._of_thread.values:
            masked = _QUOTED_BY_PYDANTIC.sub(MASK, masked)
        if short:
            masked = self._of_thread.in_words(masked[: 2 * LONGEST_MESSAGE])
        return masked if len(masked) <= LONGEST_MESSAGE else masked[:LONGEST_MESSAGE] + "…"

    def name(self, name: str) -> str:
        """A tool's name or a call's id. Steps are found by these, so a value that a model chose must not alter them."""
        return self._known.text(name)

    def error(self, error: BaseException) -> str:
        """An exception as masked text, without the values that Pydantic would quote."""
        if type(error).__name__ == "ValidationError" and hasattr(error, "error_count"):
            faults: Any = error.errors()  # type: ignore[attr-defined]
            return self.text("; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in faults))
        message = text_of(error)
        return self.text(f"{type(error).__name__}: {message}" if message else type(error).__name__)

    def shown(self, value: Any, names: Collection[str] = ()) -> Any:
        """JSON with each secret masked. `names` are keys, at any depth, whose whole value is one."""
        value = self._known.value(replaced(value, names, MASK) if names else value)
        if isinstance(value, dict) and self._of_thread.values:
            # A call's arguments stay a map even when they equal a secret.
            return self._of_thread.in_entries(value, short=True)
        return self._of_thread.in_value(value, short=True)

    def stored_arguments(self, form: JsonForm, names: Collection[str]) -> StoredArguments:
        """A call's arguments as they may be stored. It learns the secrets that the tool takes as secret types."""
        for secret in form.secrets:
            self.add(secret)
        return StoredArguments(self.shown(form.masked, names))

    def for_engine(self, value: Any) -> Any:
        """A result without the secrets met since the last resume. Older ones stay, as a tool may reissue a token."""
        return self._recent.in_value(self._known.value(value), short=False)

    def for_history(self, value: Any) -> Any:
        """JSON for later rules. What holds a secret becomes unknown, as a mask could pass for a value.

        On an encrypted thread only known secrets do, so that a `:secret` value can still reach a later call.
        """
        if self._of_thread.values and not self.encrypted:
            value = blanked(self._of_thread.in_value(value, short=False), lambda text: MASK in text)
        return blanked(value, self._known.reveals) if self._known else value


def unwrapped(value: Any) -> Any:
    """The value with each of pydantic's `SecretStr` and its like opened, which would otherwise be stored as stars."""
    try:
        return _unwrapped(value, 0)
    except TooDeep:
        # Nothing stores such a value. To go on with its other branches would never end, if it holds itself.
        return value


def _unwrapped(value: Any, depth: int) -> Any:
    if isinstance(value, str | int | float | type | None):
        return value
    if depth > 2 * MAX_DEPTH:
        raise TooDeep
    if hasattr(value, "get_secret_value"):
        return _unwrapped(value.get_secret_value(), depth + 1)
    if isinstance(value, Mapping):
        return {key: _unwrapped(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_unwrapped(item, depth + 1) for item in value]
    if isinstance(value, RootModel):
        return _unwrapped(value.root, depth + 1)
    # By attributes, since a model's own dump leaves out its excluded fields.
    with suppress(NoJsonForm):
        if (fields := fields_of(value)) is not None:
            return _unwrapped(fields.values, depth + 1)
    return value


def replaced(value: Any, names: Collection[str], stand_in: str | None) -> Any:
    """JSON in which the value of each key with one of those names, at any depth, has given way to the stand-in."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [replaced(item, names, stand_in) for item in value]
    return {
        key: stand_in if key in names and item is not None else replaced(item, names, stand_in)
        for key, item in value.items()
    }


def _under(value: Any, names: Collection[str]) -> Iterator[Any]:
    """The value of each key with one of those names, at any depth."""
    if WHOLE in names:
        yield value
    elif names and isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from [item] if key in names else _under(item, names)


class _SecretValues:
    """A set of secret values of any JSON type, which it finds and masks in other data. `values` are by their JSON.

    A model chooses them, so their size and number must not slow the search. That is why this is no `Redactor`, whose
    one pattern suits a few short secrets. A search goes through copies of the sets, since a verdict may be worded on
    one of the store's threads while another call adds a secret.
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
        if len(self._long) <= _FEW and not any(spelling in text for spelling in tuple(self._long)):
            return text
        pieces, copied, at = [], 0, 0
        while at < len(text):
            lengths = tuple(self._lengths.get(text[at : at + SHORTEST_SECRET], ()))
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
    found = sorted((word for word in tuple(words) if word in text), key=len, reverse=True)
    return re.sub(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, found))})(?![^\W_])", MASK, text) if found else text
