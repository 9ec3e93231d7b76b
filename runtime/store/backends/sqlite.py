"""The SQLite backends: a file that processes share, and a database in this process's memory."""

import asyncio
import math
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, Engine, QueuePool, StaticPool, event

from cc2.errors import StoreError

from ..hashing import next_link
from .base import MAX_CONNECTIONS, Backend, DuplicateRow, new_engine

# Appended to a store's path, it names the file in which graphs keep their checkpoints.
CHECKPOINTS_SUFFIX = ".checkpoints"
POLL_SECONDS = 0.1

_CAUSES = {
    sqlite3.SQLITE_READONLY: "is read-only: cc2 must be able to write to the file and to its folder",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_CORRUPT: "is corrupt: restore it from a backup",
    sqlite3.SQLITE_NOTADB: "is corrupt, or is not a cc2 store",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check that it is a file, and that cc2 may write to it and its folder",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing",
}


class _Sqlite(Backend):
    """What the two SQLite backends share."""

    dialect = "sqlite"
    driver_error = sqlite3.Error

    def __init__(self, name: str, address: str, lock_timeout: float) -> None:
        super().__init__(name, address, lock_timeout)
        self._lock = threading.RLock()

    def _acquire_lock(self) -> None:
        if not self._lock.acquire(timeout=self.lock_timeout):
            raise self.locked()

    def explain_driver_error(self, error: BaseException) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code in (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE):
            return DuplicateRow(f"the store {self.name} already holds that row: {error}")
        primary = code & 0xFF
        if primary in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.locked()
        return self.failure(f"{_CAUSES.get(primary, 'failed')} ({error})")


class SqliteFile(_Sqlite):
    """A SQLite file in WAL mode. Readers have a pool. Writers share one connection, so its page cache stays valid."""

    kind = "sqlite"

    def __init__(self, path: Path, lock_timeout: float, *, create: bool) -> None:
        super().__init__(str(path), str(path.absolute()), lock_timeout)
        self._mode = "rwc" if create else "rw"
        self._readers = self._engine(self._connect, MAX_CONNECTIONS)
        self._writer = self._engine(self._connect_writer, 1)

    def _engine(self, connect: Callable[[], sqlite3.Connection], size: int) -> Engine:
        pool = {"poolclass": QueuePool, "pool_size": size, "max_overflow": 0, "pool_timeout": self.lock_timeout}
        return new_engine("sqlite://", connect, paramstyle="named", **pool)

    def _connect(self) -> sqlite3.Connection:
        connection = _connect(f"{Path(self.address).as_uri()}?mode={self._mode}", self.lock_timeout)
        # A file that is deleted later must not come back empty.
        self._mode = "rw"
        return connection

    def _connect_writer(self) -> sqlite3.Connection:
        """Also puts the file in WAL mode, which neither a new file nor a restored backup is in."""
        connection, deadline = self._connect(), time.monotonic() + self.lock_timeout
        while True:
            try:
                connection.executescript("PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL")
                return connection
            except sqlite3.Error as error:
                # When two processes change the mode at once, SQLite refuses one without waiting for its busy timeout.
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(POLL_SECONDS)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        if not write:
            with self._readers.begin() as connection:
                connection.exec_driver_sql("BEGIN")
                yield connection
            return
        self._acquire_lock()
        try:
            with self._writer.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        finally:
            self._lock.release()

    async def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        with closing(self._connect()) as connection:
            # In WAL mode this read waits for no writer, so it can run on the event loop.
            async for _ in _poll(lambda: connection.execute("PRAGMA data_version").fetchone(), every):
                yield

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._readers.dispose()
            self._writer.dispose()


class SqliteMemory(_Sqlite):
    """A database in memory, created by `schema_script`. It has one connection, which a transaction has to itself."""

    kind = "memory"

    def __init__(self, schema_script: str, lock_timeout: float) -> None:
        super().__init__("in memory", ":memory:", lock_timeout)
        self._database = database = _connect(":memory:", lock_timeout)
        database.executescript(schema_script)
        engine = new_engine("sqlite://", lambda: database, paramstyle="named", poolclass=StaticPool)
        # SQLAlchemy closes a connection whose statement was interrupted, by Ctrl-C say. This one is the whole store.
        event.listen(engine, "handle_error", lambda context: setattr(context, "is_disconnect", False))
        self._connection = engine.connect()

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        self._acquire_lock()
        try:
            if write:
                self._database.execute("BEGIN")
            # sqlite3's own context manager commits or rolls back. A reader needs only the lock.
            with self._database if write else nullcontext():
                yield self._connection
        finally:
            self._lock.release()

    def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        return _poll(lambda: self._database.total_changes, every)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._connection.close()
            self._database.close()


def _connect(uri: str, busy_timeout: float) -> sqlite3.Connection:
    """A connection that begins no transaction by itself."""
    connection = sqlite3.connect(
        uri, uri=True, timeout=busy_timeout, isolation_level=None, check_same_thread=False, cached_statements=256
    )
    connection.create_function("next_link", 2, next_link, deterministic=True)
    return connection


async def _poll(version: Callable[[], object], every: float | None) -> AsyncGenerator[None, None]:
    seen, due = None, 0.0
    while True:
        current = version()
        if current != seen or time.monotonic() >= due:
            seen, due = current, time.monotonic() + (every or math.inf)
            yield
        await asyncio.sleep(POLL_SECONDS)
