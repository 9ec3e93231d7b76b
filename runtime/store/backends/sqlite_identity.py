"""Notices that a SQLite store's file is no longer the one that this process opened.

SQLite itself goes on in a file that has been deleted. A process that did so would miss every later revocation, and
acknowledge writes that are in no store.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_OVERWRITTEN = "was overwritten with other content"
_HEAD = "SELECT id, position, link FROM cc2_certificates WHERE position IS NOT NULL ORDER BY position DESC LIMIT 1"
# Either will do, so that damage to one column of that certificate is not taken for a backup that lacks it.
_HAS_HEAD = "SELECT 1 FROM cc2_certificates WHERE id = ? OR (position = ? AND link = ?)"


class FileIdentity:
    """What a process knows of the file that it opened. Each check returns what has happened to it, or None."""

    def __init__(self, path: Path) -> None:
        self._path, self._real_path = str(path), path.resolve()
        found = path.stat()
        self._inode, self._modified = (found.st_dev, found.st_ino), 0
        self._log_inodes: dict[str, tuple[int, int] | None] = {}
        # SQLite's schema version, in the file alone and with its log. A backup has another than its original.
        self._version_in_file = 0
        self._version: int | None = None
        self._head: tuple[str, int, str] | None = None

    def note_log(self) -> None:
        """Call this once a connection that will stay open has read from the file. Its log then cannot go by itself."""
        self._log_inodes = {name: _inode(name) for name in (f"{self._real_path}-wal", f"{self._real_path}-shm")}

    def forget_log(self) -> None:
        """Call this before that connection is closed."""
        self._log_inodes = {}

    def note_head(self, database: sqlite3.Connection) -> None:
        """Remembers the newest certificate. A file that is not a store yet has none."""
        with suppress(sqlite3.OperationalError):
            self._head = database.execute(_HEAD).fetchone()

    def check_names(self) -> str | None:
        if (inode := _inode(self._path)) != self._inode:
            return "was deleted or moved" if inode is None else "was replaced by another file"
        return None if self.has_its_log() else "had its -wal or -shm file deleted or replaced"

    def has_its_log(self) -> bool:
        return all(_inode(name) == inode for name, inode in self._log_inodes.items())

    def check_content(self, database: sqlite3.Connection) -> str | None:
        """Finds a backup that was written into the same file. The connection must not be in an older snapshot."""
        try:
            return self._compare_content(database)
        except sqlite3.DatabaseError as error:
            # An older file does not fit the newer log.
            if self._head is not None and error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                return f"became corrupt, or {_OVERWRITTEN},"
            raise

    def _compare_content(self, database: sqlite3.Connection) -> str | None:
        modified, before = os.stat(self._path).st_mtime_ns, self._version_in_file  # noqa: PTH116
        in_file = None
        if was_written := modified != self._modified:
            in_file = self._read_version_in_file()
            # SQLite trusts its cached pages for as long as the log is unchanged.
            database.execute("PRAGMA shrink_memory")
        (version,) = database.execute("PRAGMA schema_version").fetchone()
        # SQLite writes to the file only from the log, so the file never goes back, and never gets ahead.
        if in_file is not None and not before <= in_file <= version:
            return _OVERWRITTEN
        if was_written or version != self._version:
            if self._head is not None and not database.execute(_HAS_HEAD, self._head).fetchone():
                return _OVERWRITTEN
            self._version = version
            self.note_head(database)
        if in_file is not None:
            self._modified, self._version_in_file = modified, in_file
        return None

    def _read_version_in_file(self) -> int | None:
        """None while the file is being written. Only SQLite can open it without dropping this process's locks."""
        uri = f"{self._real_path.as_uri()}?immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as alone:
            return int(alone.execute("PRAGMA schema_version").fetchone()[0])
        return None


def _inode(name: str) -> tuple[int, int] | None:
    try:
        found = os.stat(name)  # noqa: PTH116 (this runs for each transaction, and a Path is several times slower)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_dev, found.st_ino
