"""The checkpointer that a graph gets when it is given none: LangGraph's own, kept where the harness's store is."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cc2.errors import MissingExtraError, NotFound, StoreError
from cc2.runtime.observability import Redactor
from cc2.runtime.runs import HarnessRunContext, reads, store_key
from cc2.runtime.store import CHECKPOINTS_SUFFIX, Key, Store, user_keys
from cc2.runtime.store.repositories import checkpoints as repository

from .. import _compat
from .protected_saver import ProtectedSaver

# Checkpoints under a thread of this name belong to one run, and go when it ends.
OWN_THREAD = "cc2-run:"
SWEEP_SECONDS = 60
BUSY_SECONDS = 30


class Serializer(JsonPlusSerializer):
    """A serializer that masks the error of a failed node, and keeps JSON that msgpack cannot, as a huge integer."""

    def __init__(self, redactor: Redactor) -> None:
        super().__init__()
        self._redactor = redactor

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        if isinstance(obj, BaseException):
            obj = self._redactor.error(obj)
        try:
            return super().dumps_typed(obj)
        except TypeError as error:
            try:
                return "cc2-json", json.dumps(obj).encode()
            except TypeError:
                raise error from None

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return json.loads(data[1]) if data[0] == "cc2-json" else super().loads_typed(data)


class Checkpoints:
    """A harness's checkpointer. `own_threads` lists the threads in it that belong to single runs.

    Such a run may end while no process holds it, as a paused one does when cancelled. A later sweep clears its thread.
    """

    def __init__(
        self, store: Store, saver: BaseCheckpointSaver[Any], own_threads: Callable[[], Awaitable[list[str]]]
    ) -> None:
        self._store, self._saver, self._own_threads = store, saver, own_threads
        self._next_sweep = 0.0

    def saver(self, thread: str) -> BaseCheckpointSaver[Any]:
        return self._saver

    async def forget(self, thread: str) -> None:
        await self._saver.adelete_thread(thread)

    async def sweep(self) -> None:
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + SWEEP_SECONDS
            for thread in await self._store.call(_ended, self._store, await self._own_threads()):
                await self.forget(thread)


class MemoryCheckpoints(Checkpoints):
    """Checkpoints in memory. A single run has a saver to itself, as deleting from a shared one reads every thread."""

    def __init__(self, store: Store, serializer: Serializer) -> None:
        super().__init__(store, InMemorySaver(serde=serializer), self._list_own)
        self._own: dict[str, InMemorySaver] = {}

    def saver(self, thread: str) -> BaseCheckpointSaver[Any]:
        if not thread.startswith(OWN_THREAD):
            return self._saver
        if thread not in self._own:
            self._own[thread] = InMemorySaver(serde=self._saver.serde)
        return self._own[thread]

    async def forget(self, thread: str) -> None:
        self._own.pop(thread, None)

    async def _list_own(self) -> list[str]:
        return list(self._own)


class StoreErrorSaver(BaseCheckpointSaver[str]):
    """A mixin that reports the database's errors as the store's, so that a run can be resumed once it is back."""

    errors: tuple[type[Exception], ...] = ()
    location: str

    @classmethod
    @contextmanager
    def as_store_errors(cls) -> Iterator[None]:
        try:
            yield
        except cls.errors as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"the checkpoints in {cls.location} cannot be read or written: {cause}") from error

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self.as_store_errors():
            return await super().aget_tuple(config)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        with self.as_store_errors():
            return await super().aput(*args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self.as_store_errors():
            await super().aput_writes(config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        with self.as_store_errors():
            await super().adelete_thread(thread_id)


def protected(saver: BaseCheckpointSaver[Any], context: HarnessRunContext, *, own: bool) -> BaseCheckpointSaver[Any]:
    """The checkpointer as this run must use it. `own` says that it is the agent's, which may outlast the store."""
    key, in_memory = context.encryption_key, type(saver) is InMemorySaver and type(saver.blobs) is defaultdict
    encrypts = key is not None and not in_memory
    if not (own or encrypts):
        return saver

    def find_key() -> Key:
        if context.store.kind == "memory":
            return user_keys().find_or_make()
        with context.store.read() as tx:
            return store_key(tx)

    lasting = key if context.store.kind != "memory" else None
    return ProtectedSaver(saver, context.redactor, lambda: lasting or find_key(), encrypts=encrypts)


