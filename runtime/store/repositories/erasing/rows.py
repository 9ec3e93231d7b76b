"""The SQL that removes what erased threads hold. Each statement is harmless if it is run again."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import String, and_, bindparam, delete, func, or_, select, tuple_, update

from ...hashing import thread_alias
from ...statements import select_fields
from ...tables import (
    CHECKPOINTS,
    DELIVERIES,
    EVENTS,
    INDEX_ENTRIES,
    NOTICES,
    PROGRESS,
    QUEUED_RUNS,
    REQUESTS,
    RUNS,
    SHARED_INDEXES,
    SNAPSHOTS,
    STEPS,
    THREAD_INDEXES,
    THREAD_SECRETS,
    THREADS,
    is_erased,
)
from ...transactions import Transaction
from ..call_events import erased_call_id
from ..requests import ERASED
from ..threads import EventRow
from . import erased_threads

_SCAN_SECONDS = 600

_run, _event, _entry, _queued = RUNS.c, EVENTS.c, INDEX_ENTRIES.c, QUEUED_RUNS.c
_NAMES, _IDS = (bindparam(name, type_=String, expanding=True) for name in ("names", "ids"))

# Runs, and the rows that name one

_BLANK_RUNS = (
    update(RUNS)
    .where(or_(_run.thread_id == bindparam("name"), and_(_run.id == bindparam("name"), _run.thread_id.is_(None))))
    .values(thread_id=bindparam("alias"), input="null", input_whole=False, output="null", requesters=None)
    .values(dict.fromkeys(("tenant_id", "outer_user", "outer_tenant", "outer_thread", "error", "traceparent")))
)
_BLANK_QUEUED = (
    update(QUEUED_RUNS)
    .where(_queued.run.in_(_IDS))
    .values(request=ERASED, start=None, error=None, user_id=None, tenant_id=None, thread_id=None)
)
_DELETE_THREADS = delete(THREADS).where(THREADS.c.thread.in_(_NAMES))
_RUN_IDS = select(_run.id).where(_run.thread_id.in_(_NAMES)).order_by(_run.id)
_OF_RUNS = (
    # Only after their certificates, since the text index takes those out by the words that it was given.
    update(RUNS).where(_run.id.in_(_IDS)).values(user_id=None),
    # The keys stay taken, so that a request which is made again runs nothing.
    update(REQUESTS).where(REQUESTS.c.run.in_(_IDS)).values(request=ERASED, details=None),
    _BLANK_QUEUED,
    *(delete(table).where(table.c.run.in_(_IDS)) for table in (PROGRESS, NOTICES, DELIVERIES)),
    delete(CHECKPOINTS).where(CHECKPOINTS.c.thread.in_(_IDS), CHECKPOINTS.c.kind == "run"),
)
_STEP_IDS = select(STEPS.c.id).where(STEPS.c.run.in_(_IDS))
_SOME_STEPS = delete(STEPS).where(STEPS.c.id.in_(_STEP_IDS.limit(bindparam("most"))))


def close_threads(tx: Transaction, threads: Collection[str]) -> None:
    """Blanks the threads' runs, which are found by their aliases from here on, and deletes the threads' own rows."""
    tx.run_many(_BLANK_RUNS, [{"name": name, "alias": thread_alias(name, tx.alias_key)} for name in threads])
    tx.run(_BLANK_QUEUED, ids=list(threads))
    tx.run(_DELETE_THREADS, names=list(threads))


def run_ids(tx: Transaction, threads: Collection[str]) -> list[str]:
    """Those on threads that have been closed."""
    return tx.values(_RUN_IDS, names=[thread_alias(name, tx.alias_key) for name in threads])


def step_ids(tx: Transaction, runs: Collection[str]) -> list[str]:
    return tx.values(_STEP_IDS, ids=list(runs))


def clear_runs(tx: Transaction, runs: Collection[str], *, most: int) -> bool:
    """Deletes that many of the runs' steps, and with the last of them all else that names the runs. True if done."""
    if tx.run(_SOME_STEPS, ids=list(runs), most=most) >= most:
        return False
    for statement in _OF_RUNS:
        tx.run(statement, ids=list(runs))
    return True


# Events, and the other rows that name a thread

_EVENTS = select_fields(EventRow, EVENTS).where(_event.thread.in_(_NAMES)).limit(bindparam("most"))
_CALLS_AFTER = (
    select_fields(EventRow, EVENTS)
    .where(_event.thread == bindparam("name"), _event.position > bindparam("after"), _event.call.is_not(None))
    .order_by(_event.position)
    .limit(bindparam("most"))
)
_FIRST_CALL_AT = select(func.min(_event.at + 0)).where(_event.thread.in_(_NAMES))
_DELETE_EVENT = delete(EVENTS).where(_event.thread == bindparam("name"), _event.position == bindparam("place"))
_DELETE_CALLS = delete(EVENTS).where(_event.call.in_(_IDS))
_OF_THREADS = tuple(
    delete(table).where(table.c.thread.in_(_NAMES))
    for table in (SNAPSHOTS, CHECKPOINTS, THREAD_SECRETS, THREAD_INDEXES)
)


