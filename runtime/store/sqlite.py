"""SQLite, in a file that processes share or in this process's memory."""

import asyncio
import math
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import closing
from pathlib import Path

from cc2.errors import StoreError

from .backend import Backend, Conflict, Connection, PooledBackend
from .backlog import Backlog
from .transactions import Transaction

POLL_SECONDS = 0.1
RETRY_SECONDS = 0.001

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
            return Conflict(f"the store {self.name} already holds that row: {error}")
        primary = code & 0xFF
        if primary in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self.locked()
        return self.failure(f"{_CAUSES.get(primary, 'failed')} ({error})")


class SqliteFile(_Sqlite, PooledBackend):
    kind = "sqlite"

    def __init__(self, path: Path, patience: float, *, create: bool) -> None:
        super().__init__(str(path), str(path.absolute()), patience)
        self._mode = "rwc" if create else "rw"
        # SQLite's own wait for the write lock sleeps and polls, so this process's writers queue here instead.
        self._writing = threading.Lock()

    def connect(self) -> Connection:
        uri = f"{Path(self.address).as_uri()}?mode={self._mode}"
        connection = sqlite3.connect(
            uri, uri=True, timeout=self.patience, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        try:
            connection.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error:
            connection.close()
            raise
        # A file that is deleted later must not come back empty.
        self._mode = "rw"
        return connection

    def use_wal(self) -> None:
        """Switching needs the whole file, and SQLite does not wait for that as it does for other locks."""
        with closing(self.connect()) as connection:
            self._insist(connection, "PRAGMA journal_mode = WAL")

    def start(self, connection: Connection, write: bool) -> float:
        if not write:
            connection.execute("BEGIN")
            return 0
        # SQLite's own sleeps grow to 100 ms, which leaves the lock idle and lets one process starve the others.
        connection.execute("PRAGMA busy_timeout = 0")
        self._insist(connection, "BEGIN IMMEDIATE")
        connection.execute(f"PRAGMA busy_timeout = {round(self.patience * 1000)}")
        return 0

    def _insist(self, connection: Connection, sql: str) -> None:
        started = time.monotonic()
        while True:
            try:
                connection.execute(sql)
                return
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or waited > self.patience:
                    raise
                time.sleep(RETRY_SECONDS + waited / 100)

    def dropped(self, connection: Connection) -> bool:
        return False

    def begin(self, write: bool) -> tuple[Connection, float]:
        if not write:
            return super().begin(write)
        if not self._writing.acquire(timeout=self.patience):
            raise self.locked()
        try:
            return super().begin(write)
        except BaseException:
            self._writing.release()
            raise

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        try:
            super().finish(connection, write, commit)
        finally:
            if write:
                self._writing.release()

    async def commits(self, every: float | None) -> AsyncGenerator[None, None]:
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
        return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False, cached_statements=256)

    def begin(self, write: bool) -> tuple[Connection, float]:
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
        return self._connection, 0

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        try:
            if write and connection.in_transaction:
                connection.execute("COMMIT" if commit else "ROLLBACK")
        finally:
            self._turn.release()

    def commits(self, every: float | None) -> AsyncGenerator[None, None]:
        return _poll(lambda: (self._connection.total_changes, bool(self.backlog.rows)), every)

    def close(self) -> None:
        with self._turn:
            self.closed = True
            self._connection.close()


async def _poll(version: Callable[[], object], every: float | None) -> AsyncGenerator[None, None]:
    seen, due = None, 0.0
    while True:
        current = version()
        if current != seen or time.monotonic() >= due:
            seen, due = current, time.monotonic() + (every or math.inf)
            yield
        await asyncio.sleep(POLL_SECONDS)
