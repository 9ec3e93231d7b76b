"""The transaction object that repositories run their statements on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

from sqlalchemy import BigInteger, Connection, CursorResult, Executable, String, bindparam, func, select, text
from sqlalchemy.exc import DBAPIError

from cc2.errors import StoreError

from .backends import Backend, Queued, StoreKind
from .hashing import lock_key
from .keys import KeySource, TemporaryKey
from .statements import Insert
from .tables import REGISTRY

if TYPE_CHECKING:
    from .backends.postgres import Postgres

Runnable: TypeAlias = Executable | Insert
T = TypeVar("T")

_ESCAPING = partial(str, encoding="utf-8", errors="backslashreplace")
_ALIAS_KEY = select(REGISTRY.c.alias_key)
_KEY = bindparam("key", type_=BigInteger)
_LOCK = select(func.pg_advisory_xact_lock(_KEY))
_LOCK_SHARED = select(func.pg_advisory_xact_lock_shared(_KEY))
_TRY_LOCK = select(func.pg_try_advisory_xact_lock(_KEY))
_TRY_LOCK_SHARED = select(func.pg_try_advisory_xact_lock_shared(_KEY))
_NOTIFY = select(func.pg_notify(bindparam("topic", type_=String), ""))
_END_HOLDER = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
    " AND (classid::bigint << 32 | objid::bigint) = :key AND pid <> pg_backend_pid()"
).bindparams(_KEY)


class Transaction:
    """An open transaction, from `Store.read` or `Store.write`. Never nest two, and never await inside one.

    Only code in `store/` runs statements on it. Other code passes it to repositories, takes locks and reads the clock.
    On PostgreSQL each statement is a round trip, unless it is queued, and so is the commit.
    """

    __slots__ = ("_backend", "_failed", "_locks", "connection", "kind")

    def __init__(self, backend: Backend, connection: Connection) -> None:
        self.kind = backend.kind
        self.connection = connection
        self._failed = False
        self._backend = backend
        self._locks: set[tuple[str, bool]] = set()

    @property
    def keys(self) -> KeySource | TemporaryKey:
        """Where this process looks for the store's key."""
        return self._backend.keys

    @property
    def alias_key(self) -> str:
        """The key of erased threads' aliases. It is in the database, since every process must refuse such a thread."""
        key = self._backend.alias_key = self._backend.alias_key or self.value(_ALIAS_KEY)
        return str(key)

    def now(self) -> float:
        """Seconds since the epoch by the database's clock, which all machines share."""
        return self.wait_for(lambda: self._backend.now(self.connection))

    def lock(self, name: str, *, shared: bool = False, queued: bool = False) -> None:
        """Holds the named lock until the transaction ends. On SQLite a writer already holds the whole store.

        With `queued` it returns at once, and the lock is granted before the next statement runs.
        """
        if self.kind == "postgresql" and (name, shared) not in self._locks:
            (self.queue if queued else self.value)(_LOCK_SHARED if shared else _LOCK, key=lock_key(name))
            self._locks.add((name, shared))

    def seize_lock(self, name: str) -> None:
        """Ends the session that holds the lock, and takes it. That transaction has then committed, or never will."""
        if self.kind == "postgresql":
            self.queue(_END_HOLDER, key=lock_key(name))
            self.lock(name, queued=True)

    def allow(self, seconds: float) -> None:
        """Lets each later statement or wait for a lock take that long on PostgreSQL."""
        self._backend.allow(self.connection, seconds)

    def try_lock(self, name: str) -> bool:
        return self.kind != "postgresql" or bool(self.value(_TRY_LOCK, key=lock_key(name)))

    def try_locks(self, shared_by_name: Mapping[str, bool]) -> bool:
        """Takes those of the locks that are free, in one round trip, and says whether all were."""
        if self.kind != "postgresql":
            return True
        tries = [
            self.queue(_TRY_LOCK_SHARED if shared else _TRY_LOCK, key=lock_key(name))
            for name, shared in shared_by_name.items()
        ]
        return all(each.rows()[0][0] for each in tries)

    def notify(self, topic: str) -> None:
        """Wakes those who wait for changes on the topic, once this commits."""
        if self.kind == "postgresql":
            self.queue(_NOTIFY, topic=topic)

    def queue(self, statement: Runnable, /, **parameters: Any) -> Queued:
        """Runs the statement without waiting for it. Its error may be raised by a later statement, or by the commit.

        The statement must be a module's constant, with no expanding parameter. Its rows are plain tuples.
        """
        executable = statement.by_dialect[self._backend.dialect] if isinstance(statement, Insert) else statement
        return _Checked(self, self.wait_for(lambda: self._backend.queue(self.connection, executable, parameters)))

    def queue_sql(self, sql: bytes, values: Sequence[Any]) -> Queued:
        """As `queue`, for a statement that has been compiled for PostgreSQL."""
        postgres = cast("Postgres", self._backend)
        return _Checked(self, self.wait_for(lambda: postgres.queue_sql(self.connection, sql, values)))

    def run(self, statement: Runnable, /, **parameters: Any) -> int:
        """Returns the number of rows changed."""
        return self._execute(statement, parameters).rowcount

    def run_many(self, statement: Runnable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._execute(statement, rows)

    def rows(self, row_type: Callable[..., T], statement: Runnable, /, **parameters: Any) -> list[T]:
        """Passes the columns of each row to `row_type`, by position."""
        return [row_type(*row) for row in self.all(statement, **parameters)]

    def row(self, row_type: Callable[..., T], statement: Runnable, /, **parameters: Any) -> T | None:
        rows = self.all(statement, **parameters)
        return row_type(*rows[0]) if rows else None

    def values(self, statement: Runnable, /, **parameters: Any) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.all(statement, **parameters)]

    def value(self, statement: Runnable, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(statement, **parameters)
        return rows[0][0] if rows else None

    def all(self, statement: Runnable, /, **parameters: Any) -> list[Any]:
        """SQLAlchemy's own rows, which must not leave the repository."""
        return list(self.wait_for(self._execute(statement, parameters).fetchall))

    def all_despite_bad_text(self, statement: Runnable, /, **parameters: Any) -> list[Any]:
        """As `all`, with escapes for any bytes that are not UTF-8, which SQLite lets a column of text hold."""
        if self.kind == "postgresql":
            return self.all(statement, **parameters)
        database: Any = self.connection.connection.dbapi_connection
        database.text_factory = _ESCAPING
        try:
            return self.all(statement, **parameters)
        finally:
            database.text_factory = str

    def one(self, statement: Runnable, /, **parameters: Any) -> Any:
        rows = self.all(statement, **parameters)
        return rows[0] if rows else None

    def require_intact(self) -> None:
        """Raises if a statement has failed, even one whose error was caught.

        PostgreSQL would answer the COMMIT by rolling back, with no error. SQLite may have rolled back already, and
        would commit each later statement by itself.
        """
        if self._failed:
            raise self._backend.failure("rolled a transaction back, because one of its statements failed")

    def wait_for(self, work: Callable[[], T]) -> T:
        """Does work that uses the connection, and turns its failure into a `StoreError` that ends the transaction."""
        self.require_intact()
        try:
            return work()
        except (DBAPIError, self._backend.driver_error) as error:
            self._failed = True
            raise self._backend.explain(error) from None
        except OverflowError:
            raise StoreError(f"a number is too large for the store {self._backend.name}") from None

    def _execute(self, statement: Runnable, parameters: Any) -> CursorResult[Any]:
        executable = statement.by_dialect[self._backend.dialect] if isinstance(statement, Insert) else statement
        return self.wait_for(lambda: self.connection.execute(executable, parameters))


class _Checked:
    """The result of a queued statement, which fails as the transaction's other statements do."""

    __slots__ = ("_queued", "_tx")

    def __init__(self, tx: Transaction, queued: Queued) -> None:
        self._tx, self._queued = tx, queued

    def rows(self) -> Sequence[Any]:
        return self._tx.wait_for(self._queued.rows)

    def count(self) -> int:
        return self._tx.wait_for(self._queued.count)


class TransactionSource(Protocol):
    """What the audit log needs of a `Store`."""

    kind: StoreKind

    def read(self) -> AbstractContextManager[Transaction]: ...

    def lookup(self) -> AbstractContextManager[Transaction]: ...

    def write(self) -> AbstractContextManager[Transaction]: ...
