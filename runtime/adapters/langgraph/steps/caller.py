"""Calls the tool of a behavior's or a coalition's step as a node of a graph would.

So a step can be a LangChain tool, any tool can use `interrupt()` or run a graph, and raw tools are guarded against.
The engine keeps its own progress. Only a graph that a tool runs is checkpointed, under the run's own thread.
"""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import set_config_context
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from cc2.errors import BadInput
from cc2.runtime.calls import CallResult
from cc2.runtime.engines import Pause, PlannedCall, Progress, StepCaller, to_tagged
from cc2.runtime.runs import AgentInterrupt, AgentRequest

from .. import _compat
from ..checkpoints import OWN_THREAD, saver_for
from ..tools import (
    TASK,
    CallKey,
    GraphRun,
    Runner,
    ToolInvocation,
    answers_in,
    for_tools,
    guarding_raw_tools,
    is_approval,
    is_tool_runtime,
    runners_of,
    trace_metadata,
)
from .older_runs import read_checkpointed_progress


class LangGraphStepCaller(StepCaller):
    """A `StepCaller` for tools that may use LangChain or LangGraph."""

    # What the resume value answers of the interrupts of graphs inside the tool, by id.
    _graph_answers: Mapping[str, Any] = {}

    def runners(self, actor: str | None = None) -> Mapping[str, Runner]:
        return runners_of(self.view(actor))

    async def call(self, call: PlannedCall, arguments: dict[str, Any], progress: Progress) -> CallResult | Pause:
        run = GraphRun(self.context, None, call.answers)
        config = run.attach(await self._task_config(call))
        runner = self.runners(call.actor).get(call.tool)
        runtime: ToolRuntime[Any, Any] = ToolRuntime(
            state=progress.output(),
            context=self.context,
            config=config,
            stream_writer=self._write_custom,
            tool_call_id=None,
            store=None,
        )
        hints = runner.injected.items() if runner else ()
        injected = {name: runtime for name, hint in hints if is_tool_runtime(hint)}
        invocation = ToolInvocation(config, call.tool, arguments, injected=injected, actor=call.actor)
        try:
            with guarding_raw_tools(), set_config_context(config) as variables:
                key = None if call.step is None else CallKey(call.place, "", call.step)
                result, _ = await asyncio.create_task(invocation.run(key), context=variables)
        except GraphInterrupt as interrupt:
            raised = {each.id: AgentInterrupt(each.value, each.id) for each in interrupt.args[0]}
            # An approval of the step itself needs nothing of LangGraph in order to resume.
            call.waiting_on = [each.id for each in interrupt.args[0] if invocation.started or not is_approval(each)]
            # A breakpoint stops a graph with no interrupt.
            return Pause(raised.values() or [AgentInterrupt(None)])
        finally:
            await run.wait_for_calls()
        return result

    def prepare_resume(self, request: AgentRequest, call: PlannedCall) -> None:
        answers = answers_in(request, call.waiting_on) if call.waiting_on else {}
        try:
            to_tagged(own := for_tools(answers))
        except ValueError as error:
            raise BadInput(f"the resume value cannot be used: {error}") from None
        call.answers |= own
        self._graph_answers = answers
        self.context.answers.update(own)

    async def restore_older_run(self, progress: Progress) -> bool:
        return await read_checkpointed_progress(self, progress)

    async def _task_config(self, call: PlannedCall) -> RunnableConfig:
        context, events, thread = self.context, self.events, OWN_THREAD + self.context.run_id
        configurable = _compat.task_outside_a_graph(
            thread=thread,
            namespace=call.namespace,
            checkpointer=await saver_for(context, thread),
            runtime=Runtime(context=context, stream_writer=self._write_custom),
            resuming=context.calls.resumed,
            answers=self._graph_answers,
        )
        metadata = {**trace_metadata(context), "thread_id": thread, TASK: call.namespace}
        streams_messages = events is not None and "messages" in events.modes
        callbacks = [_compat.message_streamer(partial(events.put, "messages"))] if events and streams_messages else []
        return {"configurable": configurable, "metadata": metadata, "callbacks": callbacks, "tags": []}

    def _write_custom(self, chunk: Any) -> None:
        if self.events is not None:
            self.events.put("custom", chunk)
