"""The SQLite backends: a file that processes share, and a database in this process's memory."""

import asyncio
import math
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool, QueuePool, event

from cc2.errors import StoreError
from cc2.runtime.forks import after_fork, around_fork, leave_to_parent

from .. import private_files
from ..errors import DuplicateRow, StoreReplaced
from ..hashing import next_link
from ..keys import KEY_SUFFIX
from .base import Backend, new_engine
from .sqlite_identity import FileIdentity

# Appended to a store's path, it names the file in which release 0.1.0 kept graphs' checkpoints.
CHECKPOINTS_SUFFIX = ".checkpoints"
# And this a file that an erasure keeps touching while it rewrites the store. Writers wait for as long as it does.
REWRITING_SUFFIX = ".rewriting"
_TOUCHED_WITHIN_SECONDS = 2
POLL_SECONDS = 0.1
RETRY_SECONDS = 0.002

_CAUSES = {
    sqlite3.SQLITE_READONLY: "is read-only: cc2 must be able to write to the file and to its folder",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_CORRUPT: "is corrupt: restore it from a backup",
    sqlite3.SQLITE_NOTADB: "is corrupt, or is not a cc2 store",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check that it is a file, and that cc2 may write to it and its folder",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing",
}


class _Sqlite(Backend):
    """What the SQLite backends share. Writers take turns on one connection, so its page cache stays valid."""

    dialect = "sqlite"
    driver_error = sqlite3.Error
    connections = 10

    def __init__(self, name: str, address: str, lock_timeout: float, connect_writer: Callable[[], object]) -> None:
        super().__init__(name, address, lock_timeout)
        self._lock = threading.RLock()
        self._writer_engine = new_engine("sqlite://", connect_writer, poolclass=NullPool)
        # SQLAlchemy would close a connection whose statement Ctrl-C interrupts, and with it a store in memory.
        event.listen(self._writer_engine, "handle_error", lambda context: setattr(context, "is_disconnect", False))
        self._writer: Connection | None = None
        # Whether no connection was in use at the last fork.
        self._idle_at_fork = True
        around_fork(self, _Sqlite._paused)
        after_fork(self, _Sqlite._refuse_unless_idle)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Waits for the transactions that are open, and lets no other begin."""
        with ExitStack() as locks:
            if idle := self._lock.acquire(timeout=self.lock_timeout):
                locks.callback(self._lock.release)
                database: Any = (
                    None if self._writer is None or self.closed else self._writer.connection.dbapi_connection
                )
                idle = not (database and database.in_transaction) and self._disconnect(locks)
            self._idle_at_fork = idle
            yield

    def _disconnect(self, locks: ExitStack) -> bool:
        """Closes the connections that a child must not inherit. False if one is in use."""
        return True

    def _refuse_unless_idle(self) -> None:
        if not self._idle_at_fork:
            leave_to_parent(self)
            self.closed, self.why_closed = True, "cannot be used in this process, which was forked during a transaction"

    @contextmanager
    def _exclusive(self, write: bool) -> Iterator[Connection]:
        """A transaction on the writers' connection. A reader there needs no BEGIN, as nobody else can write."""
        deadline = time.monotonic() + self.lock_timeout
        while not self._lock.acquire(timeout=self.lock_timeout / 2):
            if time.monotonic() >= (deadline := self._extended(deadline)):
                raise self.locked()
        try:
            if self.closed:
                raise self.failure("is closed")
            self._writer = self._writer or self._writer_engine.connect()
            database: Any = self._writer.connection.dbapi_connection
            if write:
                self._retry_while_busy(database, "BEGIN IMMEDIATE")
            # As a context manager, sqlite3's connection commits or rolls back.
            with database if write else nullcontext():
                self._after_begin(database)
                yield self._writer
            self._after_commit(database)
        finally:
            self._lock.release()

    def _extended(self, deadline: float) -> float:
        """The end of a writer's wait, which begins anew while the store is being rewritten."""
        with suppress(OSError):
            if abs(time.time() - Path(self.address + REWRITING_SUFFIX).stat().st_mtime) < _TOUCHED_WITHIN_SECONDS:
                return time.monotonic() + self.lock_timeout
        return deadline

    def _after_begin(self, database: sqlite3.Connection) -> None:
        pass

    def _after_commit(self, database: sqlite3.Connection) -> None:
        pass

    def _retry_while_busy(self, database: sqlite3.Connection, sql: str) -> None:
        """SQLite's own busy timeout will not do for writers.

        Its sleeps grow to 100 ms, so a busy process starves the others, and a change of journal mode ignores it.
        """
        deadline = time.monotonic() + self.lock_timeout
        while True:
            try:
                database.execute(sql)
                return
            except sqlite3.OperationalError as error:
                deadline = self._extended(deadline)
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_SECONDS)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            if self._writer is not None:
                self._writer.close()

    def explain_driver_error(self, error: BaseException) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code in (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE):
            return DuplicateRow(f"the store {self.name} already holds that row: {error}")
        primary = code & 0xFF
        if primary in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.locked()
        return self.failure(f"{_CAUSES.get(primary, 'failed')} ({error})")


