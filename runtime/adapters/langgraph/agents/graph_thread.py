"""A graph together with the checkpoints of one thread."""

from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from cc2.errors import Refused
from cc2.runtime.runs import AgentRequest, HarnessRunContext, reads, require_tenant

from .. import _compat
from ..checkpoints import OwnSaver, calls_since, refuse_repeated_calls
from ..tools import RUN_ID, TENANT_ID, Graph, answers_in

# Pending writes under these tasks name a run that has gone on from another's checkpoint, and say that a store in memory
# holds calls which the checkpoint's tasks would make again.
RUN_TASK, CALLS_TASK = "cc2-run", "cc2-calls"


class GraphThread(NamedTuple):
    """A graph, and where one run of it is checkpointed."""

    graph: Graph
    saver: BaseCheckpointSaver[Any] | None
    config: RunnableConfig

    async def latest(self) -> CheckpointTuple | None:
        return await self.saver.aget_tuple(self.config) if self.saver else None

    async def checkpoint_of(self, run_id: str) -> CheckpointTuple | None:
        latest = await self.latest()
        return latest if latest and run_id in (latest.metadata.get(RUN_ID), _note(latest, RUN_TASK)) else None

    async def note(self, checkpoint: CheckpointTuple, task: str, value: Any) -> None:
        """Keeps a value among the checkpoint's pending writes, under a task that LangGraph does not know."""
        assert self.saver is not None
        await self.saver.aput_writes(checkpoint.config, [(_compat.RESUME, value)], task)

    async def verify(self, context: HarnessRunContext) -> None:
        """Refuses a thread of an agent's own checkpointer that is another tenant's, or does not fit the store."""
        if isinstance(self.saver, OwnSaver):
            latest = await self.latest()
            if latest is not None and (owner := dict(latest.metadata).get(TENANT_ID)) is not None:
                require_tenant(context.checkpoint_thread, str(owner) or None, context.tenant_id)
            await self.saver.verify_subgraphs(self.config)

    async def note_calls(self, context: HarnessRunContext) -> None:
        """For a pause in a checkpointer that outlasts the store: notes any call that only the store could replay."""
        if (latest := await self.latest()) is not None:
            steps = await context.store.aread(reads.steps, context.run_id, limit=None)
            own = (step for step in steps if step.notes.checkpoint == latest.checkpoint["id"])
            if tools := [step.tool for step in own if step.state in ("returned", "failed", "unknown")]:
                await self.note(latest, CALLS_TASK, tools[0])

    async def has_ended_here(self, latest: CheckpointTuple, context: HarnessRunContext) -> bool:
        """Whether the checkpoint is of a run that this store knows, and so one that was cancelled or failed."""
        known = {run.id for run in await context.store.aread(reads.runs, thread_id=context.thread_id)}
        return not known.isdisjoint((latest.metadata.get(RUN_ID), _note(latest, RUN_TASK)))

    async def refuse_repeats(self, latest: CheckpointTuple, context: HarnessRunContext) -> None:
        """Refuses to go on from another run's checkpoint if that could make one of its calls again."""
        state = await self.graph.aget_state(self.config)
        await refuse_repeated_calls(state, context)
        if (tool := _note(latest, CALLS_TASK)) is not None and not await calls_since(context, state):
            raise Refused(
                f"thread {context.thread_id} paused after a call of {tool}, whose result was in the memory of another "
                "harness, so going on could call it again; give the harnesses one store, or the thread new input"
            )

    async def answers(self, request: AgentRequest) -> dict[str, Any]:
        pending = (await self.graph.aget_state(self.config)).interrupts if request.has_resume or request.answers else ()
        return answers_in(request, [each.id for each in pending])


def _note(checkpoint: CheckpointTuple, task: str) -> Any:
    return next((value for name, _, value in checkpoint.pending_writes or () if name == task), None)
