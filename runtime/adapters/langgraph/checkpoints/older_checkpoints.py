"""Copies into the store the checkpoints of a thread that release 0.1.0 kept in LangGraph's own checkpointers.

They are in a file beside a SQLite store, or in tables of a PostgreSQL store's database. Neither is changed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cc2.runtime.runs import HarnessRunContext, reads
from cc2.runtime.store import CHECKPOINTS_SUFFIX
from cc2.runtime.store.repositories import langgraph_tables

from .mismatch import CheckpointMismatch, require_known_run
from .namespaces import is_of_one_task
from .protected_saver import ProtectedSaver
from .serializer import JSON
from .store_saver import StoreSaver, may_have_open_calls


class _OlderSerializer(JsonPlusSerializer):
    """That release fell back on JSON for what MessagePack could not hold."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return json.loads(data[1]) if data[0] == JSON else super().loads_typed(data)


def copy_older_checkpoints(context: HarnessRunContext, thread: str, target: StoreSaver) -> None:
    """Blocks. Raises `CheckpointMismatch`, having copied nothing, unless they fit the store's history."""
    store = context.store
    place = store.name + CHECKPOINTS_SUFFIX if store.kind == "sqlite" else "LangGraph's tables"
    with _opened(context, thread) as (source, newest_ids):
        latest = source.get_tuple(_latest(thread, "")) if source and "" in newest_ids else None
        with store.read() as tx:
            if latest is not None:
                require_known_run(tx, context, latest, place)
            elif thread == context.thread_id:
                runtime = reads.run(tx, context.run_id).runtime
                if any(run.runtime == runtime for run in reads.runs(tx, thread_id=thread, state="completed")):
                    raise CheckpointMismatch(context, place, "missing")
        if source is None:
            return
        # The subgraphs of earlier steps' tasks are over.
        since = latest.parent_config["configurable"]["checkpoint_id"] if latest and latest.parent_config else ""
        needed = [name for name, newest in sorted(newest_ids.items()) if not is_of_one_task(name) or newest > since]
        copies = [copy for name in needed for copy in _chain(source, source.get_tuple(_latest(thread, name)))]
        histories = [source.get_delta_channel_history(config=each.config, channels=_absent(each)) for each in copies]
    for found, history in zip(copies, histories, strict=True):
        target.restore(found, history)


def _latest(thread: str, namespace: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace}}


def _chain(source: BaseCheckpointSaver[Any], found: CheckpointTuple | None) -> list[CheckpointTuple]:
    """The checkpoint, after those of its ancestors that answering a model's open calls may need."""
    chain = []
    while found is not None:
        chain.append(found)
        parent = found.parent_config if may_have_open_calls(found.checkpoint, found.metadata) else None
        found = source.get_tuple(parent) if parent else None
    return chain[::-1]


def _absent(found: CheckpointTuple) -> list[str]:
    """The channels that may be delta channels. Those that route a graph never are."""
    absent = found.checkpoint["channel_versions"].keys() - found.checkpoint["channel_values"].keys()
    return [name for name in absent if not name.startswith(("branch:", "__"))]


@contextmanager
def _opened(context: HarnessRunContext, thread: str) -> Iterator[tuple[ProtectedSaver | None, dict[str, str]]]:
    """The checkpointer if there is one, and the id of the thread's newest checkpoint in each namespace."""
    with langgraph_tables.connected(context.store) as connection:
        if connection is None:
            yield None, {}
            return
        saver: BaseCheckpointSaver[Any]
        if context.store.kind == "sqlite":
            from langgraph.checkpoint.sqlite import SqliteSaver

            saver = SqliteSaver(connection, serde=_OlderSerializer())
        else:
            from langgraph.checkpoint.postgres import PostgresSaver

            saver = PostgresSaver(connection, serde=_OlderSerializer())
        yield ProtectedSaver(saver, context), langgraph_tables.newest_ids(connection, thread)
