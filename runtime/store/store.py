"""The store: opening one, and using it from synchronous and asynchronous code."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, aclosing, contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar, cast

from sqlalchemy import Connection

from cc2.errors import BadInput, MissingExtraError, StoreError

from ..forks import after_fork
from . import private_files, schema
from .audit import chain
from .backends import ANY_CHANGE, Backend, SqliteFile, SqliteMemory
from .errors import UNANSWERED, StoreNotFound, StoreUnavailable
from .fenced_write import FencedWrite
from .locations import parse_location
from .transactions import Transaction

if TYPE_CHECKING:
    from .backends.postgres import Postgres

LOCK_TIMEOUT = 10.0
POSTGRES_CONNECTIONS = 22
# Threads use fewer than all the connections, so that those which renew leases and send notifications always find one.
SPARE_CONNECTIONS = 2

P = ParamSpec("P")
T = TypeVar("T")


class Store:
    """An open store, which any thread, event loop or forked child may use.

    `name` is safe to print; `address` may hold a password.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._new_executor()
        after_fork(self, Store._new_executor)
        # When work on those threads last found the store unavailable, and why.
        self._last_outage = (0.0, "")
        self.kind = backend.kind
        self.name = backend.name
        self.address = backend.address
        # Whether opening the store created it.
        self.created = backend.kind == "memory"

    def _new_executor(self) -> None:
        # Not the event loop's default executor: that runs the app's own work, and a commit must not queue behind it.
        threads = self._backend.connections - SPARE_CONNECTIONS
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="cc2-store")

    @classmethod
    def in_memory(cls) -> Self:
        return cls(SqliteMemory(schema.memory_script(), LOCK_TIMEOUT))

    @classmethod
    def open(
        cls,
        location: str | Path,
        *,
        create: bool = True,
        lock_timeout: float = LOCK_TIMEOUT,
        connections: int = POSTGRES_CONNECTIONS,
    ) -> Self:
        """Opens a file path or a database URL, and upgrades an older store.

        `lock_timeout` is in seconds, and every other limit on a wait follows from it. `connections` is the most that
        this process opens to PostgreSQL for transactions.
        """
        if not (0.001 <= lock_timeout <= 86_400 and connections > SPARE_CONNECTIONS):
            raise BadInput(f"a store needs a lock_timeout from 1 ms to a day, and over {SPARE_CONNECTIONS} connections")
        store = cls(backend := _backend_for(str(location), create, lock_timeout, connections))
        try:
            with store.read() as tx:
                found = schema.stored_format(tx, store.name)
            if found is None and not create:
                raise StoreNotFound(store.name)
            if isinstance(backend, SqliteFile):
                backend.restrict_files()
            if found != schema.known_formats()[-1]:
                with schema.UPGRADE_LOCK, store.write() as tx:
                    store.created = schema.upgrade(tx)
        except BaseException:
            store._backend.close()
            raise
        return store

    @property
    def closed(self) -> bool:
        return self._backend.closed

    def now(self) -> float:
        """Seconds since the epoch by the database's clock, as of the last time that it was read."""
        return time.time() + self._backend.clock_skew

    def read(self) -> AbstractContextManager[Transaction]:
        """A transaction that sees one snapshot of the store, and waits for no writer."""
        return self._using(lambda: self._backend.transaction(write=False))

    def lookup(self) -> AbstractContextManager[Transaction]:
        """For reads that need not see the same snapshot. On PostgreSQL it saves the round trip of the commit."""
        return self._using(self._backend.lookup)

    def write(self) -> AbstractContextManager[Transaction]:
        """A transaction that commits if its block ends without an exception, and otherwise rolls back."""
        return self._using(lambda: self._backend.transaction(write=True))

    @contextmanager
    def _using(self, begin: Callable[[], AbstractContextManager[Connection]]) -> Iterator[Transaction]:
        with self._backend.translating_errors(), begin() as connection:
            tx = Transaction(self._backend, connection)
            yield tx
            tx.require_intact()

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a function that uses the store, on a thread unless there is no disk or network to wait for."""
        if self.kind == "memory" or self.closed:
            return function(*args, **kwargs)
        asked_at = time.monotonic()

        def in_turn() -> T:
            failed_at, cause = self._last_outage
            # Or each of a thousand queued calls would wait out an outage in its turn.
            if failed_at > asked_at and time.monotonic() - asked_at > self._backend.lock_timeout / 2:
                raise StoreUnavailable(cause)
            try:
                return function(*args, **kwargs)
            except StoreUnavailable as error:
                self._last_outage = time.monotonic(), str(error).removesuffix(UNANSWERED)
                raise

        return await asyncio.get_running_loop().run_in_executor(self._executor, copy_context().run, in_turn)

    async def aread(self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work(tx, ...)` in a read transaction, without blocking the event loop."""
        return await self.call(_run, self.read, lambda tx: work(tx, *args, **kwargs))

    async def alookup(self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work(tx, ...)` in a `lookup`, without blocking the event loop."""
        return await self.call(_run, self.lookup, lambda tx: work(tx, *args, **kwargs))

    async def awrite(self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work(tx, ...)` in a write transaction, without blocking the event loop."""
        return await self.call(_run, self.write, lambda tx: work(tx, *args, **kwargs))

    async def commit(self, write: FencedWrite) -> bool:
        """Commits a fenced write. False if its fence matched no row, in which case nothing was written."""
        if self.kind != "postgresql":
            return await self.awrite(write.apply)
        postgres = cast("Postgres", self._backend)
        return await self.call(postgres.commit_pipelined, *write.as_one_statement(), write.shared_lock)

    async def changes(self, *, every: float | None = None, topic: str = ANY_CHANGE) -> AsyncGenerator[None, None]:
        """Yields at the start, soon after any process commits, and at least each `every` seconds.

        It may also yield when nothing changed. With a `topic`, it may sleep through commits that do not notify it.
        """
        try:
            async with aclosing(self._backend.watch_commits(every, topic)) as commits:
                async for _ in commits:
                    if self.closed:
                        return
                    yield
        except self._backend.driver_error as error:
            if not self.closed:
                raise self._backend.explain(error) from None

    def close(self) -> None:
        if not self.closed:
            # Certificates that cannot be sealed now are kept, and the next process to seal links them.
            with suppress(StoreError):
                chain.seal(self)
            self._backend.close()
            self._executor.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self.name}>"


def _run(begin: Callable[[], AbstractContextManager[Transaction]], work: Callable[[Transaction], T]) -> T:
    with begin() as tx:
        return work(tx)


def _backend_for(location: str, create: bool, lock_timeout: float, connections: int) -> Backend:
    if isinstance(place := parse_location(location), Path):
        return _file_backend(place, create, lock_timeout)
    try:
        from .backends.postgres import Postgres
    except ImportError:
        raise MissingExtraError("postgres", "a PostgreSQL store") from None
    return Postgres(place, lock_timeout, connections)


def _file_backend(path: Path, create: bool, lock_timeout: float) -> Backend:
    try:
        if path.is_dir():
            raise BadInput(f"the store {path} is a folder; name a file, such as {path / 'store.db'}")
        if create:
            private_files.create_file(path)
        elif not path.exists():
            raise StoreNotFound(str(path))
        return SqliteFile(path, lock_timeout)
    except OSError as error:
        raise StoreError(f"the store {path} cannot be {'created' if create else 'read'}: {error.strerror}") from None
