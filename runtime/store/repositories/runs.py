"""The SQL of runs, their leases and the members of coalitions' runs.

A run is live until it ends, and `live_thread` is set for that long. Its `epoch` rises whenever it changes hands, and
a worker's writes are conditional on the epoch that it claimed, so a worker that has lost a run can change nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, and_, bindparam, case, delete, exists, func, literal_column, or_, select, update

from cc2.errors import NotFound

from ..fenced_write import FencedWrite
from ..statements import insert_missing, insert_row, select_fields
from ..tables import (
    EVENTS,
    INDEX_ENTRIES,
    NOTICES,
    PINS,
    RUNS,
    SHARED_INDEXES,
    STEPS,
    THREAD_INDEXES,
    THREAD_SECRETS,
    THREADS,
)
from ..transactions import Transaction
from . import checkpoints, progress
from .call_indexes import NOT_INDEXED
from .registry import registry_state
from .registry.revocations import NOT_REVOKED

# What a guard has in the column `runtime`.
GUARD = "cc2.guard"


class RunRow(NamedTuple):
    """A run as stored. `input` and `output` are JSON text, which may be encrypted."""

    id: str
    thread_id: str | None
    live_thread: str | None
    kind: str
    agent: str
    revision: str
    generation: int
    runtime: str
    graph_version: str
    behavior: str | None
    event: str | None
    state: str
    ready: bool
    worker: str | None
    epoch: int
    lease_until: float | None
    user_id: str | None
    tenant_id: str | None
    last_certificate: str | None
    started_at: float
    updated_at: float
    ended_at: float | None
    error: str | None
    input_whole: bool
    input: str
    output: str
    # The run's first span that was traced, in W3C's form.
    traceparent: str | None = None
    outer_user: str | None = None
    outer_tenant: str | None = None
    outer_thread: str | None = None
    # See `requesters.py`.
    requesters: str | None = None

    @property
    def thread(self) -> str:
        """The thread's id. A run that was given no thread has one of its own, named after the run."""
        return self.thread_id or self.id

    @property
    def is_guard(self) -> bool:
        return self.runtime == GUARD


class RunStatusRow(NamedTuple):
    """The few columns of a run that are polled or counted."""

    id: str
    state: str
    epoch: int
    generation: int


_run = RUNS.c
_IS_THE_RUN = _run.id == bindparam("run")
_IS_HELD = and_(_IS_THE_RUN, _run.epoch == bindparam("held"))
_IS_LIVE = _run.live_thread.is_not(None)
_ROWS = select_fields(RunRow, RUNS)
_STATUSES = select_fields(RunStatusRow, RUNS)


def _parameters(*columns: str) -> dict[str, Any]:
    return {name: bindparam(name) for name in columns}


# Reading

_BY_ID = _ROWS.where(_IS_THE_RUN)
_BY_ID_LOCKED = _BY_ID.with_for_update()
_BY_LIVE_THREAD = _ROWS.where(_run.live_thread == bindparam("thread"))
_STATUS = _STATUSES.where(_IS_THE_RUN)
_LIVE_STATUSES = _STATUSES.where(_IS_LIVE)
_MEMBERS = select(PINS.c.agent, PINS.c.revision).where(PINS.c.run == bindparam("run")).order_by(PINS.c.agent)
_LAST_CERTIFICATE = (
    select(_run.last_certificate)
    .where(_run.thread_id == bindparam("thread"), _run.last_certificate.is_not(None))
    .order_by(_run.id.desc())
    .limit(literal_column("1"))
)
_HAS_CUT_OFF_CALL = exists().where(STEPS.c.run == _run.id, STEPS.c.state == "unknown", STEPS.c.ended_at.is_(None))
_RESUMABLE = select(_run.id).where(_run.state.in_(("paused", "lost")), ~_HAS_CUT_OFF_CALL).order_by(_run.updated_at)
_READY = _RESUMABLE.where(_run.ready)
_READY_OR_LOST = _RESUMABLE.where(or_(_run.ready, _run.state == "lost"))


def find(tx: Transaction, run_id: str, *, lock: bool = False) -> RunRow | None:
    return tx.row(RunRow, _BY_ID_LOCKED if lock else _BY_ID, run=run_id)


