"""Names each tool call by where it is made: the same when its node is resumed or retried, and in no other turn."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD

from ..running import reads
from ..running.context import HarnessRunContext
from .digests import digest

# The key of a LangGraph config that holds the place of the call whose tool is running.
ENCLOSING_CALL = "__cc2_call"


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
        self._stored: set[str] | None = None

    def on_chain_start(self, *_: Any, metadata: Mapping[str, Any] | None = None, **__: Any) -> None:
        if metadata and (namespace := metadata.get("langgraph_checkpoint_ns", "")).count(":") > 1:
            self._tasks.setdefault(namespace, self._lasting(namespace, metadata))

    def task(self, config: RunnableConfig) -> str:
        configurable = config["configurable"]
        lasting = self._lasting(configurable["checkpoint_ns"], config["metadata"])
        return f"{lasting} {configurable.get(ENCLOSING_CALL, '')}"

    async def of(self, config: RunnableConfig, *call: object) -> str:
        """Equal calls are numbered in the order in which one attempt at the task makes them."""
        task = self.task(config)
        alike = digest(task, *call)
        # LangGraph gives every attempt a counter of its own.
        within = alike, config["configurable"][CONFIG_KEY_SCRATCHPAD].interrupt_counter
        number = self._seen[within] = self._seen[within] + 1
        if self._context.calls.resumed and (former := _task_in_0_1_0(config)) != task:
            place = digest(digest(former, *call), number)
            if place in await self._stored_places():
                return place
        return digest(alike, number)

    def _lasting(self, namespace: str, metadata: Mapping[str, Any]) -> str:
        if namespace.count(":") < 2 or "langgraph_path" not in metadata:
            return namespace
        # What follows the parent's id is the node, after the subgraph's number if the parent ran several.
        outer, _, rest = namespace.rpartition(":")[0].rpartition(":")
        parent_id, _, node = rest.partition("|")
        parent = f"{outer}:{parent_id}"
        return f"{self._tasks.get(parent, parent)}|{node} {_position(metadata)}"

    async def _stored_places(self) -> set[str]:
        def read() -> set[str]:
            with self._context.store.read() as tx:
                return {step.kept.get("place", "") for step in reads.steps(tx, self._context.run_id, limit=None)}

        if self._stored is None:
            self._stored = await self._context.store.call(read)
        return self._stored


def _position(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['langgraph_step']} {metadata['langgraph_path']}"


def _task_in_0_1_0(config: RunnableConfig) -> str:
    """A run that paused under that release has its calls stored under this name, which replaces only the last id."""
    configurable, metadata = config["configurable"], config["metadata"]
    task: str = configurable["checkpoint_ns"]
    if "|" in task and "langgraph_path" in metadata:
        task = f"{task.rpartition(':')[0]} {_position(metadata)}"
    return f"{task} {configurable.get(ENCLOSING_CALL, '')}"
