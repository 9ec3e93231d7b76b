"""Reads the calls that a thread's runs have made from one of its checkpoints onwards."""

from langgraph.types import StateSnapshot

from cc2.runtime.calls import StepRecord
from cc2.runtime.runs import HarnessRunContext, to_steps
from cc2.runtime.store.repositories import steps

from ..tools import RUN_ID


def checkpoint_id(state: StateSnapshot) -> str:
    return str(state.config["configurable"]["checkpoint_id"])


async def calls_since(context: HarnessRunContext, state: StateSnapshot) -> list[StepRecord]:
    """Every call of the run that wrote the checkpoint, and of the runs after it, in order."""
    since = str((state.metadata or {}).get(RUN_ID, ""))
    return await context.store.aread(lambda tx: to_steps(tx, steps.calls_on_thread(tx, context.thread_id, since)))
