"""What the store knows of a thread apart from its history: its tenant, its key and its secrets."""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, select, update

from cc2.errors import Refused
from cc2.runtime.calls.values.storable import dumps
from cc2.runtime.store.keys import KEY_VARIABLE, Key, KeyUnavailable
from cc2.runtime.store.run_tables import RUNS, THREADS
from cc2.runtime.store.secret_tables import KEY, THREAD_SECRETS
from cc2.runtime.store.statements import Statement, insert_missing
from cc2.runtime.store.transactions import Transaction

SAVE_SECRET = insert_missing(THREAD_SECRETS)
_INSERT = insert_missing(THREADS)
_THREAD = Statement(select(THREADS).where(THREADS.c.thread == bindparam("thread")))
_RUN_NAMED = Statement(select(RUNS.c.tenant_id).where(RUNS.c.id == bindparam("thread")))
_ENCRYPT = Statement(update(THREADS).where(THREADS.c.thread == bindparam("name")).values(fingerprint=bindparam("key")))
_SECRETS = Statement(select(THREAD_SECRETS.c.value).where(THREAD_SECRETS.c.thread == bindparam("thread")))
_RECORD_KEY = insert_missing(KEY)
_RECORDED_KEY = Statement(select(KEY.c.fingerprint))


def enter_thread(tx: Transaction, thread: str, tenant: str | None) -> None:
    """Gives a new thread to the tenant, and refuses one that is another's. Having no tenant counts as one."""
    if (row := tx.one(_THREAD, thread=thread)) is None:
        # A run with no thread keeps its history under its own id.
        run = tx.one(_RUN_NAMED, thread=thread)
        tx.run(_INSERT, thread=thread, tenant_id=tenant if run is None else run.tenant_id, fingerprint=None)
        (row,) = tx.all(_THREAD, thread=thread)
    require_tenant(thread, row.tenant_id, tenant)


def require_tenant(thread: str, owner: str | None, tenant: str | None) -> None:
    """The message does not name the owner, as the other tenant may be shown it."""
    if owner != tenant:
        begun = "with no tenant" if owner is None else "by a tenant" if tenant is None else "by another tenant"
        asker = "a run with no tenant" if tenant is None else f"tenant {tenant}"
        raise Refused(f"thread {thread} was begun {begun}, so {asker} cannot use it; choose another thread id")


def thread_key(tx: Transaction, thread: str) -> Key | None:
    """None for a thread that is not encrypted. Raises `KeyUnavailable` if this process lacks its key."""
    row = tx.one(_THREAD, thread=thread)
    return None if row is None or row.fingerprint is None else _matching(tx, row.fingerprint, f"thread {thread}")


def encrypt_thread(tx: Transaction, thread: str, tenant: str | None) -> Key:
    """From here on every run on the thread is encrypted, whichever agent it is of."""
    tx.run(_RECORD_KEY, id=1, fingerprint=store_key(tx).fingerprint)
    # Asked again, as another process may have recorded its own key first.
    key = store_key(tx)
    if not tx.run(_INSERT, thread=thread, tenant_id=tenant, fingerprint=key.fingerprint):
        tx.run(_ENCRYPT, name=thread, key=key.fingerprint)
    return key


def store_key(tx: Transaction) -> Key:
    """The key that the store has recorded. Until it has, any key will do, and one is made if need be."""
    recorded = tx.value(_RECORDED_KEY)
    return tx.keys.find_or_make() if recorded is None else _matching(tx, recorded, "this store's data")


def thread_secrets(tx: Transaction, thread: str) -> list[Any]:
    """Every value that was passed as a `:secret` on the thread. It needs the thread's key if there are any."""
    rows = tx.all(_SECRETS, thread=thread)
    key = thread_key(tx, thread) if rows else None
    return [] if key is None else [json.loads(key.decrypt_text(row.value)) for row in rows]


def secret_rows(key: Key, thread: str, values: Iterable[Any]) -> list[dict[str, str]]:
    """For `SAVE_SECRET`. The thread is in the digest, so that the rows do not show which threads share a value."""
    texts = map(dumps, values)
    return [{"thread": thread, "digest": key.digest(thread + text), "value": key.encrypt_text(text)} for text in texts]


def _matching(tx: Transaction, fingerprint: str, subject: str) -> Key:
    key, origin = tx.keys.find(), tx.keys.origin
    if key is not None and key.fingerprint == fingerprint:
        return key
    found = f"there is no {origin}" if key is None else f"{origin} holds the key {key.fingerprint}"
    raise KeyUnavailable(
        f"{subject} is encrypted under the key {fingerprint}, but {found}. "
        f"Set {KEY_VARIABLE} to that key, as in the process that first used it; nothing is lost meanwhile"
    )
