"""Ties an agent's own checkpointer to a durable store, and keeps a worker that has lost its run from writing to it.

No transaction spans both. So each write is first announced in the store, which fails if the run has changed hands and
otherwise renews its lease, and is recorded there afterwards. A graph then goes on from the checkpoint that the store
has recorded, whichever the checkpointer takes for its latest.
"""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
)

from cc2.runtime.runs import HarnessRunContext

from ..tools import RUN_ID
from .mismatch import CheckpointMismatch, require_known_run
from .namespaces import namespace_of, root_checkpoint
from .positions import Head, Positions
from .protected_saver import ProtectedSaver

# In a checkpoint's metadata: the number under which the store announced it, or 0 if the store was in memory.
POSITION = "cc2_position"
PLACE = "the agent's own checkpointer"


class OwnSaver(ProtectedSaver):
    """An agent's own checkpointer, as one run uses it. A store in memory has no lease to lose, and no `positions`."""

    def __init__(
        self, saver: BaseCheckpointSaver[Any], context: HarnessRunContext, positions: Positions | None
    ) -> None:
        super().__init__(saver, context)
        self._positions = positions

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found = super().get_tuple(config)
        if get_checkpoint_id(config):
            return found
        if self._is_older(config, found):
            with self._context.store.read() as tx:
                require_known_run(tx, self._context, cast("CheckpointTuple", found), PLACE)
        for wanted in self._instead_of(config, found):
            if (recorded := super().get_tuple(wanted)) is not None:
                return self._verified(config, recorded, found)
        return self._verified(config, self._if_recorded(config, found), found)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        found = await super().aget_tuple(config)
        if get_checkpoint_id(config):
            return found
        if self._is_older(config, found):
            await self._context.store.aread(require_known_run, self._context, cast("CheckpointTuple", found), PLACE)
        for wanted in self._instead_of(config, found):
            if (recorded := await super().aget_tuple(wanted)) is not None:
                return self._verified(config, recorded, found)
        return self._verified(config, self._if_recorded(config, found), found)

    async def verify_subgraphs(self, config: RunnableConfig) -> None:
        """Raises now what reading them in the middle of the run would."""
        for namespace in self._positions.subgraphs() if self._positions else ():
            await self.aget_tuple({"configurable": {**config["configurable"], "checkpoint_ns": namespace}})

    def _name(self, config: RunnableConfig) -> str:
        return namespace_of(config, self._context.checkpoint_thread)

    def _is_older(self, config: RunnableConfig, latest: CheckpointTuple | None) -> bool:
        """Whether it is a graph's checkpoint from before positions were recorded."""
        if self._positions is None or latest is None or self._name(config) or self._positions.head(""):
            return False
        return RUN_ID in latest.metadata and POSITION not in latest.metadata

    def _instead_of(self, config: RunnableConfig, latest: CheckpointTuple | None) -> list[RunnableConfig]:
        """The recorded checkpoints to look for, newest first, unless the checkpointer's latest is the one."""
        position = cast("int | None", dict(latest.metadata).get(POSITION)) if latest else None
        positions, name = self._positions, self._name(config)
        if positions is None:
            if position:
                raise CheckpointMismatch(self._context, PLACE, "ahead")
            return []
        if position is not None and not 0 < position <= positions.announced:
            raise CheckpointMismatch(self._context, PLACE, "ahead")
        heads = [head.id for head in positions.candidates(name)]
        if latest is not None and position is None and all(latest.checkpoint["id"] > each for each in heads):
            # It was made outside any run, as by `graph.update_state`, or before positions were recorded.
            positions.record(
                name, Head(latest.checkpoint["id"], positions.announce(), root_checkpoint(latest.metadata))
            )
            return []
        if latest is not None and latest.checkpoint["id"] in heads:
            del heads[heads.index(latest.checkpoint["id"]) :]
        return [
            {"configurable": {"checkpoint_ns": "", **config["configurable"], "checkpoint_id": each}} for each in heads
        ]

    def _if_recorded(self, config: RunnableConfig, latest: CheckpointTuple | None) -> CheckpointTuple | None:
        if self._positions is None or latest is None:
            return latest
        heads = self._positions.candidates(self._name(config))
        return latest if any(head.id == latest.checkpoint["id"] for head in heads) else None

    def _verified(
        self, config: RunnableConfig, found: CheckpointTuple | None, latest: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        """`found` is the newest of the recorded checkpoints that the checkpointer has."""
        positions, name, context = self._positions, self._name(config), self._context
        if positions is None or (found is None and positions.head(name) is None):
            return found
        if found is None and latest is None and self.is_in_memory:
            message = f"thread {context.thread_id} starts afresh, since its checkpoints were in an InMemorySaver"
            context.telemetry.warn("checkpoints.missing", message)
            positions.forget()
            return None
        if found is None:
            raise CheckpointMismatch(context, PLACE, "missing" if latest is None else "behind")
        finished = {task for task, channel, _ in found.pending_writes or () if channel not in WRITES_IDX_MAP}
        begun, stored = positions.tasks(found.checkpoint["id"])
        if POSITION in found.metadata and not stored <= finished <= begun:
            raise CheckpointMismatch(context, PLACE, "ahead" if finished - begun else "behind")
        return found

    # Writing

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        if (positions := self._positions) is None:
            return super().put(config, checkpoint, _stamped(metadata, 0), new_versions)
        head = Head(checkpoint["id"], positions.announce(), root_checkpoint(metadata))
        positions.log.flush_blocking()
        stored = super().put(config, checkpoint, _stamped(metadata, head.position), new_versions)
        positions.record(self._name(config), head)
        return stored

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        if (positions := self._positions) is None:
            return await super().aput(config, checkpoint, _stamped(metadata, 0), new_versions)
        head = Head(checkpoint["id"], positions.announce(), root_checkpoint(metadata))
        await positions.log.flush()
        stored = await super().aput(config, checkpoint, _stamped(metadata, head.position), new_versions)
        positions.record(self._name(config), head)
        positions.log.flush_soon()
        return stored

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        if (positions := self._positions) is None:
            return super().put_writes(config, writes, task_id, task_path)
        with positions.writing(get_checkpoint_id(config) or "", _if_finished(task_id, writes)):
            positions.log.flush_blocking()
            return super().put_writes(config, writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        if (positions := self._positions) is None:
            return await super().aput_writes(config, writes, task_id, task_path)
        with positions.writing(get_checkpoint_id(config) or "", _if_finished(task_id, writes)):
            await positions.log.flush()
            return await super().aput_writes(config, writes, task_id, task_path)


def _stamped(metadata: CheckpointMetadata, position: int) -> CheckpointMetadata:
    return cast("CheckpointMetadata", {**metadata, POSITION: position})


def _if_finished(task: str, writes: Sequence[tuple[str, Any]]) -> str | None:
    return task if any(channel not in WRITES_IDX_MAP for channel, _ in writes) else None
