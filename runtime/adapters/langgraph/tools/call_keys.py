"""Gives each tool call a key that says where in the graph it is made.

The key is the same when the call's node is resumed or retried, and in no other turn. Its digests are a stored format.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig

from cc2.runtime.calls import StepRecord, stable_form, without_generated
from cc2.runtime.runs import HarnessRunContext, reads

from .. import _compat
from ..digests import digest
from .older_call_keys import OlderCallKeys

# The key of a LangGraph config that holds the place of the call whose tool is running.
ENCLOSING_CALL = "__cc2_call"
# Where a call's arguments hold an id or a time, this many last digits of its place do not depend on them.
SHARED_DIGITS = 16
MAY_HAVE_RUN = ("running", "interrupted", "returned", "unknown")


class CallKey(NamedTuple):
    """Where a call is made, as the fields of `CallRequest` that have these names."""

    place: str
    checkpoint: str
    step: str | None = None


class CallKeys(BaseCallbackHandler):
    """Makes the keys of one run's calls, from the names of the tasks that make them.

    A task's namespace is `node:id|node:id|...`, outermost first. Only the first id is stable, as a subgraph with no
    checkpoints starts over with new ones. The others are replaced by their tasks' steps and paths, which this learns
    as a callback.
    """

    run_inline = True
    ignore_agent = ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self, context: HarnessRunContext) -> None:
        self._context = context
        self._tasks: dict[str, str] = {}
        self._seen: Counter[Hashable] = Counter()
        self._older: OlderCallKeys | None = None
        self._places_by_suffix: dict[str, set[str]] = defaultdict(set)

    def on_chain_start(self, *_: Any, metadata: Mapping[str, Any] | None = None, **__: Any) -> None:
        if metadata and (namespace := metadata.get("langgraph_checkpoint_ns", "")).count(":") > 1:
            self._tasks.setdefault(namespace, self._stable_name(namespace, metadata))

    def task(self, config: RunnableConfig) -> str:
        configurable = config["configurable"]
        stable = self._stable_name(configurable["checkpoint_ns"], config["metadata"])
        return f"{stable} {configurable.get(ENCLOSING_CALL, '')}"

    async def key_for(
        self, config: RunnableConfig, actor: str | None, tool: str, call_id: str | None, arguments: Mapping[str, Any]
    ) -> CallKey:
        """Equal calls are numbered in the order in which one attempt at the task makes them."""
        task, configurable = self.task(config), config["configurable"]
        origin, form = (task, actor, tool, stable_form(call_id or None)), stable_form(arguments)
        exact = digest(*origin, form, *self._context.salt)
        attempt = _compat.attempt_of(config)
        number = self._count(exact, attempt)
        place, first = digest(exact, number), False
        if (without_ids := without_generated(form)) is not None:
            similar = digest(*origin, without_ids, *self._context.salt)
            place, first = place[:-SHARED_DIGITS] + similar[-SHARED_DIGITS:], self._count(similar, attempt) == 1
        # A call from inside a tool answers nothing in the graph's own messages.
        checkpoint = "" if ENCLOSING_CALL in configurable else _compat.root_checkpoint_id(config)
        if self._context.calls.resumed:
            tasks, older = [task, _task_in_0_1_0(config)], await self._older_keys()
            if step := older.take(tasks, actor, tool, call_id, arguments, attempt=attempt, number=number):
                return CallKey(step.notes.place or "", checkpoint, step.id)
        if first and not self._context.calls.gate(actor).capability(tool).repeatable:
            await self._refuse_regenerated(place)
        if without_ids is not None:
            self._places_by_suffix[place[-SHARED_DIGITS:]].add(place)
        return CallKey(place, checkpoint)

    def _count(self, key: str, attempt: Hashable) -> int:
        self._seen[key, attempt] += 1
        return self._seen[key, attempt]

    async def _refuse_regenerated(self, place: str) -> None:
        """Fails the run if an earlier attempt at the task made this call with another id or time as an argument."""
        earlier = set(self._places_by_suffix[place[-SHARED_DIGITS:]])
        for step in await self._steps() if earlier and place not in earlier else ():
            if step.notes.place in earlier and step.state in MAY_HAVE_RUN:
                self._context.calls.stop(
                    f"a node that ran again would repeat {step.id}: it calls {step.tool} with only an id or a time "
                    "changed; make such a value in an earlier node or a @task"
                )

    def _stable_name(self, namespace: str, metadata: Mapping[str, Any]) -> str:
        if namespace.count(":") < 2 or "langgraph_path" not in metadata:
            return namespace
        # What follows the parent's id is the node, after the subgraph's number if the parent ran several.
        outer, _, rest = namespace.rpartition(":")[0].rpartition(":")
        parent_id, _, node = rest.partition("|")
        parent = f"{outer}:{parent_id}"
        return f"{self._tasks.get(parent, parent)}|{node} {_position(metadata)}"

    async def _steps(self) -> list[StepRecord]:
        def read() -> list[StepRecord]:
            with self._context.store.read() as tx:
                return reads.steps(tx, self._context.run_id, limit=None)

        return await self._context.store.call(read)

    async def _older_keys(self) -> OlderCallKeys:
        if self._older is None:
            steps = await self._steps()
            for place in (step.notes.place or "" for step in steps):
                self._places_by_suffix[place[-SHARED_DIGITS:]].add(place)
            # Another call may have read them meanwhile, and taken one.
            self._older = self._older or OlderCallKeys(steps)
        return self._older


def _position(metadata: Mapping[str, Any]) -> str:
    return f"{metadata['langgraph_step']} {metadata['langgraph_path']}"


def _task_in_0_1_0(config: RunnableConfig) -> str:
    """A run that paused under that release has its calls stored under this name, which replaces only the last id."""
    configurable, metadata = config["configurable"], config["metadata"]
    task: str = configurable["checkpoint_ns"]
    if "|" in task and "langgraph_path" in metadata:
        task = f"{task.rpartition(':')[0]} {_position(metadata)}"
    return f"{task} {configurable.get(ENCLOSING_CALL, '')}"
