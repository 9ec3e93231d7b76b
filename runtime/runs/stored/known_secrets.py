"""Lets a process with no app, such as `cc2 approve` or the dashboard, recognise the secrets that harnesses have read.

The store gets a keyed digest of each, and never its value.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cc2.compiler.model import Secret
from cc2.errors import StoreError
from cc2.runtime.calls import dumps
from cc2.runtime.composition import references
from cc2.runtime.observability import Redactor
from cc2.runtime.registry import Snapshot
from cc2.runtime.store import KeyUnavailable, Store, Transaction
from cc2.runtime.store.repositories import secrets
from cc2.runtime.store.repositories.secrets import KnownSecretRow

from .threads import store_key

# A hint has this many of a secret's first characters, so that few places in a text need a digest.
_PREFIX_LENGTH = 2


class KnownSecrets:
    """Stores a digest of each secret that one harness's redactor knows."""

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._saved = frozenset[str]()

    async def save(self) -> None:
        """Stores those that are new. No run depends on it, so a missing key or a failed write is no error."""
        if self._store.kind != "memory" and (spellings := self._redactor.spellings) != self._saved:
            with suppress(StoreError):
                with suppress(KeyUnavailable):
                    await self._store.awrite(_save_digests, spellings - self._saved)
                self._saved = spellings


def _save_digests(tx: Transaction, spellings: frozenset[str]) -> None:
    key = store_key(tx)
    hints = {key.digest(text): dumps([len(text), text[:_PREFIX_LENGTH]]) for text in spellings}
    secrets.save_known(tx, [KnownSecretRow(digest, key.encrypt_text(hint)) for digest, hint in hints.items()])


def known_in(tx: Transaction, value: Any, generation: int, agent: str) -> Iterator[str]:
    """The known secrets that a JSON value may hold: those recognised by digest, and those in this environment."""
    if not (text := "\0".join(filter(None, _texts(value)))):
        return
    yield from _recognised(tx, text)
    snapshot = Snapshot(tx, generation)
    for plan in filter(None, (*snapshot.plans("scope").values(), snapshot.plan("agent", agent))):
        for use in plan.composition.plugins.values():
            names = (part.name for _, part in references(use.config) if isinstance(part, Secret))
            yield from (os.environ[name] for name in names if name in os.environ)


def _recognised(tx: Transaction, text: str) -> Iterator[str]:
    hints = {row.digest: hint for row in secrets.known(tx) if (hint := tx.keys.decrypted(row.hint))}
    if not hints or (key := tx.keys.find()) is None:
        return
    for length, prefix in map(json.loads, set(hints.values())):
        at = -1
        while (at := text.find(prefix, at + 1)) >= 0:
            if key.digest(candidate := text[at : at + length]) in hints:
                yield candidate


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
