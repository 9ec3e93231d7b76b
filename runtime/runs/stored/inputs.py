"""A run's input as the store keeps it, so that a resume knows as much as the start did."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from cc2.compiler.semantics.values import plain
from cc2.runtime.calls.values.masking import SecretMasker, replaced, unwrapped
from cc2.runtime.calls.values.storable import bounded, bounded_text, dumps, jsonable, readable
from cc2.runtime.store.keys import ENCRYPTED, Key


class StoredInput(NamedTuple):
    """`whole` says that nothing was lost on the way to `text`."""

    text: str
    whole: bool


def input_as_json(given: Any, secret_keys: Collection[str]) -> Any:
    """As rules read it, but with every secret in a form that can still be given to a tool. None if it is unreadable."""
    try:
        return _with_secrets(plain(given), given, secret_keys) if secret_keys else plain(given)
    except Exception:
        return None


def stored_input(given: Any, masks: SecretMasker, key: Key | None) -> StoredInput:
    """With a key it holds the input itself, for the run, and a copy without secrets, for people."""
    kept = input_as_json(given, masks.inputs)
    text, fits = bounded_text(kept if key else masks.for_history(kept))
    if key is not None:
        shown = dumps(bounded(masks.for_history(replaced(kept, masks.inputs, None))))
        text = key.encrypt_text(f'{{"input":{text},"shown":{shown}}}')
    try:
        return StoredInput(text, fits and bool(kept == given or kept == jsonable(unwrapped(given))))
    except Exception:
        return StoredInput(text, False)


def restored_input(text: str, key: Key | None) -> Any:
    return json.loads(key.decrypt_text(text))["input"] if key and text.startswith(ENCRYPTED) else json.loads(text)


def _as_json(secret: Any) -> Any:
    """Bytes that are not text have no JSON form. Kept as escapes, they would reach a tool as other bytes."""
    if isinstance(secret, dict):
        return {str(key): _as_json(item) for key, item in secret.items()}
    if isinstance(secret, list):
        return list(map(_as_json, secret))
    kept = readable(secret)
    return None if isinstance(secret, bytes) and kept.encode() != secret else kept


def _with_secrets(kept: Any, given: Any, names: Collection[str]) -> Any:
    if not isinstance(kept, dict):
        return kept
    parts = {key: given.get(key) if isinstance(given, Mapping) else getattr(given, key, None) for key in kept}
    return {
        key: _as_json(unwrapped(part)) if key in names and part is not None else _with_secrets(kept[key], part, names)
        for key, part in parts.items()
    }
