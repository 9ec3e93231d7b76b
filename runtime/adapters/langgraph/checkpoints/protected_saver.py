"""Wraps a checkpointer to keep secrets out of it, whatever serializer and database it has."""

import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)

from cc2.runtime.observability import Redactor
from cc2.runtime.store import ENCRYPTED, Key

from .._compat import DeltaSnapshot

# The entries of a run's metadata that an encrypted checkpoint keeps. A checkpointer stores metadata in clear.
_KEPT_METADATA = ("agent", "agent_revision", "generation_id", "cc2_run_id", "cc2_tenant_id")
_ENCRYPTED_BYTES = ENCRYPTED.encode()
_METHODS = [name for name, member in vars(BaseCheckpointSaver).items() if inspect.isfunction(member)]


class ProtectedSaver(BaseCheckpointSaver[Any]):
    """A checkpointer that masks the errors of failed nodes and, with `encrypts`, encrypts each value and write.

    It works on values, not in the serializer, because PostgreSQL's checkpointer stores text and numbers without one.
    `find_key` is called when a key is first needed. Once it has read an encrypted value, it encrypts what it writes.
    """

    def __init__(
        self, saver: BaseCheckpointSaver[Any], redactor: Redactor, find_key: Callable[[], Key], *, encrypts: bool
    ) -> None:
        super().__init__(serde=saver.serde)
        self._saver, self._redactor, self._find_key, self._encrypts = saver, redactor, find_key, encrypts
        own = vars(ProtectedSaver)
        vars(self).update((name, getattr(saver, name)) for name in _METHODS if name not in own)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        saver = self._saver.with_allowlist(extra_allowlist)
        return type(self)(saver, self._redactor, self._find_key, encrypts=self._encrypts)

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
        return self._saver.put(*self._encrypted_checkpoint(config, checkpoint), metadata, new_versions)

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        return await self._saver.aput(*self._encrypted_checkpoint(config, checkpoint), metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._write(self._saver.put_writes, config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._write(self._saver.aput_writes, config, writes, task_id, task_path)

    @cached_property
    def _key(self) -> Key:
        return self._find_key()

    @cached_property
    def _takes_path(self) -> bool:
        return "task_path" in inspect.signature(self._saver.aput_writes).parameters

    def _write(
        self, put: Callable[..., Any], config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> Any:
        stored = [(channel, self._encrypted(self._masked(value))) for channel, value in writes]
        # LangGraph, too, gives the path only to a checkpointer that takes it.
        return put(config, stored, task, *([path] if self._takes_path else []))

    def _masked(self, value: Any) -> Any:
        reveals = isinstance(value, BaseException) and self._redactor.reveals(f"{value} {value!r}")
        return self._redactor.error(value) if reveals else value

    def _encrypted_checkpoint(
        self, config: RunnableConfig, checkpoint: Checkpoint
    ) -> tuple[RunnableConfig, Checkpoint]:
        if not self._encrypts:
            return config, checkpoint
        metadata = {name: item for name, item in config.get("metadata", {}).items() if name in _KEPT_METADATA}
        values = {channel: self._encrypted(value) for channel, value in checkpoint["channel_values"].items()}
        return {**config, "metadata": metadata}, {**checkpoint, "channel_values": values}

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

    def _encrypted(self, value: Any) -> Any:
        if not self._encrypts or value is None:
            return value
        if isinstance(value, DeltaSnapshot):
            return value._replace(value=self._encrypted(value.value))
        kind, data = self.serde.dumps_typed(value)
        packed = kind.encode() + b" " + data
        # PostgreSQL's checkpointer keeps these inline and the rest by version, so each stays of its kind.
        if isinstance(value, str | int | float):
            return self._key.encrypt_text(packed.decode("latin-1"))
        return _ENCRYPTED_BYTES + self._key.encrypt(packed)

    def _decrypted(self, value: Any) -> Any:
        if isinstance(value, DeltaSnapshot):
            return value._replace(value=self._decrypted(value.value))
        if isinstance(value, str) and value.startswith(ENCRYPTED):
            packed = self._key.decrypt_text(value).encode("latin-1")
        elif isinstance(value, bytes) and value.startswith(_ENCRYPTED_BYTES):
            packed = self._key.decrypt(value.removeprefix(_ENCRYPTED_BYTES))
        else:
            return value
        self._encrypts = True
        kind, _, data = packed.partition(b" ")
        return self.serde.loads_typed((kind.decode(), data))
