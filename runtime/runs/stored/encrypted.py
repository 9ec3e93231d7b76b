"""The encrypted columns of runs, steps and events: how they are written, and what a reader gets of them.

On a thread with secrets any input or result could become one later, so these are encrypted whole. A process that lacks
the key reads them as null. A run never does, as it cannot take hold of such a thread without the key.
"""

import json
from contextlib import suppress
from typing import Any

from cc2.runtime.calls.values.masking import SecretMasker
from cc2.runtime.calls.values.storable import dumps
from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.store.keys import ENCRYPTED, Key, KeyUnavailable
from cc2.runtime.store.transactions import Transaction

from .threads import thread_secrets

_EVENT_DATA = ("arguments", "input", "result")


def column_text(text: str, key: Key | None) -> str:
    return text if key is None else key.encrypt_text(text)


def column_value(tx: Transaction, text: str) -> Any:
    return json.loads(tx.keys.decrypted(text) or "null" if text.startswith(ENCRYPTED) else text)


def event_text(event: dict[str, Any], key: Key | None) -> str:
    """Facts and costs stay in clear, so that a dashboard or a publish can follow a thread without the key."""
    if key is not None and (data := {name: event.pop(name) for name in _EVENT_DATA if name in event}):
        event["encrypted"] = key.encrypt_text(dumps(data))
    return dumps(event)


def event_value(tx: Transaction, text: str) -> dict[str, Any]:
    event: dict[str, Any] = json.loads(text)
    if "encrypted" in event:
        event.update(column_value(tx, event.pop("encrypted")) or {})
    return event


def for_people(tx: Transaction, thread: str, values: list[Any]) -> list[Any]:
    """Values that were decrypted, less whatever the thread has come to treat as secret by now."""
    with suppress(KeyUnavailable):
        masks = SecretMasker(Redactor(), thread_secrets(tx, thread))
        return [masks.shown(value) for value in values]
    return [None] * len(values)
