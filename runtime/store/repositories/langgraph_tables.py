"""Opens the tables in which LangGraph kept the checkpoints of release 0.1.0.

LangGraph's checkpointers read them, and take a driver's own connection in place of a transaction.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from cc2.errors import StoreError

from ..backends import CHECKPOINTS_SUFFIX, StoreKind

LOCK_TIMEOUT = 10.0
# With a run's id, it names the checkpoints that belong to no thread.
OWN_THREAD = "cc2-run:"
_NEWEST = "SELECT checkpoint_ns, max(checkpoint_id) FROM checkpoints WHERE thread_id = {} GROUP BY checkpoint_ns"


class StoreLocation(Protocol):
    """What this needs of a `Store`."""

    kind: StoreKind
    name: str
    address: str


@contextmanager
def connected(store: StoreLocation) -> Iterator[Any]:
    """A connection to them, or None if there are none. Raises `StoreError` in place of the driver's errors."""
    with (_in_sqlite if store.kind == "sqlite" else _in_postgres)(store) as connection:
        yield connection


def newest_ids(connection: Any, thread: str) -> dict[str, str]:
    """The id of the thread's newest checkpoint in each namespace."""
    return dict(
        connection.execute(_NEWEST.format("?" if isinstance(connection, sqlite3.Connection) else "%s"), [thread])
    )


def delete_threads(store: StoreLocation, threads: Sequence[str], runs: Sequence[str]) -> None:
    """Deletes the checkpoints of these threads and runs, if there are any."""
    if store.kind == "memory":
        return
    names = [[name] for name in (*threads, *(OWN_THREAD + run for run in runs))]
    in_sqlite = store.kind == "sqlite"
    tables = ("writes",) if in_sqlite else ("checkpoint_writes", "checkpoint_blobs")
    with connected(store) as connection:
        if connection is not None:
            for table in (*tables, "checkpoints"):
                sql = f"DELETE FROM {table} WHERE thread_id = {'?' if in_sqlite else '%s'}"
                connection.cursor().executemany(sql, names)
            connection.commit()


@contextmanager
def _in_sqlite(store: StoreLocation) -> Iterator[Any]:
    path = Path(store.address + CHECKPOINTS_SUFFIX)
    if not path.exists():
        yield None
        return
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_TIMEOUT)) as connection:
            made = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'checkpoints'").fetchone()
            yield connection if made else None
    except sqlite3.Error as error:
        raise StoreError(f"the checkpoints in {store.name}{CHECKPOINTS_SUFFIX} cannot be read: {error}") from None


@contextmanager
def _in_postgres(store: StoreLocation) -> Iterator[Any]:
    import psycopg

    from ..backends.postgres import lone_transaction

    try:
        with lone_transaction(store.address, LOCK_TIMEOUT) as connection:
            made = connection.execute("SELECT 1 WHERE to_regclass('checkpoint_writes') IS NOT NULL").fetchone()
            yield connection if made else None
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"the checkpoints in {store.name} cannot be read: {cause}") from None
