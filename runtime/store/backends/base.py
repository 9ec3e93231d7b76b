"""What the store needs from a database."""

import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from cc2.errors import StoreError

from ..keys import KEY_SUFFIX, KeySource, TemporaryKey, user_keys
from ..statements import DialectName

if TYPE_CHECKING:
    from ..fenced_write import FencedWrite

StoreKind: TypeAlias = Literal["memory", "sqlite", "postgresql"]
Connection: TypeAlias = Any
"""A DB-API connection in autocommit mode."""

MAX_CONNECTIONS = 10
ANY_CHANGE = "cc2_changes"


class DuplicateRow(StoreError):
    """A row with the same unique key exists."""


class StoreLocked(StoreError):
    """Another writer was waited for in vain."""


class Backend(ABC):
    """`name` is safe to print; `address` may hold a password. `patience` is the longest wait for a lock, in seconds."""

    kind: StoreKind
    dialect: DialectName
    errors: tuple[type[Exception], ...]

    def __init__(self, name: str, address: str, patience: float) -> None:
        self.name = name
        self.address = address
        self.patience = patience
        self.closed = False
        # The database's clock less `time.time()`.
        self.skew = 0.0

    @cached_property
    def keys(self) -> KeySource | TemporaryKey:
        if self.kind == "memory":
            return TemporaryKey()
        return KeySource(Path(self.address + KEY_SUFFIX)) if self.kind == "sqlite" else user_keys()

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def begin(self, write: bool) -> Connection:
        """A connection with an open transaction."""

    @abstractmethod
    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        """Ends the transaction and takes the connection back, whether or not that succeeds."""

    async def commit_on_loop(self, batch: "FencedWrite") -> bool | None:
        """None, with nothing done, leaves the batch to an ordinary transaction."""
        return None

    @abstractmethod
    def explain(self, error: Exception) -> StoreError: ...

    @abstractmethod
    def commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        """Yields once it is watching, then after commits on the topic, and at least each `every` seconds."""

    @abstractmethod
    def close(self) -> None: ...

    def failure(self, cause: str) -> StoreError:
        return StoreError(f"the store {self.name} {cause}")

    def locked(self) -> StoreError:
        return StoreLocked(
            f"the store {self.name} is locked: another writer has held it for more than {self.patience:g} s"
        )


class PooledBackend(Backend):
    """Gives each transaction a connection of its own, and keeps the sound ones for the next."""

    def __init__(self, name: str, address: str, patience: float, size: int = MAX_CONNECTIONS) -> None:
        super().__init__(name, address, patience)
        self._size = size
        self._idle: list[Connection] = []
        self._slots = threading.BoundedSemaphore(size)

    @abstractmethod
    def start(self, connection: Connection, write: bool) -> None:
        """Opens a transaction."""

    @abstractmethod
    def dropped(self, connection: Connection) -> bool: ...

    def connect_for_pool(self) -> Connection:
        return self.connect()

    def begin(self, write: bool) -> Connection:
        if not self._slots.acquire(timeout=self.patience):
            raise self.failure(f"is busy: all {self._size} connections were in use for {self.patience:g} s")
        try:
            return self._begin_on_any(write)
        except BaseException:
            self._slots.release()
            raise

    def _begin_on_any(self, write: bool) -> Connection:
        while True:
            try:
                connection, reused = self._idle.pop(), True
            except IndexError:
                connection, reused = self.connect_for_pool(), False
            try:
                self.start(connection, write)
                return connection
            except self.errors:
                # The server may have restarted while the connection was idle. Nothing has been sent yet.
                stale = reused and self.dropped(connection)
                connection.close()
                if not stale:
                    raise

    def finish(self, connection: Connection, write: bool, commit: bool) -> None:
        sound = False
        try:
            if commit:
                connection.commit()
            else:
                connection.rollback()
            sound = not self.closed
        finally:
            if sound:
                self._idle.append(connection)
            else:
                connection.close()
            self._slots.release()

    def close(self) -> None:
        self.closed = True
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()
