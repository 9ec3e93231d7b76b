"""Converts a run's input to and from its stored form, so that rules read the same input after a resume."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from cc2.compiler.semantics import nulls_withheld, plain
from cc2.runtime.calls import SecretMasker, bounded, bounded_text, dumps, jsonable, readable, replaced, unwrapped
from cc2.runtime.store import ENCRYPTED, Key


class StoredInput(NamedTuple):
    """The stored text of an input. `whole` says that the conversion lost nothing."""

    text: str
    whole: bool


def input_as_json(given: Any, secret_keys: Collection[str]) -> Any:
    """The input as rules read it, but with secrets in a form that a tool can be given. None if it is unreadable."""
    try:
        return _with_secrets(plain(given), given, secret_keys) if secret_keys else plain(given)
    except Exception:
        return None


def stored_input(given: Any, masker: SecretMasker, key: Key | None) -> StoredInput:
    """With a key, the text is encrypted, and holds both the input itself and a copy without secrets, for people."""
    kept = input_as_json(given, masker.inputs)
    text, fits = bounded_text(kept if key else plain(masker.for_history(kept)))
    if key is not None:
        shown = dumps(bounded(plain(masker.for_history(replaced(kept, masker.inputs, None)))))
        text = key.encrypt_text(f'{{"input":{text},"shown":{shown}}}')
    try:
        return StoredInput(text, fits and bool(kept == given or kept == jsonable(unwrapped(given))))
    except Exception:
        return StoredInput(text, False)


def restored_input(text: str, key: Key | None, *, whole: bool) -> Any:
    given = json.loads(key.decrypt_text(text))["input"] if key and text.startswith(ENCRYPTED) else json.loads(text)
    return given if whole else nulls_withheld(given)


def _secret_as_json(secret: Any) -> Any:
    """The secret as JSON. Bytes that are not text become None: as escapes, they would reach a tool as other bytes."""
    if isinstance(secret, dict):
        return {str(key): _secret_as_json(item) for key, item in secret.items()}
    if isinstance(secret, list):
        return list(map(_secret_as_json, secret))
    kept = readable(secret)
    return None if isinstance(secret, bytes) and kept.encode() != secret else kept


def _with_secrets(kept: Any, given: Any, names: Collection[str]) -> Any:
    """`kept`, the JSON form of `given`, with the real value put back under each key in `names`."""
    if not isinstance(kept, dict):
        return kept
    parts = {key: given.get(key) if isinstance(given, Mapping) else getattr(given, key, None) for key in kept}
    return {
        key: _secret_as_json(unwrapped(part))
        if key in names and part is not None
        else _with_secrets(kept[key], part, names)
        for key, part in parts.items()
    }
