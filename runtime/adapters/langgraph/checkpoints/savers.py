"""The checkpointer that a graph gets when it is given none: LangGraph's own, kept where the harness's store is."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cc2.errors import MissingExtraError, NotFound, StoreError
from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.stored import reads
from cc2.runtime.runs.stored.threads import store_key
from cc2.runtime.store.backends.sqlite import CHECKPOINTS_SUFFIX
from cc2.runtime.store.keys import Key, user_keys
from cc2.runtime.store.store import Store

from .protected_saver import ProtectedSaver

# Checkpoints under a thread of this name belong to one run, and go when it ends.
OWN_THREAD = "cc2-run:"
OWN_THREADS = f"SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id LIKE '{OWN_THREAD}%'"
SETUP_LOCK = 0x63633263
SWEEP_SECONDS = 60
BUSY_SECONDS = 30


class Serializer(JsonPlusSerializer):
    """Masks the error of a failed node, and keeps the JSON that msgpack cannot, such as a huge integer."""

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
    """In a database. A run that ends while no process holds it, as a paused one may, is cleared by a later sweep."""

    def __init__(self, store: Store, saver: BaseCheckpointSaver[Any]) -> None:
        self._store = store
        self._saver = saver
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

    async def _own_threads(self) -> list[str]:
        return await self._saver.own_threads()  # type: ignore[attr-defined, no-any-return]


class MemoryCheckpoints(Checkpoints):
    """A run's own thread has a saver to itself, since deleting from a shared one reads every thread."""

    def __init__(self, store: Store, serializer: Serializer) -> None:
        super().__init__(store, InMemorySaver(serde=serializer))
        self._own: dict[str, InMemorySaver] = {}

    def saver(self, thread: str) -> BaseCheckpointSaver[Any]:
        if not thread.startswith(OWN_THREAD):
            return self._saver
        if thread not in self._own:
            self._own[thread] = InMemorySaver(serde=self._saver.serde)
        return self._own[thread]

    async def forget(self, thread: str) -> None:
        self._own.pop(thread, None)

    async def _own_threads(self) -> list[str]:
        return list(self._own)


class StoreErrorSaver(BaseCheckpointSaver[str]):
    """Reports the database's errors as the store's, so that a run can be resumed once it is back."""

    errors: tuple[type[Exception], ...] = ()
    place: str

    @classmethod
    @contextmanager
    def explained(cls) -> Iterator[None]:
        try:
            yield
        except cls.errors as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"the checkpoints in {cls.place} cannot be read or written: {cause}") from error

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self.explained():
            return await super().aget_tuple(config)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        with self.explained():
            return await super().aput(*args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self.explained():
            await super().aput_writes(config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        with self.explained():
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


async def checkpoints_for(context: HarnessRunContext) -> Checkpoints:
    return await context.shared(Checkpoints, lambda: _opened(context.store, Serializer(context.redactor)))


@asynccontextmanager
async def _opened(store: Store, serializer: Serializer) -> AsyncIterator[Checkpoints]:
    if store.kind == "memory":
        yield MemoryCheckpoints(store, serializer)
        return
    opening = _sqlite_saver if store.kind == "sqlite" else _postgres_saver
    async with opening(store, serializer) as saver:
        yield Checkpoints(store, saver)


@asynccontextmanager
async def _sqlite_saver(store: Store, serializer: Serializer) -> AsyncIterator[BaseCheckpointSaver[Any]]:
    """In a file of its own, so that checkpoints never wait for the store's writer."""
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    class Saver(StoreErrorSaver, AsyncSqliteSaver):
        errors, place = (sqlite3.Error,), store.name + CHECKPOINTS_SUFFIX

        async def own_threads(self) -> list[str]:
            with self.explained():
                async with self.lock:
                    return [thread for (thread,) in await self.conn.execute_fetchall(OWN_THREADS)]

    with Saver.explained():
        connection = aiosqlite.connect(store.address + CHECKPOINTS_SUFFIX, timeout=BUSY_SECONDS)
        # Or a process that stops neither its harness nor its event loop would never exit.
        thread: Any = getattr(connection, "_thread", connection)  # Before aiosqlite 0.22 it was its own thread.
        thread.daemon = True
        async with connection:
            saver = Saver(connection, serde=serializer)
            await saver.setup()
            # A file that cannot be written is found now, before a resumed run has made a call.
            await connection.executescript("BEGIN IMMEDIATE; DELETE FROM checkpoints WHERE 0; ROLLBACK")
            yield saver


@asynccontextmanager
async def _postgres_saver(store: Store, serializer: Serializer) -> AsyncIterator[BaseCheckpointSaver[Any]]:
    try:
        import psycopg
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
        from psycopg.rows import dict_row
        from psycopg_pool import AsyncConnectionPool

        from cc2.runtime.store.backends.postgres import connection_options
    except ImportError as error:
        raise MissingExtraError("postgres", "Checkpointing in PostgreSQL") from error

    class Saver(StoreErrorSaver, AsyncPostgresSaver):
        errors, place = (psycopg.Error,), store.name

        async def aput(self, config: RunnableConfig, checkpoint: Any, *rest: Any, **options: Any) -> RunnableConfig:
            """A channel's text goes into jsonb, which refuses half a surrogate pair and joins two. Blobs have "?"."""
            values = {
                name: value.encode(errors="replace").decode() if type(value) is str else value
                for name, value in checkpoint["channel_values"].items()
            }
            return await super().aput(config, {**checkpoint, "channel_values": values}, *rest, **options)

        async def own_threads(self) -> list[str]:
            with self.explained():
                async with self._cursor() as cursor:
                    return [row["thread_id"] for row in await (await cursor.execute(OWN_THREADS)).fetchall()]

    settings: dict[str, Any] = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    settings |= connection_options(store.address, BUSY_SECONDS)
    with Saver.explained():
        async with await psycopg.AsyncConnection.connect(**settings) as first:
            # Polled, because the setup builds indexes concurrently, which waits for anyone blocked in a statement.
            while await (await first.execute(f"SELECT 1 WHERE pg_try_advisory_lock({SETUP_LOCK})")).fetchone() is None:
                await asyncio.sleep(0.05)
            await Saver(first).setup()
        # The saver uses one connection at a time. The pool is there to replace it after the server restarts.
        check = AsyncConnectionPool.check_connection
        async with AsyncConnectionPool(kwargs=settings, min_size=1, check=check, open=False) as pool:
            yield Saver(pool, serde=serializer)  # type: ignore[arg-type]


def _ended(store: Store, threads: list[str]) -> list[str]:
    def is_live(thread: str) -> bool:
        try:
            return reads.run(tx, thread.removeprefix(OWN_THREAD)).live
        except NotFound:
            return False

    with store.read() as tx:
        return [thread for thread in threads if not is_live(thread)]
