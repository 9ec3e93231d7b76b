"""The SQL that finds the threads to erase, and whatever is still under way on them.

A run that was given no thread has one named after it, and so has a queued run that never started.
"""

import unicodedata
from collections.abc import Collection
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, String, and_, bindparam, exists, func, or_, select, union

from ...tables import CERTIFICATES, QUEUED_RUNS, RUNS, STEPS, is_erased
from ...transactions import Transaction
from ..requests import ERASED
from ..runs import GUARD

Owner: TypeAlias = Literal["user", "tenant", "thread"]

# A search reads every run.
_SEARCH_SECONDS = 600


class CandidateRun(NamedTuple):
    """A run on a thread that may be erased. `user` is its own, or else that of the run which started it."""

    id: str
    thread: str
    state: str
    is_live: bool
    is_guard: bool
    worker: str | None
    lease_until: float | None
    user: str | None
    updated_at: float
    last_step_at: float | None
    certificates: int


class UnfinishedCall(NamedTuple):
    """A call that waits, is approved or running, or has an unknown outcome."""

    id: str
    run: str
    state: str


class WaitingRun(NamedTuple):
    """A queued run that a worker may yet start, on the thread `thread_id` if it names one."""

    id: str
    thread_id: str | None


_run, _step, _queued = RUNS.c, STEPS.c, QUEUED_RUNS.c
_THREAD = func.coalesce(_run.thread_id, _run.id)
_NAMES = bindparam("names", type_=String, expanding=True)
_ON_THREADS = or_(_run.thread_id.in_(_NAMES), and_(_run.id.in_(_NAMES), _run.thread_id.is_(None)))
_NOT_ERASED = ~is_erased(_THREAD)
_NEVER_STARTED = (_queued.request != ERASED, ~exists().where(_run.id == _queued.run))

_RUNS = select(
    _run.id,
    _THREAD,
    _run.state,
    _run.live_thread.is_not(None),
    _run.runtime == GUARD,
    _run.worker,
    _run.lease_until,
    func.coalesce(_run.user_id, _run.outer_user),
    _run.updated_at,
    select(func.max(_step.updated_at)).where(_step.run == _run.id).scalar_subquery(),
    select(func.count()).where(CERTIFICATES.c.run == _run.id).scalar_subquery(),
).where(_ON_THREADS)
_UNFINISHED_CALLS = select(_step.id, _step.run, _step.state).where(
    _step.run.in_(select(_run.id).where(_ON_THREADS)),
    or_(_step.open_since.is_not(None), _step.state.in_(("running", "approved"))),
    or_(_step.expires_at.is_(None), _step.expires_at > bindparam("now")),
)
_WAITING_RUNS = select(_queued.run, _queued.thread_id).where(
    _queued.start.is_not(None),
    _queued.queued_at >= bindparam("since"),
    or_(_queued.run.in_(_NAMES), _queued.thread_id.in_(_NAMES)),
)
_UNSTARTED = select(_queued.run).where(_queued.run.in_(_NAMES), *_NEVER_STARTED)
_BEGUN_BEFORE = union(
    select(_THREAD).where(_run.started_at < bindparam("time"), _NOT_ERASED),
    select(_queued.run).where(_queued.queued_at < bindparam("time"), *_NEVER_STARTED),
)


def spellings(user: str) -> set[str]:
    """The ways to encode a user's accents, which rules take for one user."""
    return {user, unicodedata.normalize("NFC", user), unicodedata.normalize("NFD", user)}


def threads_of(tx: Transaction, owner: Owner, name: str) -> list[str]:
    """The threads with a run of that user, tenant or thread, or with a run that such a run has started."""
    own: ColumnElement[str] = _THREAD if owner == "thread" else _run[f"{owner}_id"]
    names = spellings(name) if owner == "user" else {name}
    started = select(_THREAD).where(or_(own.in_(names), _run[f"outer_{owner}"].in_(names)), _NOT_ERASED)
    # A run that names another user or tenant, and no thread, is still part of the thread that started it.
    nested = select(_THREAD).where(_run.outer_thread.in_(started.correlate(None)), _NOT_ERASED)
    queued = select(_queued.run).where(_queued[f"{owner}_id"].in_(names), *_NEVER_STARTED)
    tx.allow(_SEARCH_SECONDS)
    return sorted(tx.values(union(started, nested, queued)))


def threads_begun_before(tx: Transaction, time: float) -> list[str]:
    tx.allow(_SEARCH_SECONDS)
    return sorted(tx.values(_BEGUN_BEFORE, time=time))


def threads_ending_in(tx: Transaction, end: str, *, limit: int) -> list[str]:
    tx.allow(_SEARCH_SECONDS)
    return tx.values(
        select(_run.thread_id).where(_run.thread_id.endswith(end, autoescape=True)).distinct().limit(limit)
    )


def runs_on(tx: Transaction, threads: Collection[str]) -> list[CandidateRun]:
    return tx.rows(CandidateRun, _RUNS, names=list(threads))


def unfinished_calls(tx: Transaction, threads: Collection[str]) -> list[UnfinishedCall]:
    """One that is past its expiry can never run, and is left out."""
    return tx.rows(UnfinishedCall, _UNFINISHED_CALLS, names=list(threads), now=tx.now())


def waiting_runs(tx: Transaction, threads: Collection[str], *, since: float) -> list[WaitingRun]:
    return tx.rows(WaitingRun, _WAITING_RUNS, names=list(threads), since=since)


def unstarted_runs(tx: Transaction, threads: Collection[str]) -> list[str]:
    """Those of the threads that are named after a queued run which has not started."""
    return tx.values(_UNSTARTED, names=list(threads))
