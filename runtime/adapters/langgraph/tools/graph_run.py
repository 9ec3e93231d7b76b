"""One stretch of a run, from its start or resume to its pause or end, as its tool calls find it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.runs.context import HarnessRunContext

from ..errors import UngatedCall
from .call_keys import CallKeys
from .interrupts import is_approval
from .replies import masked

T = TypeVar("T")

# A key of a LangGraph config. The underscores keep it out of checkpoints and traces.
GRAPH_RUN = "__cc2_stretch"
# In the metadata of traces and checkpoints.
RUN_ID = "cc2_run_id"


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
    """`answers` holds what tools' own interrupts have been answered, by id."""

    def __init__(self, context: HarnessRunContext, redactor: Redactor | None, answers: Mapping[str, Any]) -> None:
        self.context = context
        self.secret_arguments = Redactor()
        self._redactors = {context.redactor, redactor, self.secret_arguments}
        self.answers = answers
        self._siblings: dict[str, ConcurrentCalls] = {}

    @cached_property
    def places(self) -> CallKeys:
        return CallKeys(self.context)

    def masked(self, value: T) -> T:
        for redactor in filter(None, self._redactors):
            value = masked(value, redactor)
        return value

    @asynccontextmanager
    async def calling(self, config: RunnableConfig) -> AsyncIterator[None]:
        """Holds a pause back until the node's other calls have ended, and then raises it for them all."""
        task = self.places.task(config)
        siblings = self._siblings.setdefault(task, ConcurrentCalls())
        position = siblings.entered = siblings.entered + 1
        siblings.open += 1
        try:
            try:
                yield
                return
            except GraphInterrupt as interrupt:
                siblings.raised[position] = interrupt.args[0]
            # Calls that were started along with this one may not have had their first turn yet.
            await asyncio.sleep(0)
        finally:
            siblings.open -= 1
            if not siblings.open:
                del self._siblings[task]
                siblings.ended.set()
        await siblings.ended.wait()
        raise GraphInterrupt(siblings.interrupts())

    async def settle(self) -> None:
        """Waits for calls that their node has left behind."""
        while self._siblings:
            await next(iter(self._siblings.values())).ended.wait()


def config_in_run(config: RunnableConfig | None, tool: str) -> RunnableConfig:
    """The config of the node that is calling, with whatever the caller has added."""
    given, ambient = ensure_config(config), ensure_config()
    if GRAPH_RUN not in given["configurable"]:
        given["configurable"] = {**given["configurable"], **ambient["configurable"]}
        given["metadata"] = {**given["metadata"], **ambient["metadata"]}
    if GRAPH_RUN not in given["configurable"] or CONFIG_KEY_SCRATCHPAD not in given["configurable"]:
        raise UngatedCall(f"{tool} can be called only inside a run: start one with harness.agents.invoke")
    return given