def get(tx: Transaction, run_id: str, *, lock: bool = False) -> RunRow:
    """Raises `NotFound`. Whoever changes a run, or a step that waits, locks the run's row first."""
    if (row := find(tx, run_id, lock=lock)) is None:
        raise NotFound(f"there is no run {run_id}; `cc2 runs` lists them")
    return row


def live_on_thread(tx: Transaction, thread: str) -> RunRow | None:
    return tx.row(RunRow, _BY_LIVE_THREAD, thread=thread)


def status(tx: Transaction, run_id: str) -> RunStatusRow | None:
    return tx.row(RunStatusRow, _STATUS, run=run_id)


def live_statuses(tx: Transaction) -> list[RunStatusRow]:
    return tx.rows(RunStatusRow, _LIVE_STATUSES)


def members(tx: Transaction, run_id: str) -> dict[str, str]:
    """The revision of each member of a coalition's run."""
    return dict(tx.all(_MEMBERS, run=run_id))


def last_certificate_on_thread(tx: Transaction, thread: str) -> str | None:
    reference: str | None = tx.value(_LAST_CERTIFICATE, thread=thread)
    return reference


def due_for_resume(tx: Transaction, *, include_lost: bool) -> list[str]:
    """The ids of the answered runs, longest waiting first. A run with a cut-off call to settle is never due."""
    return tx.values(_READY_OR_LOST if include_lost else _READY)


def search(
    tx: Transaction,
    *,
    states: Collection[str] | None,
    live_only: bool,
    kind: str | None,
    agent: str | None,
    revision: str | None,
    generation: int | None,
    thread_id: str | None,
    thread_start: str | None,
    user_ids: Collection[str] | None,
    ids: Collection[str] | None,
    from_id: str | None,
    before: str | None,
    limit: int,
) -> list[RunRow]:
    """The newest runs that match each filter that is not None. `agent` and `revision` also match members.

    `kind` says whether `agent` names an agent or a coalition.
    """
    filters = {
        "states": None if states is None else list(states),
        "kind": kind,
        "agent": agent,
        "revision": revision,
        "generation": generation,
        "thread_id": thread_id,
        "thread_start": thread_start,
        "user_ids": None if user_ids is None else list(user_ids),
        "ids": None if ids is None else list(ids),
        "from_id": from_id,
        "before": before,
    }
    given = {name: value for name, value in filters.items() if value is not None}
    queries = _search_queries(frozenset(given), live_only, members=kind != "coalition")
    rows = {row for query in queries for row in tx.rows(RunRow, query, limit=limit, **given)}
    return sorted(rows, key=lambda row: row.id, reverse=True)[:limit]


_THREAD_START = func.substr(_run.thread_id, 1, func.length(bindparam("thread_start"))) == bindparam("thread_start")
_CONDITIONS = {
    "states": _run.state.in_(bindparam("states", expanding=True)),
    "user_ids": _run.user_id.in_(bindparam("user_ids", expanding=True)),
    "ids": _run.id.in_(bindparam("ids", expanding=True)),
    # The subquery reads only the index of threads.
    "thread_start": _run.id.in_(select(_run.id).where(_run.thread_id.is_not(None), _THREAD_START)),
    "from_id": _run.id >= bindparam("from_id"),
    "before": _run.id < bindparam("before"),
}


@cache
def _search_queries(filters: frozenset[str], live_only: bool, *, members: bool) -> list[Select[Any]]:
    """The query for an agent's own runs and, when an agent is given, the one for its coalitions' runs."""

    def matching(query: Select[Any], table: Table, *columns: str) -> Select[Any]:
        return query.where(*(table.c[name] == bindparam(name) for name in columns if name in filters))

    query = matching(_ROWS, RUNS, "generation", "thread_id").limit(bindparam("limit"))
    query = query.where(*(condition for name, condition in _CONDITIONS.items() if name in filters))
    if live_only:
        # Few runs are live, so this keeps the database from walking all of an agent's runs or a coalition's pins.
        query = query.where(_run.id.in_(select(_run.id).where(_IS_LIVE)))
    own = matching(query, RUNS, "kind", "agent", "revision").order_by(_run.id.desc())
    as_member = matching(query.join(PINS, PINS.c.run == _run.id), PINS, "agent", "revision").order_by(PINS.c.run.desc())
    return [own, as_member] if members and "agent" in filters else [own]


