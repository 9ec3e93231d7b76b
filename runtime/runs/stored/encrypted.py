"""Writes and reads the JSON columns that are encrypted on a thread with secrets.

On such a thread any input or result could later be used as a secret, so they are encrypted whole. A process that lacks
the key reads them as null. A run never does, because it cannot claim such a thread without the key.
"""

import json
from contextlib import suppress
from typing import Any

from cc2.runtime.calls import SecretMasker
from cc2.runtime.observability import Redactor
from cc2.runtime.store import ENCRYPTED, Key, KeyUnavailable, Transaction

from .threads import thread_secrets


def column_text(text: str, key: Key | None) -> str:
    return text if key is None else key.encrypt_text(text)


def column_value(tx: Transaction, text: str) -> Any:
    return json.loads(tx.keys.decrypted(text) or "null" if text.startswith(ENCRYPTED) else text)


def without_thread_secrets(tx: Transaction, thread: str, values: list[Any]) -> list[Any]:
    """Masks every secret that the thread has by now in the decrypted values. Without the key, each value is None."""
    with suppress(KeyUnavailable):
        masker = SecretMasker(Redactor(), thread_secrets(tx, thread))
        return [masker.shown(value) for value in values]
    return [None] * len(values)
