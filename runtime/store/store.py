"""The store: opening one, and using it from synchronous and asynchronous code."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, aclosing, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar, cast

from cc2.errors import BadInput, MissingExtraError, NotFound, StoreError

from . import schema
from .audit import chain
from .backends import ANY_CHANGE, MAX_CONNECTIONS, Backend, SqliteFile, SqliteMemory
from .fenced_write import FencedWrite
from .transactions import Transaction

if TYPE_CHECKING:
    from .backends.postgres import Postgres

LOCK_TIMEOUT = 10.0
# Fewer than the connections, so that the threads which renew leases and send notifications always find one.
MAX_THREADS = MAX_CONNECTIONS - 2

P = ParamSpec("P")
T = TypeVar("T")


class StoreNotFound(NotFound):
    """There is no store at the given location, and the caller did not ask to create one."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"there is no store at {name}; `cc2 publish` creates one, and --store or CC2_STORE names another"
        )
        self.name = name


class Store:
    """An open store, which any thread or event loop may use. `name` is safe to print; `address` may hold a password."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Not the event loop's default executor: that runs synchronous tools, and a commit must not queue behind them.
        self._executor = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="cc2-store")
        self.kind = backend.kind
        self.name = backend.name
        self.address = backend.address
        # Whether opening the store created it.
        self.created = backend.kind == "memory"

    @classmethod
    def in_memory(cls) -> Self:
        return cls(SqliteMemory(schema.memory_script(), LOCK_TIMEOUT))

    @classmethod
    def open(cls, location: str | Path, *, create: bool = True, lock_timeout: float = LOCK_TIMEOUT) -> Self:
        """Opens a file path or a database URL, and upgrades an older store. `lock_timeout` is in seconds."""
        store = cls(_backend_for(str(location), create, lock_timeout))
        try:
            with store._transaction(write=False) as tx:
                found = schema.stored_format(tx, store.name)
            if found is None and not create:
                raise StoreNotFound(store.name)
            if found != schema.known_formats()[-1]:
                with schema.UPGRADE_LOCK, store._transaction(write=True) as tx:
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
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[Transaction]:
        """A transaction that commits if its block ends without an exception, and otherwise rolls back."""
        return self._transaction(write=True)

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        backend = self._backend
        with backend.translating_errors(), backend.transaction(write) as connection:
            tx = Transaction(backend, connection)
            yield tx
            tx.require_intact()

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a function that uses the store, on a thread unless there is no disk or network to wait for."""
        if self.kind == "memory" or self.closed:
            return function(*args, **kwargs)
        work = partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, copy_context().run, work)

    async def aread(self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work(tx, ...)` in a read transaction, without blocking the event loop."""
        return await self.call(self._run, lambda tx: work(tx, *args, **kwargs), write=False)

    async def awrite(self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work(tx, ...)` in a write transaction, without blocking the event loop."""
        return await self.call(self._run, lambda tx: work(tx, *args, **kwargs), write=True)

    def _run(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        with self._transaction(write=write) as tx:
            return work(tx)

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


def _backend_for(location: str, create: bool, lock_timeout: float) -> Backend:
    url = re.match(r"\s*([A-Za-z][\w+.-]*)://(.*)", location, re.DOTALL)
    if url is None:
        return _file_backend(location, create, lock_timeout)
    scheme = url[1].lower().partition("+")[0]
    if scheme == "sqlite":
        return _file_backend(url[2].removeprefix("/"), create, lock_timeout)
    if scheme not in ("postgresql", "postgres"):
        raise BadInput(f"a store is a file path, a sqlite:/// URL or a postgresql:// URL, not {url[1]}://")
    try:
        from .backends.postgres import Postgres
    except ImportError:
        raise MissingExtraError("postgres", "a PostgreSQL store") from None
    return Postgres(location.strip(), lock_timeout)


def _file_backend(location: str, create: bool, lock_timeout: float) -> Backend:
    if re.search(r"\bpassword\s*=|^\s*postgres(ql)?(\+\w+)?:", location):
        raise BadInput("write a PostgreSQL store as a URL: postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
    if location in ("", ":memory:") or "\0" in location:
        raise BadInput("a store needs a file's name; for one in memory, use Harness() with no store")
    path = Path(location).expanduser()
    try:
        if path.is_dir():
            raise BadInput(f"the store {path} is a folder; name a file, such as {path / 'store.db'}")
        if not path.exists():
            if not create:
                raise StoreNotFound(str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"the store {path} cannot be {'created' if create else 'read'}: {error.strerror}") from None
    return SqliteFile(path, lock_timeout, create=create)
