"""Runs a compiled graph for the harness: starting, resuming, streaming and ending."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Interrupt

from cc2.errors import BadInput, NotFound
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
)

from .. import _compat
from ..checkpoints import (
    OWN_THREAD,
    CheckpointMismatch,
    OwnSaver,
    answer_dangling_tool_calls,
    own_saver,
    saver_for,
)
from ..errors import MissingThread
from ..tools import (
    ANSWERS_TASK,
    Graph,
    GraphRun,
    for_tools,
    guarding_raw_tools,
    stored_answers,
    trace_metadata,
)
from .delegated_input import delegated_input
from .graph_thread import RUN_TASK, GraphThread
from .outputs import is_a_nodes_text, last_message, restored_output


class GraphRuntime(ABC):
    """An AgentRuntime over LangGraph. With no checkpointer of its own it uses the harness's."""

    name: str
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

    def restore_output(self, stored: Any) -> Any:
        return restored_output(stored)

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        async for event in self._events(request, run_context, ()):
            result: AgentResult = event.data
        return result

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncGenerator[AgentEvent, None]:
        modes = request.stream_mode or self.stream_mode
        return self._events(request, run_context, (modes,) if isinstance(modes, str) else tuple(modes))

    async def check_resume(self, request: AgentRequest, context: HarnessRunContext) -> None:
        thread = await self._thread(context)
        await thread.verify(context)
        if not request.resuming:
            await self._check_adoption(thread, request, context)
        elif thread.saver is None:
            raise RuntimeUnavailable(f"run {context.run_id} cannot resume: to use interrupt(), give it a thread_id")
        elif await thread.checkpoint_of(context.run_id):
            await thread.answers(request)
        elif request.has_resume or await has_made_calls(context):
            raise RuntimeUnavailable(
                f"run {context.run_id} cannot resume: its checkpoints are not in this agent's checkpointer"
            )

    async def _check_adoption(self, thread: GraphThread, request: AgentRequest, context: HarnessRunContext) -> None:
        """For a resume of a thread that only the agent's own checkpointer knows to be paused."""
        latest = await thread.latest() if self.checkpointer is not None else None
        state = latest and await thread.graph.aget_state(thread.config)
        if latest is None or not state or not state.tasks or await thread.has_ended_here(latest, context):
            raise NotFound(f"thread {context.thread_id} has no paused run to resume")
        await thread.answers(request)
        await thread.refuse_repeats(latest, context)

    async def stop_run(self, context: HarnessRunContext) -> None:
        """Answers the model's open tool calls, when a run that failed or was abandoned still holds its thread."""
        if context.thread_id is not None:
            # The run has already failed with that cause.
            with suppress(CheckpointMismatch):
                thread = await self._thread(context)
                await thread.verify(context)
                await answer_dangling_tool_calls(thread.graph, thread.config, context)

    def _has_own_thread(self, context: HarnessRunContext) -> bool:
        """A callee starts afresh in each call, so not even a checkpointer of its own keeps its conversation."""
        return context.delegation is not None or (self.checkpointer is None and context.thread_id is None)

    def _needs_checkpoints(self, graph: Graph, context: HarnessRunContext) -> bool:
        """They add a quarter to a small graph's time, so a run in memory with no thread or tool goes without."""
        breakpoints = graph.interrupt_before_nodes or graph.interrupt_after_nodes
        may_pause = context.view.tools or breakpoints or context.delegation
        return bool(may_pause) or context.thread_id is not None or context.store.kind != "memory"

    async def _thread(self, context: HarnessRunContext) -> GraphThread:
        graph = await self.graph_for(context)
        name = OWN_THREAD + context.work_id if self._has_own_thread(context) else context.thread_id
        if name is None:
            raise MissingThread(f"{context.agent} has a checkpointer of its own, which requires a thread_id")
        if context.thread_id is not None and context.thread_id.startswith(OWN_THREAD):
            raise BadInput(f"a thread id cannot begin with {OWN_THREAD}, which marks the checkpoints of single runs")
        saver: BaseCheckpointSaver[Any] | None = None
        if context.delegation is not None:
            saver = await saver_for(context, OWN_THREAD + context.run_id)
        elif self.checkpointer is not None:
            saver = await own_saver(self.checkpointer, context, self.name)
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
        if request.has_resume and not request.resuming and (checkpoint := await thread.latest()):
            await thread.note(checkpoint, RUN_TASK, context.run_id)
        if checkpoint is None:
            if context.delegation is not None:
                return delegated_input(thread.graph, request.input, context), {}
            start = self.start_state(request, context)
            if not self._has_own_thread(context):
                await thread.verify(context)
                goes_on = start is None or isinstance(start, Command)
                if goes_on and (latest := await thread.latest()):
                    await thread.refuse_repeats(latest, context)
                await answer_dangling_tool_calls(thread.graph, thread.config, context, before_input=not goes_on)
                if goes_on and (latest := await thread.latest()):
                    await thread.note(latest, RUN_TASK, context.run_id)
            return start, {}
        answers = await thread.answers(request)
        context.answers.update(for_tools(answers))
        tool_answers = stored_answers(checkpoint) | for_tools(answers)
        if for_tools(answers):
            await thread.note(checkpoint, ANSWERS_TASK, tool_answers)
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
        given: list[Any] = []
        interrupts: dict[str | None, Interrupt | None] = {}
        async with aclosing(chunks):
            with guarding_raw_tools():
                async for mode, chunk in chunks:
                    pausing = mode in ("updates", "values") and isinstance(chunk, dict) and _compat.INTERRUPT in chunk
                    if pausing:
                        # A breakpoint stops the graph with no interrupt.
                        interrupts |= {each.id: each for each in chunk[_compat.INTERRUPT]} or {None: None}
                    if mode == "values" and not (pausing and len(chunk) == 1):
                        values, given = chunk, given or [last_message(chunk)]
                    if mode in modes and pausing:
                        after_result.append(AgentEvent(mode, chunk))
                    elif mode in modes:
                        yield AgentEvent(mode, chunk)
                    if mode == "values" and context.has_won and not interrupts:
                        break
        await run.wait_for_calls()
        if interrupts and isinstance(thread.saver, OwnSaver) and context.store.kind == "memory":
            await thread.note_calls(context)
        asked = tuple(AgentInterrupt(each and each.value, name) for name, each in interrupts.items())
        output = self.output_of(thread.graph, values)
        own = not asked and is_a_nodes_text(last_message(output), given, request)
        yield AgentEvent(RESULT, AgentResult(output=output, interrupts=asked, ends_with_answer=own))
        # Only now, so that a caller who stops reading at an interrupt finds the run paused.
        for event in after_result:
            yield event
