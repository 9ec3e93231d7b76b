"""Runs a compiled graph for the harness: starting, resuming, streaming and ending."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command, Interrupt

from cc2.errors import BadInput
from cc2.runtime.engines import has_made_calls
from cc2.runtime.observability import Redactor
from cc2.runtime.runs import (
    RESULT,
    AgentEvent,
    AgentInterrupt,
    AgentRequest,
    AgentResult,
    HarnessRunContext,
    RuntimeUnavailable,
    require_tenant,
)

from .. import _compat
from ..checkpoints import (
    OWN_THREAD,
    answer_dangling_tool_calls,
    checkpoints_for,
    protected,
    refuse_repeated_calls,
    saver_for,
)
from ..errors import MissingThread
from ..tools import (
    ANSWERS_TASK,
    RUN_ID,
    TENANT_ID,
    Graph,
    GraphRun,
    answers_in,
    for_tools,
    guarding_raw_tools,
    stored_answers,
    trace_metadata,
)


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
        pending = (await self.graph.aget_state(self.config)).interrupts if request.has_resume else ()
        return answers_in(request, [each.id for each in pending])


class GraphRuntime(ABC):
    """An AgentRuntime over LangGraph. With no checkpointer of its own it uses the harness's."""

    checkpointer: BaseCheckpointSaver[Any] | None = None
    redactor: Redactor | None = None
    stream_mode: str | Sequence[str] = "updates"
    config: RunnableConfig | None = None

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
        elif request.has_resume or await has_made_calls(context):
            raise RuntimeUnavailable(
                f"run {context.run_id} cannot resume: its checkpoints are not in this agent's checkpointer"
            )

    async def stop_run(self, context: HarnessRunContext) -> None:
        """Answers the model's open tool calls, when a run that failed or was abandoned still holds its thread."""
        if context.thread_id is not None:
            thread = await self._thread(context)
            if self.checkpointer is not None:
                await thread.require_tenant(context)
            await answer_dangling_tool_calls(thread.graph, thread.config, context)

    async def forget_run(self, context: HarnessRunContext) -> None:
        """Deletes the checkpoints of a run that had no thread, once its end has been stored."""
        if self._has_own_thread(context):
            await (await checkpoints_for(context)).forget(OWN_THREAD + context.run_id)

    def _has_own_thread(self, context: HarnessRunContext) -> bool:
        return self.checkpointer is None and context.thread_id is None

    def _needs_checkpoints(self, graph: Graph, context: HarnessRunContext) -> bool:
        """They add a quarter to a small graph's time, so a run in memory with no thread or tool goes without."""
        breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        may_pause = context.view.tools or breakpoints
        return bool(may_pause) or context.thread_id is not None or context.store.kind != "memory"

    async def _thread(self, context: HarnessRunContext) -> GraphThread:
        graph = await self.graph_for(context)
        name = OWN_THREAD + context.run_id if self._has_own_thread(context) else context.thread_id
        if name is None:
            raise MissingThread(f"{context.agent} has a checkpointer of its own, which requires a thread_id")
        if context.thread_id is not None and context.thread_id.startswith(OWN_THREAD):
            raise BadInput(f"a thread id cannot begin with {OWN_THREAD}, which marks the checkpoints of single runs")
        saver = None
        if self.checkpointer is not None:
            saver = protected(self.checkpointer, context, own=True)
        elif self._needs_checkpoints(graph, context):
            saver = await saver_for(context, name)
        given = self.config or {}
        metadata = {**given.get("metadata", {}), **trace_metadata(context)}
        configurable = dict(given.get("configurable", {}))
        # Naming a thread also keeps a run that is started from inside a node from becoming its subgraph.
        if saver is not None or var_child_runnable_config.get() is not None:
            configurable |= {"thread_id": name, _compat.CHECKPOINTER: saver}
        return GraphThread(graph, saver, {**given, "metadata": metadata, "configurable": configurable})

    async def _graph_input(
        self, thread: GraphThread, request: AgentRequest, context: HarnessRunContext
    ) -> tuple[Any, Any]:
        """The graph's input, and the answers that its tools' own interrupts have had."""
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
        answers = await thread.answers(request)
        tool_answers = stored_answers(checkpoint) | for_tools(answers)
        if for_tools(answers):
            await thread.saver.aput_writes(checkpoint.config, [(_compat.RESUME, tool_answers)], ANSWERS_TASK)
        command = replace(request.resume if isinstance(request.resume, Command) else Command(), resume=answers or None)
        return command if answers or command.update or command.goto else None, tool_answers

    async def _events(
        self, request: AgentRequest, context: HarnessRunContext, modes: tuple[str, ...]
    ) -> AsyncGenerator[AgentEvent, None]:
        thread = await self._thread(context)
        graph_input, answers = await self._graph_input(thread, request, context)
        run = GraphRun(context, self.redactor, answers)
        # A breakpoint shows only among the updates.
        read: list[Any] = list({*modes, "values", "updates" if thread.saver else "values"})
        # Calls are keyed by their checkpoint, so it must be stored before they run if a crash can be survived.
        durability: Any = "async" if context.store.kind == "memory" else "sync"
        chunks: Any = thread.graph.astream(
            graph_input,
            run.attach(thread.config),
            context=context,
            stream_mode=read,
            durability=durability if thread.saver else None,
        )
        values, after_result = None, []
        interrupts: dict[str | None, Interrupt | None] = {}
        async with aclosing(chunks):
            with guarding_raw_tools():
                async for mode, chunk in chunks:
                    pausing = mode in ("updates", "values") and isinstance(chunk, dict) and _compat.INTERRUPT in chunk
                    if pausing:
                        # A breakpoint stops the graph with no interrupt.
                        interrupts |= {each.id: each for each in chunk[_compat.INTERRUPT]} or {None: None}
                    if mode == "values" and not (pausing and len(chunk) == 1):
                        values = chunk
                    if mode in modes and pausing:
                        after_result.append(AgentEvent(mode, chunk))
                    elif mode in modes:
                        yield AgentEvent(mode, chunk)
        await run.wait_for_calls()
        asked = tuple(AgentInterrupt(each and each.value, name) for name, each in interrupts.items())
        yield AgentEvent(RESULT, AgentResult(output=self.output_of(thread.graph, values), interrupts=asked))
        # Only now, so that a caller who stops reading at an interrupt finds the run paused.
        for event in after_result:
            yield event
