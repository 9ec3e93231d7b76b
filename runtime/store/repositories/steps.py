"""The SQL of steps: the tool calls, questions and observed moves of runs. An open step waits for a person."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Update, bindparam, func, literal, literal_column, or_, select, update

from ..fenced_write import FencedWrite
from ..statements import select_fields, upsert_row
from ..tables import RUNS, STEPS
from ..transactions import Transaction
from .runs import GUARD


class StepRow(NamedTuple):
    """A step as stored. `facts`, `details`, `arguments`, `result` and `kept` are JSON text."""

    id: str
    run: str
    number: int
    kind: str
    call_id: str
    actor: str
    revision: str
    tool: str
    state: str
    version: int
    open_since: float | None
    created_at: float
    updated_at: float
    ended_at: float | None
    certificate: str | None
    rule: str | None
    reviewer: str | None
    reason: str | None
    sentence: str
    facts: str
    details: str
    arguments: str
    result: str
    kept: str
    due_at: float | None = None
    asked_as: str | None = None
    expires_at: float | None = None


class StepSummaryRow(NamedTuple):
    """The columns of a step that a resuming run reads for all its steps."""

    id: str
    number: int
    tool: str
    state: str


class OutcomeColumns(NamedTuple):
    """The columns of a step that change when its call ends."""

    state: str
    sentence: str
    result: str
    facts: str
    kept: str
    open_since: float | None
    updated_at: float
    ended_at: float | None
    due_at: float | None
    asked_as: str | None


_step = STEPS.c
_IS_OPEN = _step.open_since.is_not(None)
_IS_OF_RUN = _step.run == bindparam("of")
_ROWS = select_fields(StepRow, STEPS)

# Reading

_BY_ID = _ROWS.where(_step.id == bindparam("id"))
_OF_RUN = _ROWS.where(_IS_OF_RUN).order_by(_step.number, _step.created_at)
_OPEN_OF_RUN = _OF_RUN.where(_IS_OPEN)
_IN_STATE = _OF_RUN.where(_step.state == bindparam("state"))
_SUMMARIES = select_fields(StepSummaryRow, STEPS).where(_IS_OF_RUN).order_by(_step.number)
_LAST_NUMBER = select(func.max(_step.number)).where(_IS_OF_RUN)
_OPEN = _ROWS.where(_IS_OPEN).order_by(_step.open_since)
_OPEN_COUNT = select(func.count()).where(_IS_OPEN)
_OPEN_BY_CALL_ID = _OPEN.where(_step.call_id == bindparam("call"))
# Few steps are open. These conditions can use no index of runs, so the database starts from the index of open steps.
_OPEN_WITHOUT_THREAD = _OPEN.join(RUNS, RUNS.c.id == _step.run).where(
    _step.state == bindparam("state"),
    RUNS.c.thread_id.is_(None),
    RUNS.c.agent.concat("") == bindparam("agent"),
    RUNS.c.tenant_id.is_not_distinct_from(bindparam("tenant")),
    RUNS.c.user_id.is_not_distinct_from(bindparam("user")),
)
_IS_OVERDUE = _step.expires_at <= bindparam("now")
# A worker expires the steps of the run that it holds.
_WITH_OVERDUE_STEPS = (
    select(_step.run)
    .join(RUNS, RUNS.c.id == _step.run)
    .where(_IS_OVERDUE, or_(RUNS.c.runtime == GUARD, RUNS.c.state.not_in(("running", "cancelling"))))
)
_OVERDUE = _ROWS.where(_IS_OVERDUE, _step.run.concat("") == bindparam("of"))
_CALLS_ON_THREAD = (
    _ROWS.join(RUNS, RUNS.c.id == _step.run)
    .where(RUNS.c.thread_id == bindparam("thread"), RUNS.c.id >= bindparam("since"), _step.kind == "call")
    .order_by(RUNS.c.id, _step.number)
)


def find(tx: Transaction, step_id: str) -> StepRow | None:
    return tx.row(StepRow, _BY_ID, id=step_id)


def of_run(tx: Transaction, run_id: str, *, after: int = 0, limit: int | None = None) -> list[StepRow]:
    """The run's steps in order, from the one after the number `after`."""
    return tx.rows(StepRow, _OF_RUN.where(_step.number > after).limit(limit), of=run_id)


