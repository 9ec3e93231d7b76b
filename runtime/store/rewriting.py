"""Rewrites the database's files. Until then, the bytes of deleted rows stay in free pages, gaps and logs.

SQLite's `secure_delete` is not enough: it leaves the copies that moving a row between pages has made, and all that
was deleted without it. Nor is PostgreSQL's plain `VACUUM`, which frees the space and leaves the bytes.

No live call fails for it. SQLite's writers wait for as long as it takes, and on PostgreSQL it gives way to them.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cc2.errors import StoreError

from .backends import CHECKPOINTS_SUFFIX, REWRITING_SUFFIX
from .store import LOCK_TIMEOUT, Store

# How long a lock is waited for at a time. Other writers queue behind the wait.
_TRY_SECONDS = 0.25
_PAUSE_SECONDS = 0.05
# On PostgreSQL, how long others may wait for a table before its rewrite is given up.
GIVE_WAY_SECONDS = LOCK_TIMEOUT / 2

_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
# Every table but those that no erasure changes, so that one which is added later is rewritten too.
_TABLES = """
    SELECT t.oid::regclass::text, quote_ident(i.relname), pg_total_relation_size(t.oid)
    FROM pg_class t JOIN pg_index ON indrelid = t.oid AND indisprimary JOIN pg_class i ON i.oid = indexrelid
    WHERE t.relkind = 'r' AND pg_table_is_visible(t.oid)
    AND t.relname NOT IN (
        'cc2_access_keys', 'cc2_alembic_version', 'cc2_bindings', 'cc2_blobs', 'cc2_callees', 'cc2_derived_tables',
        'cc2_destinations', 'cc2_floors', 'cc2_generations', 'cc2_indexed_tools', 'cc2_key', 'cc2_known_secrets',
        'cc2_members', 'cc2_pins', 'cc2_proofs', 'cc2_registry', 'cc2_revocations', 'cc2_shared_indexes',
        'cc2_webhook_secret', 'cc2_workers')
    AND (starts_with(t.relname, 'cc2_') OR t.relname IN ('checkpoints', 'checkpoint_blobs', 'checkpoint_writes'))
"""
_TEXT_COLUMNS_WITH_SAMPLES = """
    SELECT quote_ident(a.attname), format_type(atttypid, atttypmod)
    FROM pg_attribute a JOIN pg_class t ON t.oid = attrelid
    JOIN pg_stats s ON (schemaname, tablename, s.attname) = (relnamespace::regnamespace::text, relname, a.attname)
    WHERE attrelid = %s::regclass AND attlen < 0
"""
# Whatever may still see rows that were deleted before that transaction, which a rewrite would therefore copy.
_OLDER_READERS = """
    SELECT 'the transaction of process ' || pid FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker' AND (
        age(backend_xid) > age(%(mark)s::xid)
        OR age(backend_xmin) > age(%(mark)s::xid) AND coalesce(datname = current_database(), true))
    UNION ALL SELECT 'the replication slot ' || slot_name FROM pg_replication_slots WHERE age(xmin) > age(%(mark)s::xid)
    UNION ALL SELECT 'the prepared transaction ' || gid FROM pg_prepared_xacts
    WHERE age(transaction) > age(%(mark)s::xid)
"""
# The rewrite's own request is the exclusive one.
_WAITING_FOR_TABLE = """
    SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database
    WHERE datname = current_database() AND relation = %s::regclass AND NOT granted AND mode <> 'AccessExclusiveLock'
"""


class GaveWay(StoreError):
    """A rewrite was given up, because others had waited for it too long."""


def bytes_at_once(store: Store) -> int:
    """The most that a rewrite copies while writers wait: a SQLite file's data, or PostgreSQL's largest table."""
    if store.kind == "memory":
        return 0
    with store.read() as tx:
        sql = tx.connection.exec_driver_sql
        if store.kind == "postgresql":
            return tx.wait_for(lambda: max(int(size) for _, _, size in sql(_TABLES)))
        return tx.wait_for(lambda: int(sql(_BYTES_IN_USE).scalar_one()))


def rewrite_files(store: Store, *, give_way: bool) -> None:
    """Raises `StoreError` unless the files then hold nothing that was deleted before. A kill loses nothing."""
    if store.kind == "postgresql":
        _rewrite_postgres(store, give_way)
    elif store.kind == "sqlite":
        for path in filter(Path.exists, (Path(store.address + CHECKPOINTS_SUFFIX), Path(store.address))):
            _rewrite_sqlite(path)


def _patiently(attempt: Callable[[], str | None]) -> None:
    """Repeats an attempt, which gives what is in its way, until it gives None."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while (obstacle := attempt()) is not None:
        if time.monotonic() > deadline:
            raise StoreError(f"{obstacle} for more than {LOCK_TIMEOUT:g} s")
        time.sleep(_PAUSE_SECONDS)