class SqliteFile(_Sqlite):
    """A SQLite file in WAL mode. Readers have a pool of their own, and wait for no writer."""

    kind = "sqlite"

    def __init__(self, path: Path, lock_timeout: float) -> None:
        """The file must exist."""
        # A container's file system may give a file of its image another inode when it is first opened for writing.
        with suppress(sqlite3.Error):
            _connect(f"{path.absolute().as_uri()}?mode=rw", lock_timeout).close()
        self._identity = FileIdentity(path.absolute())
        self._replaced: str | None = None
        pool = {"poolclass": QueuePool, "pool_size": self.connections, "max_overflow": 0, "pool_timeout": lock_timeout}
        self._readers = new_engine("sqlite://", self._connect, **pool)
        self._watcher: sqlite3.Connection | None = None
        # Guards the watcher's connection and the count of readers' connections in use.
        self._reading, self._open_reads = threading.Condition(), 0
        super().__init__(str(path), str(path.absolute()), lock_timeout, self._connect_writer)

    def restrict_files(self) -> None:
        """Closes the files to other users, as a restored backup or a store of an earlier release may be open to all."""
        for suffix in ("", "-wal", "-shm"):
            private_files.restrict(Path(f"{Path(self.address).resolve()}{suffix}"))
            private_files.restrict(Path(self.address + CHECKPOINTS_SUFFIX + suffix))
        private_files.restrict(Path(self.address + KEY_SUFFIX))

    def _connect(self) -> sqlite3.Connection:
        # Not `rwc`: a file that has been deleted must not come back empty.
        return _connect(f"{Path(self.address).as_uri()}?mode=rw", self.lock_timeout)

    def _connect_writer(self) -> sqlite3.Connection:
        """Also puts the file in WAL mode, which neither a new file nor a restored backup is in."""
        connection = self._connect()
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA busy_timeout = 0")
            self._retry_while_busy(connection, "PRAGMA journal_mode = WAL")
            self._retry_while_busy(connection, "PRAGMA schema_version")
        except sqlite3.Error:
            connection.close()
            raise
        self._identity.note_log()
        return connection

    def transaction(self, write: bool) -> AbstractContextManager[Connection]:
        self._require_same_file()
        return self._exclusive(write) if write else self._snapshot()

    @contextmanager
    def _snapshot(self) -> Iterator[Connection]:
        with self._reading:
            self._open_reads += 1
        try:
            with self._readers.connect() as connection:
                database: Any = connection.connection.dbapi_connection
                self._require_same_file(database)
                with connection.begin():
                    database.execute("BEGIN")
                    yield connection
        finally:
            with self._reading:
                self._open_reads -= 1
                self._reading.notify_all()

    def _disconnect(self, locks: ExitStack) -> bool:
        """A child inherits SQLite's record of the file's locks, but not the locks. Even a new connection there would
        take none, and another process could then delete the log under it.
        """
        locks.enter_context(self._reading)
        if not self._reading.wait_for(lambda: not self._open_reads, self.lock_timeout):
            return False
        self._identity.forget_log()
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        self._close_readers()
        return True

    def _close_readers(self) -> None:
        self._readers.dispose()
        with self._reading:
            if self._watcher is not None:
                self._watcher.close()
                self._watcher = None

    def _after_begin(self, database: sqlite3.Connection) -> None:
        self._require_same_file(database)

    def _after_commit(self, database: sqlite3.Connection) -> None:
        # Again, so that nothing is acknowledged that went into a file with no name.
        self._require_same_file()
        self._identity.note_head(database)

    def _require_same_file(self, database: sqlite3.Connection | None = None) -> None:
        """Checks the files' names or, with a connection, their content. Once it has failed it always does."""
        if self._replaced is None:
            try:
                found = self._identity.check_content(database) if database else self._identity.check_names()
            except OSError as error:
                raise self.failure(f"cannot be read: {error.strerror}") from None
            if found is None:
                return
            self._replaced = found
            if database is None and self._identity.has_its_log():
                self._empty_log()
        advice = "stop every process that uses it, put the right file in place, and start them again"
        raise self.failure(f"{self._replaced} while this process had it open; {advice}", StoreReplaced)

    def _empty_log(self) -> None:
        """Moves the log into the file that it belongs to. SQLite would apply it to whatever now has that name."""
        with self._lock, suppress(sqlite3.Error):
            if self._writer is not None and not self.closed:
                database: Any = self._writer.connection.dbapi_connection
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        return _poll(self._data_version, every)

    def _data_version(self) -> object:
        self._require_same_file()
        with self._reading:
            if self.closed:
                return None
            self._watcher = self._watcher or self._connect()
            # In WAL mode this read waits for no writer, so it can run on the event loop. Each connection counts anew.
            return self._watcher, self._watcher.execute("PRAGMA data_version").fetchone()

    def close(self) -> None:
        super().close()
        self._close_readers()


class SqliteMemory(_Sqlite):
    """A database in memory, created by `schema_script`. Readers and writers take turns on its only connection."""

    kind = "memory"

    def __init__(self, schema_script: str, lock_timeout: float) -> None:
        self._database = database = _connect(":memory:", lock_timeout)
        database.executescript(schema_script)
        super().__init__("in memory", ":memory:", lock_timeout, lambda: database)

    def transaction(self, write: bool) -> AbstractContextManager[Connection]:
        return self._exclusive(write)

    def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        return _poll(lambda: self._database.total_changes, every)

    def close(self) -> None:
        super().close()
        self._database.close()


def _connect(uri: str, busy_timeout: float) -> sqlite3.Connection:
    """A connection that begins no transaction by itself."""
    connection = sqlite3.connect(
        uri, uri=True, timeout=busy_timeout, isolation_level=None, check_same_thread=False, cached_statements=256
    )
    connection.create_function("next_link", 2, _next_link, deterministic=True)
    return connection


def _next_link(link: bytes, digest: str) -> str:
    """The link comes as bytes, so that a damaged one does not stop every later certificate from being written."""
    return next_link(link.decode(errors="backslashreplace"), digest)


async def _poll(version: Callable[[], object], every: float | None) -> AsyncGenerator[None, None]:
    seen, due = None, 0.0
    while True:
        current = version()
        if current != seen or time.monotonic() >= due:
            seen, due = current, time.monotonic() + (every or math.inf)
            yield
        await asyncio.sleep(POLL_SECONDS)
