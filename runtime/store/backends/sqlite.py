"""SQLite, in a file that processes share or in this process's memory."""

import asyncio
import math
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import closing, suppress
from pathlib import Path

from cc2.errors import StoreError

from ..audit.chain import next_link
from ..backlog import Backlog
from ..fenced_write import FencedWrite
from ..transactions import Transaction
from .base import Backend, Connection, DuplicateRow, PooledBackend, StoreLocked

# After a store's path, it names the file in which graphs keep their checkpoints.
CHECKPOINTS_SUFFIX = ".checkpoints"
POLL_SECONDS = 0.1
RETRY_SECONDS = 0.001
# While commits take less than this on average, a trip to a thread would cost the event loop about as much.
QUICK_SECONDS = 0.001
# Each change of writer empties the next one's cache of pages, so a writer that is refused leaves room for a streak.
PAUSES_ON_LOOP = (0.002, 0.004, 0.008, 0.008, 0.008, 0.008, 0.008)

_CAUSES = {
    sqlite3.SQLITE_READONLY: "is read-only: cc2 must be able to write to the file and to its folder",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_CORRUPT: "is corrupt: restore it from a backup",
    sqlite3.SQLITE_NOTADB: "is corrupt, or is not a cc2 store",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: check that it is a file, and that cc2 may write to it and its folder",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing",
}


class _Sqlite(Backend):
    dialect = "sqlite"
    errors = (sqlite3.Error,)

    def explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code in (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE):
            return DuplicateRow(f"the store {self.name} already holds that row: {error}")
        primary = code & 0xFF
        if primary in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.locked()
        return self.failure(f"{_CAUSES.get(primary, 'failed')} ({error})")


class SqliteFile(_Sqlite, PooledBackend):
    """Readers have a pool. Writers take turns on one connection, whose cache of pages thus stays valid."""

    kind = "sqlite"

    def __init__(self, path: Path, patience: float, *, create: bool) -> None:
        super().__init__(str(path), str(path.absolute()), patience)
        self._mode = "rwc" if create else "rw"
        self._writer: Connection | None = None
        self._writing = threading.RLock()
        self._hurried = False
        self._commit_seconds = 0.0

    def connect(self) -> Connection:
        connection = _connect(f"{Path(self.address).as_uri()}?mode={self._mode}", uri=True, timeout=self.patience)
        try:
            connection.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error:
            connection.close()
            raise
        # A file that is deleted later must not come back empty.
        self._mode = "rw"
        return connection

    def connect_writer(self) -> Connection:
        """Also puts the file in WAL mode, which neither a new one nor a restored backup is in."""
        connection = self.connect()
        try:
            # SQLite's own sleeps grow to 100 ms, which leaves the lock idle and lets one process starve the others.
            connection.execute("PRAGMA busy_timeout = 0")
            self._insist(connection, "PRAGMA journal_mode = WAL")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def start(self, connection: Connection, write: bool) -> None:
        connection.execute("BEGIN")

    def dropped(self, connection: Connection) -> bool:
        return False

    def begin(self, write: bool) -> Connection:
        if not write:
            return super().begin(write)
        if not self._writing.acquire(timeout=self.patience):
            raise self.locked()
        try:
            self._writer = self._writer or self.connect_writer()
            self._insist(self._writer, "BEGIN IMMEDIATE")
        except BaseException:
            self._writing.release()
            raise
        return self._writer

    def _insist(self, connection: Connection, sql: str) -> None:
        started = time.monotonic()
        while True:
            try:
                connection.execute(sql)
                return
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or self._hurried or waited > self.patience:
                    raise
                time.sleep(RETRY_SECONDS + waited / 100)

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        if not write:
            super().finish(connection, write, commit)
            return
        sound = False
        try:
            if commit:
                started = time.monotonic()
                connection.execute("COMMIT")
                self._commit_seconds += (time.monotonic() - started - self._commit_seconds) / 16
            else:
                connection.rollback()
            sound = not self.closed
        finally:
            if not sound:
                self._close_writer()
            self._writing.release()

    async def commit_on_loop(self, batch: FencedWrite) -> bool | None:
        for pause in PAUSES_ON_LOOP:
            if self._writer is None or self._commit_seconds > QUICK_SECONDS:
                break
            with suppress(StoreLocked):
                return self._commit_at_once(batch)
            await asyncio.sleep(pause)
        return None

    def _commit_at_once(self, batch: FencedWrite) -> bool:
        if not self._writing.acquire(blocking=False):
            raise self.locked()
        self._hurried = True
        try:
            with Transaction(self, write=True) as tx:
                return batch.apply(tx)
        finally:
            self._hurried = False
            self._writing.release()

    def _close_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def close(self) -> None:
        super().close()
        with self._writing:
            self._close_writer()

    async def commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        with closing(self.connect()) as connection:
            # In WAL mode this read waits for no writer, so it can run on the event loop.
            async for _ in _poll(lambda: connection.execute("PRAGMA data_version").fetchone(), every):
                yield


class SqliteMemory(_Sqlite):
    """One connection, which a transaction has to itself."""

    kind = "memory"

    def __init__(self, script: str, patience: float) -> None:
        super().__init__("in memory", ":memory:", patience)
        self._turn = threading.RLock()
        self._connection = self.connect()
        self._connection.executescript(script)
        self.backlog = Backlog(self._connection, self._turn)

    def connect(self) -> Connection:
        return _connect(":memory:")

    def begin(self, write: bool) -> Connection:
        if not self._turn.acquire(timeout=self.patience):
            raise self.locked()
        try:
            if self.backlog.rows:
                self.backlog.flush(lambda: Transaction(self, write=True))
            if write:
                self._connection.execute("BEGIN")
        except BaseException:
            self._turn.release()
            raise
        return self._connection

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        try:
            if write and connection.in_transaction:
                connection.execute("COMMIT" if commit else "ROLLBACK")
        finally:
            self._turn.release()

    def commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        return _poll(lambda: (self._connection.total_changes, bool(self.backlog.rows)), every)

    def close(self) -> None:
        with self._turn:
            self.closed = True
            self._connection.close()


def _connect(address: str, *, uri: bool = False, timeout: float = 0) -> sqlite3.Connection:
    connection = sqlite3.connect(
        address, uri=uri, timeout=timeout, isolation_level=None, check_same_thread=False, cached_statements=256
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
