"""Lets a process with no app, such as `cc2 approve` or the dashboard, recognise the secrets that harnesses have read.

The store gets a keyed digest of each, and never its value.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import select

from cc2.compiler.model.expressions import Secret
from cc2.errors import StoreError
from cc2.runtime.calls.values.storable import dumps
from cc2.runtime.composition.api.config import references
from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.registry.snapshot import Snapshot
from cc2.runtime.store.keys import KeyUnavailable
from cc2.runtime.store.secret_tables import KNOWN_SECRETS
from cc2.runtime.store.statements import Statement, insert_missing
from cc2.runtime.store.store import Store
from cc2.runtime.store.transactions import Transaction

from .threads import store_key

# With this much of a secret's opening, few places in a text need a digest.
_OPENING = 2

_SAVE = insert_missing(KNOWN_SECRETS)
_ALL = Statement(select(KNOWN_SECRETS))


class KnownSecrets:
    """Keeps the store's digests up with one harness's redactor."""

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._saved = frozenset[str]()

    async def save(self) -> None:
        """No run depends on it, so a harness that lacks the key, or cannot write just now, goes on without."""
        if self._store.kind != "memory" and (spellings := self._redactor.spellings) != self._saved:
            with suppress(StoreError):
                with suppress(KeyUnavailable):
                    await self._store.call(self._write, spellings - self._saved)
                self._saved = spellings

    def _write(self, spellings: frozenset[str]) -> None:
        with self._store.write() as tx:
            key = store_key(tx)
            # In one order, so that two workers do not wait for each other's rows.
            for text in sorted(spellings):
                tx.run(_SAVE, digest=key.digest(text), hint=key.encrypt_text(dumps([len(text), text[:_OPENING]])))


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
    hints = {row.digest: hint for row in tx.all(_ALL) if (hint := tx.keys.decrypted(row.hint))}
    if not hints or (key := tx.keys.find()) is None:
        return
    for length, opening in map(json.loads, set(hints.values())):
        at = -1
        while (at := text.find(opening, at + 1)) >= 0:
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
