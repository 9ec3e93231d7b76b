"""The interface between the store and one kind of database."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from sqlalchemy import Connection, Engine, Executable, create_engine, event, exc

from cc2.errors import StoreError

from ..errors import StoreUnavailable
from ..keys import KEY_SUFFIX, KeySource, TemporaryKey, user_keys
from ..statements import DialectName, storable_values

StoreKind: TypeAlias = Literal["memory", "sqlite", "postgresql"]
# psycopg takes parameters by name, and sqlite3 by position.
_Parameters: TypeAlias = dict[str, Any] | Sequence[Any]

# The topic on which every commit counts as a change.
ANY_CHANGE = "cc2_changes"


class Queued(Protocol):
    """The result of a queued statement. Asking for it sends the statement, if nothing else has."""

    def rows(self) -> Sequence[Any]: ...

    def count(self) -> int:
        """The number of rows changed."""


class Backend(ABC):
    """One open database. `name` is safe to print; `address` may hold a password. `lock_timeout` is in seconds."""

    kind: StoreKind
    dialect: DialectName
    driver_error: type[Exception]
    connections: int

    def __init__(self, name: str, address: str, lock_timeout: float) -> None:
        self.name = name
        self.address = address
        self.lock_timeout = lock_timeout
        self.closed, self.why_closed = False, "is closed"
        # The database's clock minus `time.time()`.
        self.clock_skew = 0.0
        # Kept here once a transaction has read it.
        self.alias_key: str | None = None

    @cached_property
    def keys(self) -> KeySource | TemporaryKey:
        if self.kind == "memory":
            return TemporaryKey()
        return KeySource(Path(self.address + KEY_SUFFIX)) if self.kind == "sqlite" else user_keys()

    @abstractmethod
    def transaction(self, write: bool) -> AbstractContextManager[Connection]:
        """A connection with an open transaction, which commits if the block ends without an exception."""

    def lookup(self) -> AbstractContextManager[Connection]:
        """A connection for reads that need not see the same snapshot."""
        return self.transaction(write=False)

    def queue(self, connection: Connection, statement: Executable, parameters: Mapping[str, Any]) -> Queued:
        """Runs the statement, no later than the connection's next one or its commit."""
        result = connection.execute(statement, parameters)
        return _Finished(result.fetchall() if result.returns_rows else (), result.rowcount)

    def now(self, connection: Connection) -> float:
        return time.time() + self.clock_skew

    def allow(self, connection: Connection, seconds: float) -> None:  # noqa: B027 (SQLite limits no statement)
        """Lets each later statement of the transaction take that long."""

    @abstractmethod
    def watch_commits(self, every: float | None, topic: str) -> AsyncGenerator[None, None]:
        """Yields once it is watching, then after commits on the topic, and at least each `every` seconds."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def explain_driver_error(self, error: BaseException) -> StoreError: ...

    def explain(self, error: Exception) -> StoreError:
        """An error of SQLAlchemy or of the driver, in words for the user. It quotes no parameter or password."""
        if isinstance(error, exc.TimeoutError):
            cause = f"is busy: all {self.connections} connections were in use for {self.lock_timeout:g} s"
            return self.failure(cause, StoreUnavailable)
        return self.explain_driver_error(error.orig or error if isinstance(error, exc.DBAPIError) else error)

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Raises `StoreError` if the store is closed, and in place of any database error in the block."""
        if self.closed:
            raise self.failure(self.why_closed)
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError, self.driver_error) as error:
            raise self.explain(error) from None

    def failure(self, cause: str, kind: type[StoreError] = StoreError) -> StoreError:
        return kind(f"the store {self.name} {cause}")

    def locked(self) -> StoreError:
        cause = f"is locked: another writer has held it for more than {self.lock_timeout:g} s"
        return self.failure(cause, StoreUnavailable)


class _Finished:
    """The result of a statement that has run."""

    def __init__(self, rows: Sequence[Any], count: int) -> None:
        self._rows, self._count = rows, count

    def rows(self) -> Sequence[Any]:
        return self._rows

    def count(self) -> int:
        return self._count


def new_engine(url: str, connect: Callable[[], Any], **options: Any) -> Engine:
    """An engine whose connections come from `connect`, and which escapes text that the database cannot hold."""
    # Without `preserve_rowcount`, an INSERT on PostgreSQL reports -1 rows, and a skipped one looks done.
    engine = create_engine(
        url, creator=connect, hide_parameters=True, execution_options={"preserve_rowcount": True}, **options
    )

    # These two hooks, unlike `before_cursor_execute`, do not slow the rest of each statement down.
    @event.listens_for(engine, "do_execute")
    def execute(cursor: Any, sql: str, parameters: _Parameters, context: object) -> bool:
        cursor.execute(sql, _storable(parameters))
        return True

    @event.listens_for(engine, "do_executemany")
    def execute_many(cursor: Any, sql: str, rows: Sequence[_Parameters], context: object) -> bool:
        cursor.executemany(sql, list(map(_storable, rows)))
        return True

    return engine


def _storable(parameters: _Parameters) -> _Parameters:
    if isinstance(parameters, dict):
        return dict(zip(parameters, storable_values(parameters.values()), strict=True))
    return storable_values(parameters)