# Changing a run's state

_INSERT = insert_missing(RUNS)
_INSERT_MEMBER = insert_row(PINS)
_DELETE_MEMBERS = PINS.delete().where(PINS.c.run == bindparam("run"))
_CLAIM = (
    update(RUNS)
    .where(_IS_THE_RUN)
    .values(_parameters("state", "ready", "worker", "epoch", "lease_until", "updated_at"))
)
_RELEASE = (
    update(RUNS)
    .where(_IS_HELD, _run.state == bindparam("was"))
    .values(_parameters("state", "live_thread", "output", "error", "updated_at", "ended_at"))
    .values(epoch=_run.epoch + literal_column("1"), lease_until=None)
)
_REQUEST_CANCEL = update(RUNS).where(_IS_THE_RUN).values(_parameters("state", "error", "updated_at"))
_SET_TRACEPARENT = update(RUNS).where(_IS_THE_RUN).values(_parameters("traceparent"))
_SET_READY = update(RUNS).where(_IS_THE_RUN, _run.runtime != GUARD).values(ready=True)


def insert(tx: Transaction, row: RunRow) -> bool:
    """False, with nothing written, when the thread already has a live run."""
    return bool(tx.run(_INSERT, **row._asdict()))


def insert_members(tx: Transaction, run_id: str, revisions: Mapping[str, str]) -> None:
    tx.run_many(_INSERT_MEMBER, [{"run": run_id, "agent": name, "revision": each} for name, each in revisions.items()])


def set_members(tx: Transaction, run_id: str, revisions: Mapping[str, str]) -> None:
    tx.run(_DELETE_MEMBERS, run=run_id)
    insert_members(tx, run_id, revisions)


def claim(tx: Transaction, run_id: str, *, epoch: int, worker: str, lease_until: float | None) -> None:
    """Gives a paused or lost run, whose row the caller has locked, to a worker."""
    lease = {"worker": worker, "epoch": epoch, "lease_until": lease_until}
    tx.run(_CLAIM, run=run_id, state="running", ready=False, updated_at=tx.now(), **lease)


def release(
    tx: Transaction,
    run_id: str,
    *,
    epoch: int,
    was: str,
    state: str,
    thread: str | None,
    output: str = "null",
    error: str | None = None,
    may_have_progress: bool = True,
    may_have_checkpoints: bool = True,
) -> bool:
    """Ends any lease on the run and sets its state, if it still has that epoch and the state `was`.

    The run keeps `thread`. With None the run is over, and the progress and checkpoints of its own are deleted.
    """
    now = tx.now()
    changes = {"state": state, "live_thread": thread, "output": output, "error": error, "updated_at": now}
    if not tx.run(_RELEASE, run=run_id, held=epoch, was=was, ended_at=now if thread is None else None, **changes):
        return False
    if thread is None and may_have_progress:
        progress.forget(tx, run_id)
    if thread is None and may_have_checkpoints:
        checkpoints.forget_run(tx, run_id)
    return True


def request_cancel(tx: Transaction, run_id: str, cause: str) -> None:
    """Marks a running run as `cancelling`, for its worker to stop."""
    tx.run(_REQUEST_CANCEL, run=run_id, state="cancelling", error=cause, updated_at=tx.now())


def set_traceparent(tx: Transaction, run_id: str, traceparent: str) -> None:
    tx.queue(_SET_TRACEPARENT, run=run_id, traceparent=traceparent)


def set_ready(tx: Transaction, run_id: str) -> None:
    """Marks a paused or lost run for any worker to resume. No worker resumes a guard."""
    tx.run(_SET_READY, run=run_id)


# Leases