def open_of_run(tx: Transaction, run_id: str) -> list[StepRow]:
    return tx.rows(StepRow, _OPEN_OF_RUN, of=run_id)


def in_state(tx: Transaction, run_id: str, state: str) -> list[StepRow]:
    return tx.rows(StepRow, _IN_STATE, of=run_id, state=state)


def summaries(tx: Transaction, run_id: str) -> list[StepSummaryRow]:
    return tx.rows(StepSummaryRow, _SUMMARIES, of=run_id)


def last_number(tx: Transaction, run_id: str) -> int:
    """0 for a run with no steps."""
    return int(tx.value(_LAST_NUMBER, of=run_id) or 0)


def all_open(tx: Transaction, *, limit: int | None) -> list[StepRow]:
    """The open steps of all runs, oldest first."""
    return tx.rows(StepRow, _OPEN.limit(limit))


def count_open(tx: Transaction) -> int:
    return int(tx.value(_OPEN_COUNT))


def open_by_call_id(tx: Transaction, call_id: str) -> list[StepRow]:
    """`call_id` is the engine's own id of a call, which need not be unique."""
    return tx.rows(StepRow, _OPEN_BY_CALL_ID, call=call_id)


def open_without_thread(tx: Transaction, state: str, agent: str, tenant: str | None, user: str | None) -> list[StepRow]:
    """The open steps in that state, in the runs of one agent, tenant and user that were given no thread."""
    return tx.rows(StepRow, _OPEN_WITHOUT_THREAD, state=state, agent=agent, tenant=tenant, user=user)


def runs_with_overdue(tx: Transaction) -> list[str]:
    """The runs that no worker holds, and that have a step which is past its expiry."""
    return tx.values(_WITH_OVERDUE_STEPS, now=tx.now())


def overdue(tx: Transaction, run_id: str) -> list[StepRow]:
    return tx.rows(StepRow, _OVERDUE, of=run_id, now=tx.now())


def calls_on_thread(tx: Transaction, thread_id: str | None, since_run: str) -> list[StepRow]:
    """The calls of that run and of the thread's later runs, in order. With no thread there are none."""
    return tx.rows(StepRow, _CALLS_ON_THREAD, thread=thread_id, since=since_run)


# Writing

_SAVE = upsert_row(STEPS)
_SET_OUTCOME = (
    update(STEPS)
    .where(_step.id == bindparam("step"), _step.version == bindparam("was"))
    .values({name: bindparam(name) for name in OutcomeColumns._fields})
    .values(version=_step.version + literal_column("1"))
)


@cache
def _cancel_unfinished(states: tuple[str, ...]) -> Update:
    return (
        update(STEPS)
        .where(_IS_OF_RUN, _step.ended_at.is_(None), _step.state.in_([literal(state) for state in states]))
        .values(state="cancelled", open_since=None, expires_at=None)
        .values(asked_as=None)
        .values(updated_at=bindparam("now"), ended_at=bindparam("now"))
        .values(version=_step.version + literal_column("1"))
    )


def save(tx: Transaction, row: StepRow) -> None:
    """Inserts the step, or replaces the one with its id."""
    tx.run(_SAVE, **row._asdict())


def save_with(write: FencedWrite, row: StepRow) -> None:
    write.add(_SAVE, row._asdict())


def write_outcome(step_id: str, outcome: OutcomeColumns, *, version: int) -> FencedWrite:
    """Begins a write of a call's outcome, which applies only while the step is still at that version."""
    return FencedWrite(_SET_OUTCOME, {"step": step_id, "was": version, **outcome._asdict()})


def cancel_unfinished(tx: Transaction, run_id: str, states: Sequence[str]) -> None:
    """Cancels the run's steps that are in one of those states."""
    tx.queue(_cancel_unfinished(tuple(states)), of=run_id, now=tx.now())
