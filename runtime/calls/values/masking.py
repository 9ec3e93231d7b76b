"""Takes secrets out of what a run stores in clear, and out of the results that it hands to its engine."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import RootModel

from cc2.compiler.semantics.values import MAX_DEPTH
from cc2.runtime.observability.redaction import MASK, Redactor

from .forms import JsonForm, NoJsonForm, StoredArguments, fields_of
from .secret_values import LONGEST_MESSAGE, SecretValues
from .storable import blanked, readable

# Among the keys under which a secret may lie, it stands for the whole value.
WHOLE = ""
# Pydantic quotes only the two ends of a long value, which no mask would match.
_QUOTED_BY_PYDANTIC = re.compile(r"(?<=input_value=).{,60}?\.\.\..{,60}?(?=, input_type=)")


class SecretMasker:
    """The harness's known secrets, and the values that a thread has passed as `:secret` arguments.

    `inputs` are the keys of the run's input that could fill one. `unsaved` are values that the store lacks so far.
    """

    def __init__(self, known: Redactor, stored: Iterable[Any] = (), inputs: Collection[str] = ()) -> None:
        self._known, self.inputs = known, inputs
        self._of_thread, self._recent = SecretValues(), SecretValues()
        self.unsaved: list[Any] = []
        self.encrypted = False
        for value in stored:
            self._of_thread.add(value)

    @property
    def secrets(self) -> list[Any]:
        return list(self._of_thread.values.values())

    def add(self, value: Any) -> None:
        value = readable(unwrapped(value))
        self._recent.add(value)
        if self._of_thread.add(value):
            self.unsaved.append(value)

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

    def text(self, text: str, *, short: bool = True) -> str:
        """Without `short` for cc2's own wording, in which to mask a short value would show what it is."""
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
        # Without the values that Pydantic would quote.
        if type(error).__name__ == "ValidationError" and hasattr(error, "error_count"):
            faults: Any = error.errors()  # type: ignore[attr-defined]
            return self.text("; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in faults))
        return self.text(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)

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
        """A result without this stretch's secrets. Older ones stay, as a tool may hand the same token out again."""
        return self._recent.in_value(self._known.value(value), short=False)

    def for_history(self, value: Any) -> Any:
        """JSON for later rules. What holds a secret becomes unknown, as a mask could pass for a value.

        On an encrypted thread only known secrets do, so that a `:secret` value can still reach a later call.
        """
        if self._of_thread.values and not self.encrypted:
            value = blanked(self._of_thread.in_value(value, short=False), lambda text: MASK in text)
        return blanked(value, self._known.reveals) if self._known else value


def unwrapped(value: Any, depth: int = 0) -> Any:
    """The value with each of pydantic's `SecretStr` and its like opened, which would otherwise be stored as stars."""
    if isinstance(value, str | int | float | type | None) or depth > MAX_DEPTH:
        return value
    if hasattr(value, "get_secret_value"):
        return unwrapped(value.get_secret_value(), depth + 1)
    if isinstance(value, Mapping):
        return {key: unwrapped(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [unwrapped(item, depth + 1) for item in value]
    if isinstance(value, RootModel):
        return unwrapped(value.root, depth + 1)
    # By attributes, since a model's own dump leaves out its excluded fields.
    with suppress(NoJsonForm):
        if (fields := fields_of(value)) is not None:
            return unwrapped(fields.values, depth + 1)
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
