"""A thread's tenant, its encryption key and its secrets."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from cc2.errors import Refused
from cc2.runtime.calls import dumps
from cc2.runtime.store import KEY_VARIABLE, Key, KeyUnavailable, Transaction
from cc2.runtime.store.repositories import secrets, threads
from cc2.runtime.store.repositories.secrets import ThreadSecretRow
from cc2.runtime.store.repositories.threads import ThreadRow


def enter_thread(tx: Transaction, thread: str, tenant: str | None) -> Callable[[], Key | None]:
    """Gives a new thread to the tenant. Having no tenant counts as one.

    The function that it returns refuses a thread of another tenant, and otherwise does as `thread_key` does. Called
    after the transaction's next statement, it costs no round trip.
    """
    entered = threads.enter(tx, thread, tenant)

    def key() -> Key | None:
        row = entered()
        require_tenant(thread, row.tenant_id, tenant)
        return _key_of(tx, row)

    return key


def require_tenant(thread: str, owner: str | None, tenant: str | None) -> None:
    """Refuses a tenant that is not the owner. The message does not name the owner, as the other tenant may see it."""
    if owner != tenant:
        begun = "with no tenant" if owner is None else "by a tenant" if tenant is None else "by another tenant"
        asker = "a run with no tenant" if tenant is None else f"tenant {tenant}"
        raise Refused(f"thread {thread} was begun {begun}, so {asker} cannot use it; choose another thread id")


def thread_key(tx: Transaction, thread: str) -> Key | None:
    """The key of an encrypted thread, or else None. Raises `KeyUnavailable` if this process lacks it."""
    row = threads.find(tx, thread)
    return None if row is None else _key_of(tx, row)


def _key_of(tx: Transaction, row: ThreadRow) -> Key | None:
    return None if row.fingerprint is None else _require_key(tx, row.fingerprint, f"thread {row.thread}")


def encrypt_thread(tx: Transaction, thread: str, tenant: str | None) -> Key:
    """Marks the thread as encrypted, for every later run of any agent, and returns its key."""
    secrets.record_key(tx, store_key(tx).fingerprint)
    # Read again, as another process may have recorded its own key first.
    key = store_key(tx)
    threads.mark_encrypted(tx, thread, tenant, key.fingerprint)
    return key


def store_key(tx: Transaction) -> Key:
    """The key that the store has recorded. Until it has one, this process's key, which is made if need be."""
    return recorded_key(tx, secrets.key_fingerprint(tx)) or tx.keys.find_or_make()


def recorded_key(tx: Transaction, fingerprint: str | None) -> Key | None:
    """The store's key, given the fingerprint that the store has recorded, if any."""
    return None if fingerprint is None else _require_key(tx, fingerprint, "this store's data")


def thread_secrets(tx: Transaction, thread: str) -> list[Any]:
    """Every value that was passed as a `:secret` on the thread. It needs the thread's key if there are any."""
    encrypted = secrets.of_thread(tx, thread)
    key = thread_key(tx, thread) if encrypted else None
    return [] if key is None else [json.loads(key.decrypt_text(text)) for text in encrypted]


def secret_rows(thread: str, values: Iterable[Any], key: Key | None) -> list[ThreadSecretRow]:
    """The rows that store the values as the thread's secrets. A thread with no key stores none."""
    if key is None:
        return []
    # The thread is in the digest, so that the rows do not show which threads share a value.
    return [ThreadSecretRow(thread, key.digest(thread + text), key.encrypt_text(text)) for text in map(dumps, values)]


def _require_key(tx: Transaction, fingerprint: str, subject: str) -> Key:
    key, origin = tx.keys.find(), tx.keys.origin
    if key is not None and key.fingerprint == fingerprint:
        return key
    found = f"there is no {origin}" if key is None else f"{origin} holds the key {key.fingerprint}"
    raise KeyUnavailable(
        f"{subject} is encrypted under the key {fingerprint}, but {found}. "
        f"Set {KEY_VARIABLE} to that key, as in the process that first used it; nothing is lost meanwhile"
    )
