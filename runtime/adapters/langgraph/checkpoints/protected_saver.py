"""Wraps a checkpointer to keep secrets out and let any ordinary value in, whatever its serializer and database."""

import inspect
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.memory import InMemorySaver

from cc2.runtime.runs import HarnessRunContext, store_key
from cc2.runtime.store import ENCRYPTED, Key, user_keys

from .._compat import DeltaSnapshot
from .serializer import escaped, escaped_if_marked, packed, unescaped, unpacked

# The entries of a run's metadata that an encrypted checkpoint keeps. A checkpointer stores metadata in clear.
_KEPT_METADATA = ("agent", "agent_revision", "generation_id", "cc2_run_id", "cc2_tenant_id")
_ENCRYPTED_BYTES = ENCRYPTED.encode()
_METHODS = [name for name, member in vars(BaseCheckpointSaver).items() if inspect.isfunction(member)]


class ProtectedSaver(BaseCheckpointSaver[Any]):
    """A checkpointer that masks the errors of failed nodes and, on a thread with secrets, encrypts every value.

    It works on values, not in the serializer, because PostgreSQL's checkpointer stores text and numbers without one.
    Once it has read an encrypted value, it encrypts what it writes. A write that fails is tried once more with its
    values escaped, so that code which reads the checkpointer directly meets an escape only where one was needed.
    """

    def __init__(self, saver: BaseCheckpointSaver[Any], context: HarnessRunContext) -> None:
        self._context = context
        self.is_in_memory = type(saver) is InMemorySaver and type(saver.blobs) is defaultdict
        self._encrypts = context.encryption_key is not None and not self.is_in_memory
        self._wrap(saver)

    def _wrap(self, saver: BaseCheckpointSaver[Any]) -> None:
        self._saver, self.serde = saver, saver.serde
        vars(self).update((name, getattr(saver, name)) for name in _METHODS if name not in vars(ProtectedSaver))

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        clone = copy(self)
        clone._wrap(self._saver.with_allowlist(extra_allowlist))
        return clone

    def get(self, config: RunnableConfig) -> Checkpoint | None:
        return found.checkpoint if (found := self.get_tuple(config)) else None

    async def aget(self, config: RunnableConfig) -> Checkpoint | None:
        return found.checkpoint if (found := await self.aget_tuple(config)) else None

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._decrypted_tuple(found) if (found := self._saver.get_tuple(config)) else None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._decrypted_tuple(found) if (found := await self._saver.aget_tuple(config)) else None

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return map(self._decrypted_tuple, self._saver.list(config, **options))

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        async for found in self._saver.alist(config, **options):
            yield self._decrypted_tuple(found)

    def get_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return self._decrypted_histories(self._saver.get_delta_channel_history(**options))

    async def aget_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return self._decrypted_histories(await self._saver.aget_delta_channel_history(**options))

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        try:
            return self._saver.put(*self._protected(config, checkpoint), metadata, new_versions)
        except Exception:
            if not self._has_odd_values(config, checkpoint["channel_values"].items()):
                raise
        return self._saver.put(*self._protected(config, checkpoint, escape=True), metadata, new_versions)

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        try:
            return await self._saver.aput(*self._protected(config, checkpoint), metadata, new_versions)
        except Exception:
            if not self._has_odd_values(config, checkpoint["channel_values"].items()):
                raise
        return await self._saver.aput(*self._protected(config, checkpoint, escape=True), metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        write = partial(self._write, self._saver.put_writes, config, writes, task_id, task_path)
        try:
            write()
        except Exception:
            if not self._has_odd_values({}, writes):
                raise
            write(escape=True)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        write = partial(self._write, self._saver.aput_writes, config, writes, task_id, task_path)
        try:
            await write()
        except Exception:
            if not self._has_odd_values({}, writes):
                raise
            await write(escape=True)

    @cached_property
    def _key(self) -> Key:
        """The checkpointer may outlast a store in memory, and so must the key."""
        context = self._context
        if context.store.kind == "memory":
            return user_keys().find_or_make()
        if context.encryption_key is not None:
            return context.encryption_key
        with context.store.read() as tx:
            return store_key(tx)

    @cached_property
    def _takes_path(self) -> bool:
        return "task_path" in inspect.signature(self._saver.aput_writes).parameters

    def _has_odd_values(self, config: RunnableConfig, values: Iterable[tuple[str, Any]]) -> bool:
        scalars = (item for item in config.get("metadata", {}).values() if isinstance(item, str | int | float))
        return any(escaped(self.serde, item) is not item for item in (*scalars, *(item for _, item in values)))

    def _write(
        self,
        put: Callable[..., Any],
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task: str,
        path: str,
        escape: bool = False,
    ) -> Any:
        stored = [(channel, self._encrypted(self._masked(value), escape)) for channel, value in writes]
        # LangGraph, too, gives the path only to a checkpointer that takes it.
        return put(config, stored, task, *([path] if self._takes_path else []))

    def _masked(self, value: Any) -> Any:
        redactor = self._context.redactor
        reveals = isinstance(value, BaseException) and redactor.reveals(f"{value} {value!r}")
        return redactor.error(value) if reveals else value

    def _protected(
        self, config: RunnableConfig, checkpoint: Checkpoint, escape: bool = False
    ) -> tuple[RunnableConfig, Checkpoint]:
        if self._encrypts or escape:
            metadata = {name: item for name, item in config.get("metadata", {}).items() if name in _KEPT_METADATA}
            config = {**config, "metadata": metadata}
        values = {channel: self._encrypted(value, escape) for channel, value in checkpoint["channel_values"].items()}
        return config, {**checkpoint, "channel_values": values}

    def _decrypted_tuple(self, found: CheckpointTuple) -> CheckpointTuple:
        values = {channel: self._decrypted(value) for channel, value in found.checkpoint["channel_values"].items()}
        writes = found.pending_writes and [(*write[:2], self._decrypted(write[2])) for write in found.pending_writes]
        return found._replace(checkpoint={**found.checkpoint, "channel_values": values}, pending_writes=writes)

    def _decrypted_histories(self, histories: Mapping[str, DeltaChannelHistory]) -> dict[str, DeltaChannelHistory]:
        opened = {channel: history.copy() for channel, history in histories.items()}
        for history in opened.values():
            history["writes"] = [(*write[:2], self._decrypted(write[2])) for write in history["writes"]]
            if "seed" in history:
                history["seed"] = self._decrypted(history["seed"])
        return opened

    def _encrypted(self, value: Any, escape: bool) -> Any:
        if isinstance(value, DeltaSnapshot):
            return value._replace(value=self._encrypted(value.value, escape))
        if value is None or not (self._encrypts or _looks_encrypted(value)):
            plain = escaped(self.serde, value) if escape else value
            return escaped_if_marked(value) if plain is value else plain
        data = packed(self.serde, value)
        # PostgreSQL's checkpointer keeps these inline and the rest by version, so each stays of its kind.
        if isinstance(value, str | int | float):
            return self._key.encrypt_text(data.decode("latin-1"))
        return _ENCRYPTED_BYTES + self._key.encrypt(data)

    def _decrypted(self, value: Any) -> Any:
        if isinstance(value, DeltaSnapshot):
            return value._replace(value=self._decrypted(value.value))
        if not _looks_encrypted(value):
            return unescaped(value)
        self._encrypts = True
        if isinstance(value, str):
            return unpacked(self.serde, self._key.decrypt_text(value).encode("latin-1"))
        return unpacked(self.serde, self._key.decrypt(value.removeprefix(_ENCRYPTED_BYTES)))


def _looks_encrypted(value: Any) -> bool:
    return (
        value.startswith(ENCRYPTED)
        if isinstance(value, str)
        else isinstance(value, bytes) and value.startswith(_ENCRYPTED_BYTES)
    )
