"""Runs a compiled graph for the harness: starting, resuming, streaming and ending."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import merge_configs
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, INTERRUPT, RESUME
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command, Interrupt

from cc2.errors import BadInput
from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.contract import RESULT, AgentEvent, AgentInterrupt, AgentRequest, AgentResult
from cc2.runtime.runs.errors import RuntimeUnavailable
from cc2.runtime.runs.stored import reads
from cc2.runtime.runs.stored.threads import require_tenant

from ..checkpoints.dangling_tool_calls import answer_dangling_tool_calls
from ..checkpoints.replay_guard import refuse_repeated_calls
from ..checkpoints.savers import OWN_THREAD, checkpoints_for, protected
from ..errors import MissingThread
from ..tools.graph_run import GRAPH_RUN, RUN_ID, GraphRun
from ..tools.interrupts import QUESTION, answers_in
from ..tools.proposed_secrets import ProposedSecrets
from ..tools.raw_tool_guard import GUARD, IN_GRAPH
from ..tools.retries import rewind_on_retries
from .cache import Graph

# What tools' own interrupts were answered is kept among a checkpoint's pending writes, under this task.
ANSWERS = "cc2-answers"
# In the metadata of checkpoints, since an agent's own checkpointer may outlast the store that knows a thread's tenant.
TENANT_ID = "cc2_tenant_id"

rewind_on_retries()


class GraphThread(NamedTuple):
    """A graph, and where one run of it is checkpointed."""

    graph: Graph
    saver: BaseCheckpointSaver[Any] | None
    config: RunnableConfig

    async def checkpoint_of(self, run_id: str) -> CheckpointTuple | None:
        latest = await self.saver.aget_tuple(self.config) if self.saver else None
        return latest if latest and latest.metadata.get(RUN_ID) == run_id else None

    async def require_tenant(self, context: HarnessRunContext) -> None:
        latest = await self.saver.aget_tuple(self.config) if self.saver else None
        if latest is not None and (owner := dict(latest.metadata).get(TENANT_ID)) is not None:
            require_tenant(context.checkpoint_thread, str(owner) or None, context.tenant_id)

    async def answers(self, request: AgentRequest) -> dict[str, Any]:
        value = request.resume.resume if isinstance(request.resume, Command) else request.resume
        return answers_in(value, (await self.graph.aget_state(self.config)).interrupts) if request.has_resume else {}


class GraphRuntime(ABC):
    """An AgentRuntime over LangGraph. With no checkpointer of its own it uses the harness's."""

    checkpointer: BaseCheckpointSaver[Any] | None = None
    redactor: Redactor | None = None
    stream_mode: str | Sequence[str] = "updates"
    config: RunnableConfig | None = None
    # Whether a run goes on from the state that the thread's last run left.
    remembers = True

    @abstractmethod
    async def graph_for(self, context: HarnessRunContext) -> Graph: ...

    def start_state(self, request: AgentRequest, context: HarnessRunContext) -> Any:
        return request.input

    def output_of(self, graph: Graph, values: Any) -> Any:
        if isinstance(graph.output_channels, str) or not isinstance(values, dict):
            return values
        return {name: values[name] for name in graph.output_channels if name in values}

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        async for event in self._events(request, run_context, ()):
            result: AgentResult = event.data
        return result

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncGenerator[AgentEvent, None]:
        modes = request.stream_mode or self.stream_mode
        return self._events(request, run_context, (modes,) if isinstance(modes, str) else tuple(modes))

    async def check_resume(self, request: AgentRequest, context: HarnessRunContext) -> None:
        thread = await self._thread(context)
        if thread.saver is None:
            raise RuntimeUnavailable(f"run {context.run_id} cannot resume: to use interrupt(), give it a thread_id")
        if await thread.checkpoint_of(context.run_id):
            await thread.answers(request)
        elif request.has_resume or await context.store.call(_has_acted, context):
            raise RuntimeUnavailable(
                f"run {context.run_id} cannot resume: its checkpoints are not in this agent's checkpointer"
            )

    async def stop_run(self, context: HarnessRunContext) -> None:
        """The run is about to end short of its graph's end, and still holds its thread."""
        if not self._has_own_thread(context) and context.thread_id is not None:
            thread = await self._thread(context)
            if self.checkpointer is not None:
                await thread.require_tenant(context)
            await answer_dangling_tool_calls(thread.graph, thread.config, context)

    async def forget_run(self, context: HarnessRunContext) -> None:
        """The run's end has been stored."""
        if self._has_own_thread(context):
            await (await checkpoints_for(context)).forget(OWN_THREAD + context.run_id)

    def _has_own_thread(self, context: HarnessRunContext) -> bool:
        return self.checkpointer is None and (context.thread_id is None or not self.remembers)

    def _needs_checkpoints(self, graph: Graph, context: HarnessRunContext) -> bool:
        """They add a quarter to a small graph's time, so a run in memory with no thread or tool goes without."""
        breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        may_pause = context.view.tools or not self.remembers or breakpoints
        return bool(may_pause) or context.thread_id is not None or context.store.kind != "memory"

    async def _thread(self, context: HarnessRunContext) -> GraphThread:
        graph = await self.graph_for(context)
        name = OWN_THREAD + context.run_id if self._has_own_thread(context) else context.thread_id
        if name is None:
            raise MissingThread(f"{context.agent} has a checkpointer of its own, which requires a thread_id")
        if context.thread_id is not None and context.thread_id.startswith(OWN_THREAD):
            raise BadInput(f"a thread id cannot begin with {OWN_THREAD}, which marks the checkpoints of single runs")
        saver = self.checkpointer
        if saver is None and self._needs_checkpoints(graph, context):
            checkpoints = await checkpoints_for(context)
            await checkpoints.sweep()
            saver = checkpoints.saver(name)
        if saver is not None:
            saver = protected(saver, context, own=self.checkpointer is not None)
        given = self.config or {}
        # LangGraph takes a `run_id` in the metadata that it has seen before as an order to resume.
        described = {key: context.redactor.value(value) for key, value in context.metadata.items() if key != "run_id"}
        metadata = {**given.get("metadata", {}), **described, **_attribution(context)}
        configurable = dict(given.get("configurable", {}))
        # Naming a thread also keeps a run that is started from inside a node from becoming its subgraph.
        if saver is not None or var_child_runnable_config.get() is not None:
            configurable |= {"thread_id": name, CONFIG_KEY_CHECKPOINTER: saver}
        return GraphThread(graph, saver, {**given, "metadata": metadata, "configurable": configurable})

    async def _opening(self, thread: GraphThread, request: AgentRequest, context: HarnessRunContext) -> tuple[Any, Any]:
        """What to give the graph, and what its tools' own interrupts have been answered."""
        checkpoint = await thread.checkpoint_of(context.run_id) if request.resuming else None
        if checkpoint is None or thread.saver is None:
            start = self.start_state(request, context)
            if not self._has_own_thread(context):
                if self.checkpointer is not None:
                    await thread.require_tenant(context)
                if start is None or isinstance(start, Command):
                    await refuse_repeated_calls(await thread.graph.aget_state(thread.config), context)
                await answer_dangling_tool_calls(thread.graph, thread.config, context)
            return start, {}
        writes = checkpoint.pending_writes or ()
        earlier: dict[str, Any] = next((value for task, _, value in writes if task == ANSWERS), {})
        answers = await thread.answers(request)
        if for_tools := {name: value for name, value in answers.items() if name.startswith(QUESTION)}:
            await thread.saver.aput_writes(checkpoint.config, [(RESUME, earlier | for_tools)], ANSWERS)
        command = replace(request.resume if isinstance(request.resume, Command) else Command(), resume=answers or None)
        return command if answers or command.update or command.goto else None, earlier | for_tools

    async def _events(
        self, request: AgentRequest, context: HarnessRunContext, modes: tuple[str, ...]
    ) -> AsyncGenerator[AgentEvent, None]:
        thread = await self._thread(context)
        opening, answers = await self._opening(thread, request, context)
        stretch = GraphRun(context, self.redactor, answers)
        config: RunnableConfig = {
            **thread.config,
            "configurable": {**thread.config["configurable"], GRAPH_RUN: stretch},
        }
        if context.view.tools:
            # In the config, the guard also reaches a thread that is handed it without the node's context.
            config = merge_configs(config, {"callbacks": [GUARD, stretch.places]})
        if context.pin.secret_inputs:
            config = merge_configs(config, {"callbacks": [ProposedSecrets(context)]})
        # A breakpoint shows only among the updates.
        read: list[Any] = list({*modes, "values", "updates" if thread.saver else "values"})
        chunks: Any = thread.graph.astream(
            opening,
            config,
            context=context,
            stream_mode=read,
            durability=self._durability(context) if thread.saver else None,
        )
        values, held = None, []
        interrupts: dict[str | None, Interrupt | None] = {}
        outside = IN_GRAPH.set(True)
        try:
            async for mode, chunk in chunks:
                pausing = mode in ("updates", "values") and isinstance(chunk, dict) and INTERRUPT in chunk
                if pausing:
                    # A breakpoint stops the graph with no interrupt.
                    interrupts |= {each.id: each for each in chunk[INTERRUPT]} or {None: None}
                if mode == "values" and not (pausing and len(chunk) == 1):
                    values = chunk
                if mode in modes and pausing:
                    held.append(AgentEvent(mode, chunk))
                elif mode in modes:
                    yield AgentEvent(mode, chunk)
        finally:
            IN_GRAPH.reset(outside)
            await chunks.aclose()
        await stretch.settle()
        asked = tuple(AgentInterrupt(each and each.value, name) for name, each in interrupts.items())
        yield AgentEvent(RESULT, AgentResult(output=self.output_of(thread.graph, values), interrupts=asked))
        # Only now, so that a caller who stops reading at an interrupt finds the run paused.
        for event in held:
            yield event

    def _durability(self, context: HarnessRunContext) -> Any:
        """Calls are named by their checkpoint, so it must be stored before they run if a crash can be survived."""
        if context.store.kind != "memory":
            return "sync"
        # With "exit", a subgraph that has ended leaves no checkpoint, and would run again when its node does.
        return "exit" if self._has_own_thread(context) and not self.remembers else "async"


def _has_acted(context: HarnessRunContext) -> bool:
    """A run that was lost before its first checkpoint and its first call can simply start again."""
    with context.store.read() as tx:
        return any(step.kind == "call" for step in reads.steps(tx, context.run_id))


def _attribution(context: HarnessRunContext) -> dict[str, Any]:
    return {
        "agent": context.agent,
        "agent_revision": context.agent_revision,
        "generation_id": context.generation_id,
        RUN_ID: context.run_id,
        TENANT_ID: context.tenant_id or "",
    }
