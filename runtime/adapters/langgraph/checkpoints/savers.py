"""Gives a run its checkpointer: the store's, or the agent's own."""

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cc2.runtime.runs import HarnessRunContext
from cc2.runtime.store.repositories import langgraph_tables

from .older_checkpoints import copy_older_checkpoints
from .own_saver import OwnSaver
from .positions import Positions
from .store_saver import StoreSaver

# Checkpoints under a thread of this name belong to one run, and go when it ends.
OWN_THREAD = langgraph_tables.OWN_THREAD


async def saver_for(context: HarnessRunContext, thread: str) -> StoreSaver:
    """The store's checkpointer for the run's thread, or for the one that is named after the run."""
    log = await context.checkpoints.open("run" if thread.startswith(OWN_THREAD) else "thread")
    saver = StoreSaver(log, thread, context.redactor, JsonPlusSerializer())
    if log.predates_store:
        await context.store.call(copy_older_checkpoints, context, thread, saver)
        log.predates_store = False
    return saver


async def own_saver(saver: BaseCheckpointSaver[Any], context: HarnessRunContext, runtime: str) -> OwnSaver:
    if context.store.kind == "memory":
        return OwnSaver(saver, context, None)
    return OwnSaver(saver, context, Positions(await context.checkpoints.open("positions"), runtime))
