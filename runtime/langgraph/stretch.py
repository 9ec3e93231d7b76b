"""One stretch of a run, from its start or resume to its pause or end, as its tool calls find it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_RUNTIME, CONFIG_KEY_SCRATCHPAD
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from ..composition.redaction import Redactor
from ..running.context import HarnessRunContext
from ..running.errors import CallPaused
from .digests import digest
from .errors import UngatedCall
from .interrupts import approval, is_approval
from .replies import masked

T = TypeVar("T")

# Keys of a LangGraph config. The underscores keep them out of checkpoints and traces.
STRETCH = "__cc2_stretch"
ENCLOSING_CALL = "__cc2_call"
# In the metadata of traces and checkpoints.
RUN_ID = "cc2_run_id"


@dataclass
class Siblings:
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


class Stretch:
    """`answers` holds what tools' own interrupts have been answered, by id."""

    def __init__(self, context: HarnessRunContext, redactor: Redactor | None, answers: Mapping[str, Any]) -> None:
        self.context = context
        self.secret_arguments = Redactor()
        self._redactors = {context.redactor, redactor, self.secret_arguments}
        self.answers = answers
        self._seen: dict[tuple[str, int], int] = {}
        self._siblings: dict[str, Siblings] = {}

    def masked(self, value: T) -> T:
        for redactor in filter(None, self._redactors):
            value = masked(value, redactor)
        return value

    def place(self, config: RunnableConfig, *call: object) -> str:
        """Names a call. It is the same when its node is resumed or retried, and different in any other turn."""
        alike = digest(_task(config), *call)
        within = alike, _attempt(config)
        self._seen[within] = self._seen.get(within, 0) + 1
        return digest(alike, self._seen[within])

    @asynccontextmanager
    async def calling(self, config: RunnableConfig) -> AsyncIterator[None]:
        """Holds a pause back until the node's other calls have ended, and then raises it for them all."""
        task = _task(config)
        siblings = self._siblings.setdefault(task, Siblings())
        position = siblings.entered = siblings.entered + 1
        siblings.open += 1
        try:
            try:
                yield
                return
            except CallPaused as paused:
                siblings.raised[position] = [approval(paused)]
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
    if STRETCH not in given["configurable"]:
        given["configurable"] = {**given["configurable"], **ambient["configurable"]}
        given["metadata"] = {**given["metadata"], **ambient["metadata"]}
    if STRETCH not in given["configurable"] or CONFIG_KEY_SCRATCHPAD not in given["configurable"]:
        raise UngatedCall(f"{tool} can be called only inside a run: start one with harness.agents.invoke")
    return given


def _attempt(config: RunnableConfig) -> int:
    info = config["configurable"][CONFIG_KEY_RUNTIME].execution_info
    return int(info.node_attempt) if info else 1


def _task(config: RunnableConfig) -> str:
    """A subgraph that keeps no checkpoints has new task ids after a resume, so its tasks go by step and path."""
    configurable, metadata = config["configurable"], config["metadata"]
    task: str = configurable["checkpoint_ns"]
    if "|" in task and "langgraph_path" in metadata:
        task = f"{task.rpartition(':')[0]} {metadata['langgraph_step']} {metadata['langgraph_path']}"
    return f"{task} {configurable.get(ENCLOSING_CALL, '')}"
