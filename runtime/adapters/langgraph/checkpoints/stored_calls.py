"""Reads the calls that a thread's runs have made from one of its checkpoints onwards."""

from langgraph.types import StateSnapshot
from sqlalchemy import bindparam, select

from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.stored.rows import to_steps
from cc2.runtime.store.run_tables import RUNS, STEPS
from cc2.runtime.store.statements import Statement

from ..tools.graph_run import RUN_ID

_MADE_SINCE = Statement(
    select(STEPS)
    .join(RUNS, RUNS.c.id == STEPS.c.run)
    .where(RUNS.c.thread_id == bindparam("thread"), RUNS.c.id >= bindparam("since"), STEPS.c.kind == "call")
    .order_by(RUNS.c.id, STEPS.c.number)
)


def checkpoint_id(state: StateSnapshot) -> str:
    return str(state.config["configurable"]["checkpoint_id"])


async def calls_since(context: HarnessRunContext, state: StateSnapshot) -> list[StepRecord]:
    """Every call of the run that wrote the checkpoint, and of the runs after it, in order."""

    def read() -> list[StepRecord]:
        with context.store.read() as tx:
            since = (state.metadata or {}).get(RUN_ID, "")
            return to_steps(tx, tx.all(_MADE_SINCE, thread=context.thread_id, since=since))

    return await context.store.call(read)