_EXPIRED = select(_run.id).where(_IS_LIVE, _run.lease_until < bindparam("now"))
_RENEW = update(RUNS).where(_IS_HELD).values(lease_until=bindparam("until"))
_FENCE = (
    update(RUNS)
    .where(_IS_HELD, _run.state == literal_column("'running'"))
    .values(last_certificate=bindparam("follows"), updated_at=bindparam("now"))
    # A write that had to wait must not shorten a lease that has been renewed since.
    .values(lease_until=case((_run.lease_until > bindparam("until"), _run.lease_until), else_=bindparam("until")))
)
_FENCE_UNLESS_REVOKED = _FENCE.where(NOT_REVOKED)
_FENCE_UNLESS_INDEXED = _FENCE_UNLESS_REVOKED.where(NOT_INDEXED)


def with_expired_lease(tx: Transaction) -> list[str]:
    return tx.values(_EXPIRED, now=tx.now())


def renew_leases(tx: Transaction, held: Iterable[tuple[str, int]], until: float | None) -> None:
    """`held` are run ids with their epochs. Rows are taken in one order, so that two writers cannot deadlock."""
    tx.run_many(_RENEW, [{"run": run_id, "held": epoch, "until": until} for run_id, epoch in sorted(held)])


def write_while_held(
    run_id: str,
    *,
    epoch: int,
    last_certificate: str | None,
    now: float,
    lease_until: float | None,
    unless_revoked: tuple[str, str] | None = None,
    unless_indexed: bool = False,
) -> FencedWrite:
    """Begins a write that renews the lease, and applies only while the run is `running` at that epoch.

    `unless_revoked` is an agent and a tool. The write does not apply if either has been revoked or, with
    `unless_indexed`, if an index that threads share takes in their calls.
    """
    fence = {"run": run_id, "held": epoch, "follows": last_certificate, "now": now, "until": lease_until}
    if unless_revoked is None:
        return FencedWrite(_FENCE, fence)
    fence["actor"], fence["tool"] = unless_revoked
    statement = _FENCE_UNLESS_INDEXED if unless_indexed else _FENCE_UNLESS_REVOKED
    return FencedWrite(statement, fence, shared_lock=registry_state.LOCK)


# Deleting old runs

_CUTOFF = select(_run.id).order_by(_run.id.desc()).limit(1).offset(bindparam("keep"))
_CALLS = EVENTS.alias("calls")
_LONGEST_WINDOW = select(func.max(SHARED_INDEXES.c.seconds)).scalar_subquery()
_STILL_COUNTS = exists().where(_CALLS.c.thread == _run.id, _CALLS.c.at >= bindparam("now") - _LONGEST_WINDOW)
_IS_OLD = and_(_run.id <= bindparam("cutoff"), _run.live_thread.is_(None), ~_STILL_COUNTS)
_OPEN_STEPS = STEPS.alias("open_steps")
_IS_FINISHED = and_(
    _run.state == literal_column("'completed'"),
    _run.runtime != GUARD,
    ~exists().where(_OPEN_STEPS.c.run == _run.id, _OPEN_STEPS.c.open_since.is_not(None)),
)
_IS_UNNEEDED = and_(_IS_OLD, or_(_run.thread_id.is_(None), _IS_FINISHED))
_OLD_UNNAMED_THREADS = select(_run.id).where(_IS_OLD, _run.thread_id.is_(None))
_OF_THREADS = (EVENTS, THREADS, THREAD_SECRETS, THREAD_INDEXES, INDEX_ENTRIES)
_DELETE_OLD = (
    *(delete(table).where(table.c.thread.in_(_OLD_UNNAMED_THREADS)) for table in _OF_THREADS),
    *(delete(table).where(table.c.run.in_(select(_run.id).where(_IS_UNNEEDED))) for table in (STEPS, PINS, NOTICES)),
    delete(RUNS).where(_IS_UNNEEDED),
)


def delete_old(tx: Transaction, keep: int) -> None:
    """Deletes the ended runs that are older than the newest `keep`, with their steps and unnamed threads.

    A run on a named thread stays if it did not complete or has a call to settle, as the thread's next run needs those.
    So does a guard, whose calls' ids stay taken. One with no thread stays while a rule across threads may count
    its calls.
    """
    if (cutoff := tx.value(_CUTOFF, keep=keep)) is not None:
        for statement in _DELETE_OLD:
            tx.run(statement, cutoff=cutoff, now=tx.now())
