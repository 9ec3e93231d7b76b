"""The checkpointer that a graph gets when it has none of its own. It keeps the checkpoints in the store.

Each graph and subgraph has a section of a `CheckpointLog`, which holds its latest checkpoint. Its entries are a
stored format:

- `ids`: those of the checkpoint, of its parent, and of the outermost graph's checkpoint under which it was made.
- `checkpoint`: the checkpoint, with its channels' names in place of their values, and its metadata.
- `value:CHANNEL`: the last value that any checkpoint had for the channel.
- `since:CHANNEL`: the writes to the channel since then, from which LangGraph rebuilds a `DeltaChannel`.
- `writes:CHECKPOINT:TASK`: what a task has written.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple, Self

import msgspec
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    PendingWrite,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from cc2.runtime.observability import Redactor
from cc2.runtime.runs import CheckpointLog, Section

from .channel_values import ChannelCodec
from .namespaces import is_of_one_task, namespace_of, root_checkpoint
from .serializer import packed, unpacked

_IDS, _CHECKPOINT, _VALUE, _SINCE, _WRITES = "ids", "checkpoint", "value:", "since:", "writes:"


class _Write(NamedTuple):
    """One write of a task. They sort in the order in which LangGraph applies them."""

    path: str
    task: str
    number: int
    channel: str
    value: bytes


_WRITE_DECODER = msgspec.msgpack.Decoder(_Write)


class StoreSaver(BaseCheckpointSaver[str]):
    """The checkpointer of one run. It has earlier checkpoints only as far back as its log's last compaction."""

    def __init__(self, log: CheckpointLog, thread: str, redactor: Redactor, serde: SerializerProtocol) -> None:
        super().__init__(serde=serde)
        self._log, self._thread, self._redactor = log, thread, redactor
        self._codecs: dict[str, dict[str, ChannelCodec]] = defaultdict(lambda: defaultdict(lambda: ChannelCodec(serde)))

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Self:
        serde = super().with_allowlist(extra_allowlist).serde
        return self if serde is self.serde else type(self)(self._log, self._thread, self._redactor, serde)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Text that sorts with the versions of LangGraph's own checkpointers, which older threads hold."""
        return f"{int((current or '0').partition('.')[0]) + 1:032}"

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._log.lock:
            section = self._section(config)
            return self._as_tuple(config, section) if _IDS in section else None

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        asked: RunnableConfig = config or {"configurable": {"thread_id": self._thread}}
        only, until = get_checkpoint_id(asked), get_checkpoint_id(before) if before else None

        def matching() -> Iterator[CheckpointTuple]:
            with self._log.lock:
                sections = self._history(asked)
            for name, section in reversed(sections.items()):
                if only in (None, name) and (not until or name < until):
                    with self._log.lock:
                        found = self._as_tuple(asked, section)
                    if all(dict(found.metadata).get(key) == value for key, value in (filter or {}).items()):
                        yield found

        return islice(matching(), limit)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for found in self.list(config, **options):
            yield found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories: dict[str, DeltaChannelHistory] = {}
        with self._log.lock:
            section = self._section(config)
            for channel in channels:
                writes = map(_WRITE_DECODER.decode, section.get(_SINCE + channel, ()))
                histories[channel] = {"writes": [self._as_pending(write) for write in writes]}
                if _VALUE + channel in section:
                    histories[channel]["seed"] = ChannelCodec(self.serde).decode(section[_VALUE + channel])
        return histories

    async def aget_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return self.get_delta_channel_history(**options)

    def _name(self, config: RunnableConfig) -> str:
        return namespace_of(config, self._thread)

    def _section(self, config: RunnableConfig) -> Section:
        """As of the checkpoint that the config names, or else the latest. It is empty if there is none."""
        latest, wanted = self._log.sections.get(self._name(config), {}), get_checkpoint_id(config)
        return latest if not wanted or _id_of(latest) == wanted else self._history(config).get(wanted, {})

    def _history(self, config: RunnableConfig) -> dict[str, Section]:
        return {_id_of(section): section for section in self._log.versions(self._name(config)) if _IDS in section}

    def _as_tuple(self, config: RunnableConfig, section: Section) -> CheckpointTuple:
        checkpoint, metadata = (unpacked(self.serde, data) for data in section[_CHECKPOINT])
        codecs = self._codecs[self._name(config)]
        values = {name: codecs[name].decode(section[_VALUE + name]) for name in checkpoint["channel_values"]}
        own, parent, _ = map(bytes.decode, section[_IDS])
        writes = [self._as_pending(write) for write in _writes_after(section)]
        checkpoint["channel_values"] = values
        return CheckpointTuple(_at(config, own), checkpoint, metadata, _at(config, parent) if parent else None, writes)

    def _as_pending(self, write: _Write) -> PendingWrite:
        return write.task, write.channel, unpacked(self.serde, write.value)

    # Writing. What the synchronous methods write is stored with the next step of the graph around theirs.

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        name, values = self._name(config), checkpoint["channel_values"]
        ids = checkpoint["id"], get_checkpoint_id(config) or "", root_checkpoint(metadata)
        described = {**checkpoint, "channel_values": [*values]}, get_checkpoint_metadata(config, metadata)
        with self._log.lock:
            latest, parent = self._log.sections.get(name, {}), self._section(config) if ids[1] else {}
            entries = _carried_over(parent, checkpoint)
            # Every channel, not only those with new versions, since a node may have changed a value in place.
            for channel, value in values.items():
                entries[_VALUE + channel] = self._codecs[name][channel].encode(value, parent.get(_VALUE + channel, []))
            entries[_IDS] = [each.encode() for each in ids]
            entries[_CHECKPOINT] = [packed(self.serde, each) for each in described]
            # A task's writes may arrive before the checkpoint that they follow, which is then this one or a newer one.
            outdated = [key for key in latest if not _is_write_from(key, checkpoint["id"], _id_of(latest))]
            superseded = _id_of(latest)
            self._log.update(name, dict.fromkeys(outdated) | entries)
            if not name:
                self._drop_subgraphs(superseded)
                if not may_have_open_calls(checkpoint, metadata):
                    self._log.compact_if_large()
        return _at(config, checkpoint["id"])

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        stored = self.put(config, checkpoint, metadata, new_versions)
        # LangGraph does not wait for the checkpoint of a graph's input, and the next one follows at once.
        if metadata.get("source") == "input":
            self._log.flush_soon()
        else:
            await self._log.flush_step()
        return stored

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        name, key = self._name(config), f"{_WRITES}{get_checkpoint_id(config)}:{task_id}"
        with self._log.lock:
            stored = {
                _WRITE_DECODER.decode(item).number: item for item in self._log.sections.get(name, {}).get(key, ())
            }
            for index, (channel, value) in enumerate(writes):
                # As in LangGraph's checkpointers, only an error, an interrupt or a resume value is ever replaced.
                if (number := WRITES_IDX_MAP.get(channel, index)) < 0 or number not in stored:
                    data = packed(
                        self.serde, self._redactor.error(value) if isinstance(value, BaseException) else value
                    )
                    stored[number] = msgspec.msgpack.encode(_Write(task_path, task_id, number, channel, data))
            self._log.update(name, {key: [*stored.values()]})

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)
        self._log.flush_soon()

    def restore(self, found: CheckpointTuple, histories: Mapping[str, DeltaChannelHistory]) -> None:
        """Takes over a checkpoint of another checkpointer, with its pending writes and its delta channels' history."""
        self.put(found.parent_config or _at(found.config, ""), found.checkpoint, found.metadata, {})
        entries: Section = {}
        for channel, history in histories.items():
            writes = (_Write("", task, 0, channel, packed(self.serde, value)) for task, _, value in history["writes"])
            entries[_SINCE + channel] = [msgspec.msgpack.encode(write) for write in writes]
            if "seed" in history:
                entries[_VALUE + channel] = ChannelCodec(self.serde).encode(history["seed"], [])
        with self._log.lock:
            self._log.update(self._name(found.config), entries)
        for order, (task, own) in enumerate(groupby(found.pending_writes or (), key=lambda write: write[0])):
            # An ordinary write is numbered by its place in the list, so those go first.
            in_order = sorted((write[1:] for write in own), key=lambda write: write[0] in WRITES_IDX_MAP)
            self.put_writes(found.config, in_order, task, f"{order:08}")

    def _drop_subgraphs(self, superseded: str) -> None:
        """Forgets the subgraphs that the tasks of a checkpoint ran, as nothing goes back to an earlier step."""
        for name, section in [*self._log.sections.items()]:
            if is_of_one_task(name) and _IDS in section and section[_IDS][2].decode() == superseded:
                self._log.drop(name)
                self._codecs.pop(name, None)