def some_events(tx: Transaction, threads: Collection[str], *, most: int) -> list[EventRow]:
    return tx.rows(EventRow, _EVENTS, names=list(threads), most=most)


def call_events_after(tx: Transaction, thread: str, position: int, *, most: int) -> list[EventRow]:
    return tx.rows(EventRow, _CALLS_AFTER, name=thread, after=position, most=most)


def first_call_at(tx: Transaction, threads: Collection[str]) -> float | None:
    at: float | None = tx.value(_FIRST_CALL_AT, names=list(threads))
    return at


def delete_events(tx: Transaction, rows: Sequence[EventRow]) -> None:
    """Deletes the events, and every other event of their calls."""
    tx.run(_DELETE_CALLS, ids=list({row.call for row in rows if row.call}))
    tx.run_many(_DELETE_EVENT, [{"name": row.thread, "place": row.position} for row in rows if not row.call])


def clear_threads(tx: Transaction, threads: Collection[str]) -> None:
    for statement in _OF_THREADS:
        tx.run(statement, names=list(threads))


# Index entries


class NamedEntry(NamedTuple):
    """An index entry that still names a marked thread. It is `counted` if a window across threads may take it in."""

    index_id: str
    bucket: str
    at: int
    thread: str
    position: int
    counted: bool


_ENTRY_KEY = (_entry.index_id, _entry.bucket, _entry.at, _entry.thread)
_WINDOW = select(SHARED_INDEXES.c.seconds).where(SHARED_INDEXES.c.id == _entry.index_id).scalar_subquery()
# False for an index of one thread, which has no window here.
_IN_WINDOW = func.coalesce(_entry.at >= (bindparam("now") - _WINDOW) * 1_000_000, False)
_NAMED_ENTRIES = (
    select(*_ENTRY_KEY, _entry.position, _IN_WINDOW)
    .where(_entry.thread.in_(erased_threads.NAMES))
    .order_by(*_ENTRY_KEY)
    .limit(bindparam("most"))
)
_IS_THE_ENTRY = and_(*(column == bindparam(f"its_{column.name}") for column in _ENTRY_KEY))
_RENAME_ENTRY = update(INDEX_ENTRIES).where(_IS_THE_ENTRY).values(thread=bindparam("alias"), call=bindparam("erased"))
_DELETE_ENTRY = delete(INDEX_ENTRIES).where(_IS_THE_ENTRY)
_WINDOWS = select(SHARED_INDEXES.c.id, SHARED_INDEXES.c.seconds)
_EXPIRED_ENTRIES = (
    select(*_ENTRY_KEY)
    .where(is_erased(_entry.thread), _entry.index_id == bindparam("index"), _entry.at < bindparam("before"))
    .limit(bindparam("most"))
)
_EXPIRED_CALLS = (
    select_fields(EventRow, EVENTS)
    .where(is_erased(_event.thread), _event.at < bindparam("before"))
    .limit(bindparam("most"))
)


def named_entries(tx: Transaction, *, after: NamedEntry | None, most: int) -> list[NamedEntry]:
    """It may read every entry, as verdicts would pay for an index by thread."""
    tx.allow(_SCAN_SECONDS)
    page = _NAMED_ENTRIES if after is None else _NAMED_ENTRIES.where(tuple_(*_ENTRY_KEY) > tuple_(*after[:4]))
    return tx.rows(NamedEntry, page, now=tx.now(), most=most)


def clear_entries(tx: Transaction, entries: Sequence[NamedEntry]) -> None:
    """Takes the ids of thread and call out of the entries that are counted, and deletes the others."""
    renamed = [
        _key_of(each) | {"alias": alias, "erased": erased_call_id(alias, each.position)}
        for each in entries
        if each.counted and (alias := thread_alias(each.thread, tx.alias_key))
    ]
    tx.run_many(_RENAME_ENTRY, renamed)
    tx.run_many(_DELETE_ENTRY, [_key_of(each) for each in entries if not each.counted])


def _key_of(entry: Sequence[Any]) -> dict[str, Any]:
    return {f"its_{column.name}": value for column, value in zip(_ENTRY_KEY, entry, strict=False)}


class ExpiredRows(NamedTuple):
    """What was kept of erased calls for limits, and that no window reaches any more."""

    entries: list[tuple[Any, ...]]
    calls: list[EventRow]


def expired(tx: Transaction, *, longest_window: float, most: int) -> ExpiredRows:
    entries: list[tuple[Any, ...]] = []
    for index, seconds in tx.all(_WINDOWS):
        before = int(max(tx.now() - seconds, 0) * 1_000_000)
        entries += map(tuple, tx.all(_EXPIRED_ENTRIES, index=index, before=before, most=most - len(entries)))
    return ExpiredRows(entries, tx.rows(EventRow, _EXPIRED_CALLS, before=tx.now() - longest_window, most=most))


def delete_expired(tx: Transaction, found: ExpiredRows) -> None:
    tx.run_many(_DELETE_ENTRY, list(map(_key_of, found.entries)))
    delete_events(tx, found.calls)
