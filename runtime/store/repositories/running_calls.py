"""The SQL that finds guards' calls which are under way."""

from typing import NamedTuple

from sqlalchemy import bindparam, select

from ..tables import RUNS, STEPS
from ..transactions import Transaction


class RunningCallRow(NamedTuple):
    """A step's id, and its stored arguments as JSON."""

    id: str
    arguments: str


_step = STEPS.c
# Few calls are under way. The condition on the thread can use no index, so the database starts from theirs.
_ON_THREAD = (
    select(_step.id, _step.arguments)
    .join(RUNS, RUNS.c.id == _step.run)
    .where(
        _step.due_at > bindparam("now"),
        _step.actor == bindparam("agent"),
        _step.tool == bindparam("tool"),
        RUNS.c.thread_id.concat("") == bindparam("thread"),
    )
)


def on_thread(tx: Transaction, thread: str, agent: str, tool: str) -> list[RunningCallRow]:
    """The agent's calls of the tool that have been allowed, and are neither completed nor past their time limit."""
    return tx.rows(RunningCallRow, _ON_THREAD, now=tx.now(), thread=thread, agent=agent, tool=tool)
