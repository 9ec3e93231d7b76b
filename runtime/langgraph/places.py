"""Names each tool call by where it is made: the same when its node is resumed or retried, and in no other turn."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINT_MAP, CONFIG_KEY_SCRATCHPAD

from ..running import reads
from ..running.context import HarnessRunContext
from ..running.identity import stable_form
from .digests import digest
from .former_places import FormerCalls

# The key of a LangGraph config that holds the place of the call whose tool is running.
ENCLOSING_CALL = "__cc2_call"


class Place(NamedTuple):
    """Where a call is made. The fields are those of `ToolCall`, in which `name` is `place`."""

    name: str
    checkpoint: str
    step: str | None = None


class Places(BaseCallbackHandler):
    """A task's namespace is `node:id|node:id|...`, outermost first.

    Only the first id is sure to last, as a subgraph that keeps no checkpoints starts over with new ones. The others
    give way to their tasks' steps and paths, which this learns as a callback.
    """

    run_inline = True
    ignore_agent = ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self, context: HarnessRunContext) -> None:
        self._context = context
        self._tasks: dict[str, str] = {}
        self._seen: Counter[Hashable] = Counter()
        self._former: FormerCalls | None = None

    def on_chain_start(self, *_: Any, metadata: Mapping[str, Any] | None = None, **__: Any) -> None:
        if metadata and (namespace := metadata.get("langgraph_checkpoint_ns", "")).count(":") > 1:
            self._tasks.setdefault(namespace, self._lasting(namespace, metadata))

    def task(self, config: RunnableConfig) -> str:
        configurable = config["configurable"]
        lasting = self._lasting(configurable["checkpoint_ns"], config["metadata"])
        return f"{lasting} {configurable.get(ENCLOSING_CALL, '')}"

    async def of(
        self, config: RunnableConfig, actor: str | None, tool: str, call_id: str | None, arguments: Mapping[str, Any]
    ) -> Place:
        """Equal calls are numbered in the order in which one attempt at the task makes them."""
        task, configurable = self.task(config), config["configurable"]
        alike = digest(task, actor, tool, stable_form(call_id or None), stable_form(arguments), *self._context.salt)
        # LangGraph gives every attempt a counter of its own.
        attempt = configurable[CONFIG_KEY_SCRATCHPAD].interrupt_counter
        number = self._seen[alike, attempt] = self._seen[alike, attempt] + 1
        # A call from inside a tool answers nothing in the graph's own messages.
        checkpoint = "" if ENCLOSING_CALL in configurable else configurable[CONFIG_KEY_CHECKPOINT_MAP].get("", "")
        if self._context.calls.resumed:
            tasks, former = [task, _task_in_0_1_0(config)], await self._former_calls()
            if step := former.take(tasks, actor, tool, call_id, arguments, attempt=attempt, number=number):
                return Place(step.kept["place"], checkpoint, step.id)
        return Place(digest(alike, number), checkpoint)

    def _lasting(self, namespace: str, metadata: Mapping[str, Any]) -> str:
        if namespace.count(":") < 2 or "langgraph_path" not in metadata:
            return namespace
        # What follows the parent's id is the node, after the subgraph's number if the parent ran several.
        outer, _, rest = namespace.rpartition(":")[0].rpartition(":")
        parent_id, _, node = rest.partition("|")
        parent = f"{outer}:{parent_id}"
        return f"{self._tasks.get(parent, parent)}|{node} {_position(metadata)}"

    async def _former_calls(self) -> FormerCalls:
        def read() -> FormerCalls:
            with self._context.store.read() as tx:
                return FormerCalls(reads.steps(tx, self._context.run_id, limit=None))

        if self._former is None:
            former = await self._context.store.call(read)
            # Another call may have read them meanwhile, and taken one.
            self._former = self._former or former
        return self._former


def _position(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['langgraph_step']} {metadata['langgraph_path']}"


def _task_in_0_1_0(config: RunnableConfig) -> str:
    """A run that paused under that release has its calls stored under this name, which replaces only the last id."""
    configurable, metadata = config["configurable"], config["metadata"]
    task: str = configurable["checkpoint_ns"]
    if "|" in task and "langgraph_path" in metadata:
        task = f"{task.rpartition(':')[0]} {_position(metadata)}"
    return f"{task} {configurable.get(ENCLOSING_CALL, '')}"
