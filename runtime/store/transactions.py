"""One transaction: statements, locks and the clock."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from types import TracebackType
from typing import Any, Self, TypeAlias

from sqlalchemy import BigInteger, ClauseElement, String, bindparam, func, select

from cc2.errors import StoreError

from .backends.base import Backend
from .keys import KeySource, TemporaryKey
from .statements import Prepared, Row, Statement, row_maker

Runnable: TypeAlias = Statement | ClauseElement

_KEY = bindparam("key", type_=BigInteger)
_LOCK = Statement(select(func.pg_advisory_xact_lock(_KEY)))
_LOCK_SHARED = Statement(select(func.pg_advisory_xact_lock_shared(_KEY)))
_TRY_LOCK = Statement(select(func.pg_try_advisory_xact_lock(_KEY)))
_NOTIFY = Statement(select(func.pg_notify(bindparam("topic", type_=String), "")))


class Transaction:
    """Commits when its `with` block ends well, and rolls back otherwise. Never nest two, and never await inside one."""

    __slots__ = ("_backend", "_connection", "_cursor", "_locks", "_write", "kind")

    def __init__(self, backend: Backend, write: bool) -> None:
        self.kind = backend.kind
        self._backend = backend
        self._write = write
        self._locks: set[tuple[str, bool]] = set()

    def __enter__(self) -> Self:
        backend = self._backend
        if backend.closed:
            raise backend.failure("is closed")
        try:
            self._connection = backend.begin(self._write)
        except backend.errors as error:
            raise backend.explain(error) from None
        self._cursor = self._connection if self.kind == "postgresql" else self._connection.cursor()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        backend = self._backend
        if self._cursor is not self._connection:
            self._cursor.close()
        if kind is not None:
            with suppress(*backend.errors):
                backend.finish(self._connection, self._write, commit=False)
            return
        try:
            backend.finish(self._connection, self._write, commit=True)
        except backend.errors as failure:
            raise backend.explain(failure) from None

    @property
    def keys(self) -> KeySource | TemporaryKey:
        """Where this process looks for the store's key."""
        return self._backend.keys

    def run(self, statement: Runnable, /, **parameters: Any) -> int:
        """The number of rows changed."""
        self._execute(statement, parameters)
        count: int = self._cursor.rowcount
        return count

    def send(self, statement: Statement, /, **parameters: Any) -> None:
        """Like `run`, but saves a round trip: a failure may be raised by a later statement, or by the commit."""
        self._execute(statement, parameters, wait=False)

    def run_many(self, statement: Statement, rows: Sequence[dict[str, Any]]) -> None:
        prepared = statement.prepared(self._backend.dialect)
        try:
            self._cursor.executemany(prepared.compiled.string, [_storable(prepared.bind(row)[1]) for row in rows])
        except self._backend.errors as error:
            raise self._backend.explain(error) from None

    def all(self, statement: Runnable, /, **parameters: Any) -> list[Row]:
        prepared = self._execute(statement, parameters)
        if prepared.make_row is None:
            prepared.make_row = row_maker(tuple(column[0] for column in self._cursor.description))
        try:
            return list(map(prepared.make_row, self._cursor.fetchall()))
        except self._backend.errors as error:
            raise self._backend.explain(error) from None

    def one(self, statement: Runnable, /, **parameters: Any) -> Row | None:
        rows = self.all(statement, **parameters)
        return rows[0] if rows else None

    def value(self, statement: Runnable, /, **parameters: Any) -> Any:
        rows = self.all(statement, **parameters)
        return rows[0][0] if rows else None

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Holds the name until the transaction ends. On SQLite a writer already holds the whole store.

        A shared lock is not waited for here, but it is granted before the next statement takes its snapshot.
        """
        if self.kind == "postgresql" and (name, shared) not in self._locks:
            self._execute(_LOCK_SHARED if shared else _LOCK, {"key": lock_key(name)}, wait=not shared)
            self._locks.add((name, shared))

    def try_lock(self, name: str) -> bool:
        return self.kind != "postgresql" or bool(self.value(_TRY_LOCK, key=lock_key(name)))

    def now(self) -> float:
        """Seconds since the epoch by the database's clock, which all machines share."""
        return time.time() + self._backend.skew

    def announce(self, topic: str) -> None:
        """Wakes those who wait for changes on the topic, once this commits."""
        if self.kind == "postgresql":
            self.send(_NOTIFY, topic=topic)

    def _execute(self, statement: Runnable, parameters: dict[str, Any], *, wait: bool = True) -> Prepared:
        backend = self._backend
        prepared = (statement if isinstance(statement, Statement) else Statement(statement)).prepared(backend.dialect)
        sql, values = prepared.bind(parameters)
        execute = self._cursor.execute if wait or self.kind != "postgresql" else self._cursor.send
        try:
            execute(sql, _storable(values))
        except backend.errors as error:
            raise backend.explain(error) from None
        except OverflowError:
            raise StoreError(f"a number is too large for the store {backend.name}") from None
        return prepared


@lru_cache(maxsize=64)
def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(storable_text(name).encode(), digest_size=8).digest(), signed=True)


def storable_text(text: str) -> str:
    """PostgreSQL holds no NUL, and neither database a lone surrogate, so both are written as backslash escapes."""
    if text.isascii() and "\0" not in text:
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _storable(values: Mapping[str, Any]) -> Mapping[str, Any]:
    for value in values.values():
        if type(value) is str and (not value.isascii() or "\0" in value):
            return {name: storable_text(item) if type(item) is str else item for name, item in values.items()}
    return values
