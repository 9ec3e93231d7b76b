"""The SQL of guards, which are rows of the table of runs, and of their calls."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlalchemy import and_, bindparam, func, or_, select, update

from ..statements import select_fields
from ..tables import EVENTS, RUNS, STEPS, THREAD_SECRETS, THREADS
from ..transactions import Transaction
from .runs import GUARD
from .steps import StepRow


class ThreadHead(NamedTuple):
    """Where a thread stands. `holder` is its live run, if any. The fields from `run` on are of one guard, if open."""

    tenant_id: str | None
    fingerprint: str | None
    last_position: int | None
    secret_count: int
    holder: str | None
    run: str | None
    generation: int
    epoch: int
    last_certificate: str | None
    last_step_number: int | None


class CallState(NamedTuple):
    """The state of a call, and the run or guard that made it."""

    id: str
    run: str
    state: str


_run, _step, _thread = RUNS.c, STEPS.c, THREADS.c
_HOLDER = RUNS.alias("holder")
_HEAD = (
    select(
        _thread.tenant_id,
        _thread.fingerprint,
        select(func.max(EVENTS.c.position)).where(EVENTS.c.thread == _thread.thread).scalar_subquery(),
        select(func.count()).where(THREAD_SECRETS.c.thread == _thread.thread).scalar_subquery(),
        select(_HOLDER.c.id).where(_HOLDER.c.live_thread == _thread.thread).scalar_subquery(),
        _run.id,
        _run.generation,
        _run.epoch,
        _run.last_certificate,
        select(func.max(_step.number)).where(_step.run == _run.id).scalar_subquery(),
    )
    .select_from(THREADS.outerjoin(RUNS, _run.live_thread == bindparam("name")))
    .where(_thread.thread == bindparam("thread"))
)
_STEPS = select_fields(StepRow, STEPS)
_STEP = _STEPS.where(_step.id == bindparam("id"))
_ASKED_AS = (
    _STEPS.join(RUNS, _run.id == _step.run)
    .where(
        _step.asked_as.in_([bindparam("one"), bindparam("other")]),
        _run.user_id.is_not_distinct_from(bindparam("user")),
    )
    # Those that have been answered come first.
    .order_by(_step.open_since.is_not(None), _step.created_at)
)
_IS_OVERDUE = _step.due_at < bindparam("now")
_NOT_UNDER_WAY = (
    select_fields(CallState, STEPS)
    .join(RUNS, _run.id == _step.run)
    .where(
        _step.id.in_(bindparam("ids", expanding=True)),
        or_(_step.state != "running", _IS_OVERDUE, _run.lease_until < bindparam("now")),
    )
)
_WITH_OVERDUE_CALLS = select(_step.run).where(_IS_OVERDUE)
# A guard may have any number of steps, and a thread any number of guards. `concat` keeps the database from going
# through those, where the calls and guards under way are few.
_RUNNING = _STEPS.where(_step.due_at.is_not(None), _step.run.concat("") == bindparam("run"))
_IS_ON_THREAD = func.coalesce(_run.thread_id, _run.id) == bindparam("thread")
_OPEN_AGENTS = select(_run.agent).where(
    _run.state == "running",
    _run.runtime == GUARD,
    _IS_ON_THREAD,
    _run.id != bindparam("run"),
    _run.lease_until >= bindparam("now"),
)
_ONE_THAT_WAITS = (
    select(_step.id)
    .join(RUNS, _run.id == _step.run)
    .where(_step.asked_as.is_not(None), _step.state.in_(("waiting", "approved")), _IS_ON_THREAD)
    .limit(1)
)
_REOPEN = (
    update(RUNS)
    .where(_run.id == bindparam("run"))
    .values(state="running", live_thread=bindparam("name"), lease_until=bindparam("until"), ended_at=None, error=None)
)
# A row that is locked is being written to, which renews its lease. Waiting for it could deadlock.
_FREE = select(_run.id).where(and_(_run.id.in_(bindparam("ids", expanding=True)), _run.state == "running"))
_RENEW = update(RUNS).where(_run.id.in_(_FREE.with_for_update(skip_locked=True))).values(lease_until=bindparam("until"))


def head(tx: Transaction, thread: str, name: str) -> ThreadHead | None:
    """None for a thread that nobody has entered. `name` is the guard's `live_thread`."""
    rows = tx.queue(_HEAD, thread=thread, name=name).rows()
    return ThreadHead(*rows[0]) if rows else None


def step(tx: Transaction, step_id: str) -> Callable[[], StepRow | None]:
    """Gives the step when it is called. After the transaction's next statement, that costs no round trip."""
    found = tx.queue(_STEP, id=step_id)
    return lambda: next((StepRow(*row) for row in found.rows()), None)


def asked_as(tx: Transaction, fingerprints: Sequence[str], user: str | None) -> list[StepRow]:
    """The user's calls with one of these one or two fingerprints that are owed an answer, or are running with no id."""
    return [StepRow(*row) for row in tx.queue(_ASKED_AS, one=fingerprints[0], other=fingerprints[-1], user=user).rows()]


def not_under_way(tx: Transaction, ids: Collection[str]) -> list[CallState]:
    """Those of the calls that are not running, or are past their time limit or their guard's lease."""
    return tx.rows(CallState, _NOT_UNDER_WAY, ids=list(ids), now=tx.now()) if ids else []


def with_overdue_calls(tx: Transaction) -> list[str]:
    return tx.values(_WITH_OVERDUE_CALLS, now=tx.now())


def running_calls(tx: Transaction, run_id: str) -> list[StepRow]:
    return tx.rows(StepRow, _RUNNING, run=run_id)


def agents_of_others(tx: Transaction, thread: str, run_id: str) -> list[str]:
    """The agents of the other guards that are open on the thread."""
    return tx.values(_OPEN_AGENTS, thread=thread, run=run_id, now=tx.now())


def has_waiting_call(tx: Transaction, thread: str) -> bool:
    """Whether a guard's call on the thread waits for a person, or has been approved and not yet asked for again."""
    return tx.value(_ONE_THAT_WAITS, thread=thread) is not None


def reopen(tx: Transaction, run_id: str, name: str, lease_until: float) -> None:
    tx.run(_REOPEN, run=run_id, name=name, until=lease_until)


def renew_leases(tx: Transaction, ids: Collection[str], until: float) -> None:
    tx.run(_RENEW, ids=list(ids), until=until)