def _at(config: RunnableConfig, checkpoint_id: str) -> RunnableConfig:
    given = config["configurable"]
    place = {"thread_id": given["thread_id"], "checkpoint_ns": given.get("checkpoint_ns", "")}
    return {"configurable": {**place, "checkpoint_id": checkpoint_id}}


def _id_of(section: Section) -> str:
    return section[_IDS][0].decode() if _IDS in section else ""


def _is_write_from(key: str, first: str, superseded: str) -> bool:
    return key.startswith(_WRITES) and superseded != key.split(":")[1] >= first


def _writes_after(section: Section) -> list[_Write]:
    """Those of the tasks that began from the section's checkpoint."""
    prefix = f"{_WRITES}{_id_of(section)}:"
    return sorted(_WRITE_DECODER.decode(item) for key in section if key.startswith(prefix) for item in section[key])


def _carried_over(parent: Section, checkpoint: Checkpoint) -> Section:
    """For each channel that has no value in the checkpoint: its last one, and the writes to it since."""
    absent = checkpoint["channel_versions"].keys() - checkpoint["channel_values"].keys()
    entries = {key: parent[key] for channel in absent for key in (_VALUE + channel, _SINCE + channel) if key in parent}
    for write in _writes_after(parent):
        if write.channel in absent:
            key = _SINCE + write.channel
            entries[key] = [*entries.get(key, ()), msgspec.msgpack.encode(write)]
    return entries


def may_have_open_calls(checkpoint: Checkpoint, metadata: CheckpointMetadata) -> bool:
    """If so, `dangling_tool_calls.py` may need each checkpoint since the model's last message."""
    messages = checkpoint["channel_values"].get("messages")
    if not isinstance(messages, list):
        return "messages" in checkpoint["channel_versions"] and metadata.get("source") != "input"
    answers = next((count for count, each in enumerate(reversed(messages)) if not isinstance(each, ToolMessage)), 0)
    last = messages[-1 - answers] if messages else None
    return isinstance(last, AIMessage) and len(last.tool_calls) + len(last.invalid_tool_calls) > answers
