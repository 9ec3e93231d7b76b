"""Opening a store, and reaching it from synchronous and asynchronous code."""

import re
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import ParamSpec, Self, TypeVar

from cc2.errors import BadInput, MissingExtraError, NotFound, StoreError

from . import schema
from .audit import chain
from .backends.base import ANY_CHANGE, MAX_CONNECTIONS, Backend
from .backends.sqlite import SqliteFile, SqliteMemory
from .fenced_write import FencedWrite
from .threads import Threads
from .transactions import Transaction

PATIENCE = 10.0

P = ParamSpec("P")
T = TypeVar("T")


class StoreNotFound(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"there is no store at {name}; `cc2 publish` creates one, and --store or CC2_STORE names another"
        )
        self.name = name


class Store:
    """Safe to share between threads. `name` is fit to print; `address` may hold a password."""

    def __init__(self, backend: Backend, *, created: bool) -> None:
        self._backend = backend
        self._threads = Threads(MAX_CONNECTIONS)
        self.kind = backend.kind
        self.name = backend.name
        self.address = backend.address
        self.created = created
        self.backlog = backend.backlog if isinstance(backend, SqliteMemory) else None

    @classmethod
    def in_memory(cls) -> Self:
        return cls(SqliteMemory(schema.memory_script(), PATIENCE), created=True)

    @classmethod
    def open(cls, location: str | Path, *, create: bool = True, patience: float = PATIENCE) -> Self:
        """Opens a file path or a database URL, and upgrades an older store. Locks are waited for `patience` seconds."""
        backend = _backend_for(str(location), create, patience)
        try:
            found = schema.stored_format(backend)
            if found is None and not create:
                raise StoreNotFound(backend.name)
            return cls(backend, created=found != schema.known_formats()[-1] and schema.upgrade(backend))
        except BaseException:
            backend.close()
            raise

    @property
    def closed(self) -> bool:
        return self._backend.closed

    def read(self) -> Transaction:
        return Transaction(self._backend, False)

    def write(self) -> Transaction:
        return Transaction(self._backend, True)

    def now(self) -> float:
        """Seconds since the epoch by the database's clock, as it was last heard."""
        return time.time() + self._backend.skew

    async def commit(self, batch: FencedWrite) -> bool:
        """Whether its update changed a row. If not, nothing was written."""
        applied = None if self._backend.closed else await self._backend.commit_on_loop(batch)
        return await self.call(self._apply, batch) if applied is None else applied

    def _apply(self, batch: FencedWrite) -> bool:
        with self.write() as tx:
            return batch.apply(tx)

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a function that uses the store without blocking the event loop on a disk or a network."""
        if self.kind == "memory":
            return function(*args, **kwargs)
        return await self._threads.call(partial(function, *args, **kwargs))

    async def changes(self, *, every: float | None = None, topic: str = ANY_CHANGE) -> AsyncGenerator[None, None]:
        """Yields at the start, soon after any process commits, and at least each `every` seconds. It may wake idly.

        With a `topic`, it may sleep through the transactions that do not announce it.
        """
        try:
            async with aclosing(self._backend.commits(every, topic)) as commits:
                async for _ in commits:
                    if self._backend.closed:
                        return
                    yield
        except self._backend.errors as error:
            if not self._backend.closed:
                raise self._backend.explain(error) from None

    def close(self) -> None:
        if not self._backend.closed:
            # What cannot be sealed now is kept, and the next process to seal takes it up.
            with suppress(StoreError):
                chain.seal(self)
            self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self.name}>"


def _backend_for(location: str, create: bool, patience: float) -> Backend:
    url = re.match(r"\s*([A-Za-z][\w+.-]*)://(.*)", location, re.DOTALL)
    if url is None:
        return _file_backend(location, create, patience)
    scheme = url[1].lower().partition("+")[0]
    if scheme == "sqlite":
        return _file_backend(url[2].removeprefix("/"), create, patience)
    if scheme not in ("postgresql", "postgres"):
        raise BadInput(f"a store is a file path, a sqlite:/// URL or a postgresql:// URL, not {url[1]}://")
    try:
        from .backends.postgres import Postgres
    except ImportError:
        raise MissingExtraError("postgres", "a PostgreSQL store") from None
    return Postgres(location.strip(), patience)


def _file_backend(location: str, create: bool, patience: float) -> Backend:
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
    return SqliteFile(path, patience, create=create)
