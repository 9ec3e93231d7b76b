"""The SQL of secrets: which key the store uses, threads' `:secret` values, and digests of harnesses' secrets."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, select

from ..fenced_write import FencedWrite
from ..statements import insert_missing, select_fields
from ..tables import KEY, KNOWN_SECRETS, THREAD_SECRETS
from ..transactions import Transaction


class ThreadSecretRow(NamedTuple):
    """A value that was passed as a `:secret` on a thread. `value` is encrypted JSON, and `digest` is keyed."""

    thread: str
    digest: str
    value: str


class KnownSecretRow(NamedTuple):
    """The keyed digest of a secret that a harness has read. `hint` is its length and first characters, encrypted."""

    digest: str
    hint: str


_KEY_FINGERPRINT = select(KEY.c.fingerprint)
_RECORD_KEY = insert_missing(KEY)
_OF_THREAD = select(THREAD_SECRETS.c.value).where(THREAD_SECRETS.c.thread == bindparam("thread"))
_SAVE_THREAD_SECRET = insert_missing(THREAD_SECRETS)
_KNOWN = select_fields(KnownSecretRow, KNOWN_SECRETS)
_SAVE_KNOWN = insert_missing(KNOWN_SECRETS)


def key_fingerprint(tx: Transaction) -> str | None:
    """None until the store first encrypts a thread."""
    fingerprint: str | None = tx.value(_KEY_FINGERPRINT)
    return fingerprint


def record_key(tx: Transaction, fingerprint: str) -> None:
    """Does nothing if a key is recorded already."""
    tx.run(_RECORD_KEY, id=1, fingerprint=fingerprint)


def of_thread(tx: Transaction, thread: str) -> list[str]:
    """The thread's secret values, encrypted."""
    return tx.values(_OF_THREAD, thread=thread)


def save_for_thread(tx: Transaction, rows: Iterable[ThreadSecretRow]) -> None:
    for row in rows:
        tx.run(_SAVE_THREAD_SECRET, **row._asdict())


def save_for_thread_with(write: FencedWrite, rows: Iterable[ThreadSecretRow]) -> None:
    for row in rows:
        write.add(_SAVE_THREAD_SECRET, row._asdict())


def known(tx: Transaction) -> list[KnownSecretRow]:
    return tx.rows(KnownSecretRow, _KNOWN)


def save_known(tx: Transaction, rows: Iterable[KnownSecretRow]) -> None:
    # In one order, so that two workers do not wait for each other's rows.
    for row in sorted(rows):
        tx.run(_SAVE_KNOWN, **row._asdict())