@contextmanager
def _meanwhile(action: Callable[[], object]) -> Iterator[None]:
    """Repeats the action on another thread for as long as the block runs."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(_TRY_SECONDS):
            action()

    with ThreadPoolExecutor(1) as thread:
        repeating = thread.submit(repeat)
        try:
            yield
        finally:
            ended.set()
    repeating.result()


def _rewrite_sqlite(path: Path) -> None:
    def vacuum() -> str | None:
        try:
            database.execute("VACUUM")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return f"a writer has held {path}"
        return None

    def empty_log() -> str | None:
        busy, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return f"a transaction has kept {path}-wal in use" if busy else None

    uri, sign = f"{path.as_uri()}?mode=rw", Path(f"{path}{REWRITING_SUFFIX}")
    try:
        sign.touch(0o600)
        with (
            _meanwhile(partial(sign.touch, 0o600)),
            closing(sqlite3.connect(uri, uri=True, timeout=_TRY_SECONDS, isolation_level=None)) as database,
        ):
            _patiently(vacuum)
            _patiently(empty_log)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"{path} cannot be rewritten: {error}") from None
    finally:
        with suppress(OSError):
            sign.unlink()


def _rewrite_postgres(store: Store, give_way: bool) -> None:
    import psycopg

    from .backends.postgres import connection_options

    options: dict[str, Any] = connection_options(store.address, LOCK_TIMEOUT)

    def run(*statements: str) -> None:
        """In a transaction, which a pooler keeps on one session."""

        def attempt() -> str | None:
            try:
                with database.transaction():
                    database.execute(f"SET LOCAL lock_timeout = {_TRY_SECONDS * 1000:.0f}".encode())
                    database.execute("SET LOCAL statement_timeout = 0")
                    for statement in statements:
                        database.execute(statement.encode())
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                return f"other transactions have held up `{statements[0]}`"
            return None

        _patiently(attempt)

    try:
        connect = partial(psycopg.connect, autocommit=True, prepare_threshold=None, **options)
        with connect() as database, connect() as watcher:
            tables = database.execute(_TABLES).fetchall()
            for table, _, _ in tables:
                run(*_replacing_samples(database, table))
            ((mark,),) = database.execute("SELECT pg_current_xact_id()::xid::text")
            _patiently(partial(_older_reader, database, mark))
            for table, index, _ in tables:
                with _giving_way(database, watcher, table) if give_way else nullcontext():
                    # As VACUUM FULL, which cannot run in a transaction, and only warns if it is not allowed.
                    run(f"CLUSTER {table} USING {index}", f"ALTER TABLE {table} SET WITHOUT CLUSTER")
            database.execute("VACUUM (FULL, SKIP_LOCKED) pg_statistic")
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"the tables of {store.name} cannot be rewritten: {cause}") from None


@contextmanager
def _giving_way(database: Any, watcher: Any, table: str) -> Iterator[None]:
    """Cancels the block's statement, and raises `GaveWay`, before those who wait for the table would fail."""
    from psycopg.errors import QueryCanceled

    waiting_since: float | None = None

    def look() -> None:
        nonlocal waiting_since
        if watcher.execute(_WAITING_FOR_TABLE, [table]).fetchone():
            waiting_since = waiting_since or time.monotonic()
            if time.monotonic() - waiting_since > GIVE_WAY_SECONDS:
                database.cancel_safe()

    try:
        with _meanwhile(look):
            yield
    except QueryCanceled:
        raise GaveWay(f"the rewrite of {table} was stopped, as it held up the calls that use the store") from None
    if waiting_since is not None:
        # So that they end before the next table is locked.
        time.sleep(_TRY_SECONDS)


def _older_reader(database: Any, mark: str) -> str | None:
    found = database.execute(_OLDER_READERS, {"mark": mark}).fetchone()
    return None if found is None else f"{found[0]} has kept the erased rows in sight"


def _replacing_samples(database: Any, table: str) -> list[str]:
    """The statements that replace the values of a table which the planner keeps as samples."""
    if database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
        return [f"ANALYZE {table}"]
    # ANALYZE leaves those of an empty table, and giving a column its own type drops them.
    columns = database.execute(_TEXT_COLUMNS_WITH_SAMPLES, [table])
    return [f"ALTER TABLE {table} ALTER {column} TYPE {kind}" for column, kind in columns]
