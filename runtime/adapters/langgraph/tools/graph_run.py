"""What the tool calls of one graph share, from the start or resume of a run to its pause or end."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from cc2.runtime.observability import Redactor
from cc2.runtime.runs import HarnessRunContext

from .. import _compat
from ..errors import UngatedCall
from .call_keys import CallKeys
from .interrupts import is_approval
from .proposed_secrets import ProposedSecrets
from .raw_tool_guard import GUARD
from .replies import masked
from .retries import RetryRewinder

T = TypeVar("T")
Graph: TypeAlias = Pregel[Any, Any, Any, Any]

# A key of a LangGraph config. The underscores keep it out of checkpoints and traces.
GRAPH_RUN = "__cc2_graph_run"
# In the metadata of traces and checkpoints.
RUN_ID = "cc2_run_id"
# There too, since an agent's own checkpointer may outlast the store that knows a thread's tenant.
TENANT_ID = "cc2_tenant_id"


@dataclass
class ConcurrentCalls:
    """The calls that one node has under way together."""

    entered: int = 0
    open: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    raised: dict[int, Sequence[Interrupt]] = field(default_factory=dict)

    def interrupts(self) -> list[Interrupt]:
        """Every approval that they wait for, and the questions of the first that asked any, as a ToolNode has it."""
        in_order = [raised for _, raised in sorted(self.raised.items())]
        questions = ([each for each in raised if not is_approval(each)] for raised in in_order)
        return [
            *next(filter(None, questions), []),
            *(each for raised in in_order for each in raised if is_approval(each)),
        ]


class GraphRun:
    """The state of a running graph that its calls find in their config. `answers` are for tools' interrupts, by id."""

    def __init__(self, context: HarnessRunContext, redactor: Redactor | None, answers: Mapping[str, Any]) -> None:
        self.context = context
        self.secret_arguments = Redactor()
        self._redactors = {context.redactor, redactor, self.secret_arguments}
        self.answers = answers
        self._calls_of_task: dict[str, ConcurrentCalls] = {}

    @cached_property
    def call_keys(self) -> CallKeys:
        return CallKeys(self.context)

    def attach(self, config: RunnableConfig) -> RunnableConfig:
        """The config with this run in it, and with the callbacks that its calls need."""
        config = {**config, "configurable": {**config["configurable"], GRAPH_RUN: self}}
        if any(view.tools for view in self.context.members.values()):
            # In the config, the guard also reaches a thread that is handed it without the node's context.
            config = _compat.merge_configs(config, {"callbacks": [GUARD, self.call_keys, RetryRewinder()]})
        if self.context.pin.secret_inputs:
            config = _compat.merge_configs(config, {"callbacks": [ProposedSecrets(self.context)]})
        return config

    def masked(self, value: T) -> T:
        for redactor in filter(None, self._redactors):
            value = masked(value, redactor)
        return value

    @asynccontextmanager
    async def concurrent_call(self, config: RunnableConfig) -> AsyncIterator[None]:
        """Holds a pause back until the node's other calls have ended, and then raises it for them all."""
        task = self.call_keys.task(config)
        calls = self._calls_of_task.setdefault(task, ConcurrentCalls())
        position = calls.entered = calls.entered + 1
        calls.open += 1
        try:
            try:
                yield
                return
            except GraphInterrupt as interrupt:
                calls.raised[position] = interrupt.args[0]
            # Calls that were started along with this one may not have had their first turn yet.
            await asyncio.sleep(0)
        finally:
            calls.open -= 1
            if not calls.open:
                del self._calls_of_task[task]
                calls.ended.set()
        await calls.ended.wait()
        raise GraphInterrupt(calls.interrupts())

    async def wait_for_calls(self) -> None:
        """Waits for calls that their node has left behind."""
        while self._calls_of_task:
            await next(iter(self._calls_of_task.values())).ended.wait()


def config_in_run(config: RunnableConfig | None, tool: str) -> RunnableConfig:
    """The config of the node that is calling, with whatever the caller has added."""
    given = ensure_config(config)
    if GRAPH_RUN not in given["configurable"]:
        ambient = ensure_config()
        given["configurable"] = {**given["configurable"], **ambient["configurable"]}
        given["metadata"] = {**given["metadata"], **ambient["metadata"]}
    if GRAPH_RUN not in given["configurable"] or not _compat.is_task(given):
        raise UngatedCall(f"{tool} can be called only inside a run: start one with harness.agents.invoke")
    return given


def trace_metadata(context: HarnessRunContext) -> dict[str, Any]:
    """The run's own metadata, masked, and whose run it is."""
    # LangGraph takes a `run_id` in the metadata that it has seen before as an order to resume.
    given = {key: context.redactor.value(value) for key, value in context.metadata.items() if key != "run_id"}
    return given | {
        "agent": context.agent,
        "agent_revision": context.agent_revision,
        "generation_id": context.generation_id,
        RUN_ID: context.run_id,
        TENANT_ID: context.tenant_id or "",
    }