async def saver_for(context: HarnessRunContext, thread: str) -> BaseCheckpointSaver[Any]:
    """The harness's checkpointer, as this run must use it for that thread."""
    checkpoints = await checkpoints_for(context)
    await checkpoints.sweep()
    return protected(checkpoints.saver(thread), context, own=False)


async def checkpoints_for(context: HarnessRunContext) -> Checkpoints:
    return await context.shared(Checkpoints, lambda: _opened(context.store, Serializer(context.redactor)))


@asynccontextmanager
async def _opened(store: Store, serializer: Serializer) -> AsyncIterator[Checkpoints]:
    if store.kind == "memory":
        yield MemoryCheckpoints(store, serializer)
        return
    opening = _in_sqlite if store.kind == "sqlite" else _in_postgres
    async with opening(store, serializer) as checkpoints:
        yield checkpoints


@asynccontextmanager
async def _in_sqlite(store: Store, serializer: Serializer) -> AsyncIterator[Checkpoints]:
    """In a file of its own, so that checkpoints never wait for the store's writer."""
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    class Saver(StoreErrorSaver, AsyncSqliteSaver):
        errors, location = (sqlite3.Error,), store.name + CHECKPOINTS_SUFFIX

        async def own_threads(self) -> list[str]:
            with self.as_store_errors():
                async with self.lock:
                    return await repository.threads_in_sqlite(self.conn, OWN_THREAD)

    with Saver.as_store_errors():
        connection = aiosqlite.connect(store.address + CHECKPOINTS_SUFFIX, timeout=BUSY_SECONDS)
        # Or a process that stops neither its harness nor its event loop would never exit.
        _compat.let_process_exit(connection)
        async with connection:
            saver = Saver(connection, serde=serializer)
            await saver.setup()
            # A file that cannot be written is found now, before a resumed run has made a call.
            await repository.require_writable(connection)
            yield Checkpoints(store, saver, saver.own_threads)


@asynccontextmanager
async def _in_postgres(store: Store, serializer: Serializer) -> AsyncIterator[Checkpoints]:
    try:
        import psycopg
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
        from psycopg.rows import dict_row
        from psycopg_pool import AsyncConnectionPool

        from cc2.runtime.store.backends.postgres import connection_options
    except ImportError as error:
        raise MissingExtraError("postgres", "Checkpointing in PostgreSQL") from error

    class Saver(StoreErrorSaver, AsyncPostgresSaver):
        errors, location = (psycopg.Error,), store.name

        async def aput(self, config: RunnableConfig, checkpoint: Any, *rest: Any, **options: Any) -> RunnableConfig:
            """A channel's text goes into jsonb, which refuses half a surrogate pair and joins two. Blobs have "?"."""
            values = {
                name: value.encode(errors="replace").decode() if type(value) is str else value
                for name, value in checkpoint["channel_values"].items()
            }
            return await super().aput(config, {**checkpoint, "channel_values": values}, *rest, **options)

        async def own_threads(self) -> list[str]:
            with self.as_store_errors():
                async with pool.connection() as connection:
                    return await repository.threads_in_postgres(connection, OWN_THREAD)

    settings: dict[str, Any] = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    settings |= connection_options(store.address, BUSY_SECONDS)
    with Saver.as_store_errors():
        async with await psycopg.AsyncConnection.connect(**settings) as first:
            await repository.lock_for_setup(first)
            await Saver(first).setup()
        # The saver uses one connection at a time. The pool is there to replace it after the server restarts.
        check = AsyncConnectionPool.check_connection
        async with AsyncConnectionPool(kwargs=settings, min_size=1, check=check, open=False) as pool:
            saver = Saver(pool, serde=serializer)  # type: ignore[arg-type]
            yield Checkpoints(store, saver, saver.own_threads)


def _ended(store: Store, threads: list[str]) -> list[str]:
    def is_live(thread: str) -> bool:
        try:
            return reads.run(tx, thread.removeprefix(OWN_THREAD)).live
        except NotFound:
            return False

    with store.read() as tx:
        return [thread for thread in threads if not is_live(thread)]
