"""The SQL that finds threads, and puts one thread's runs, messages and steps in the order in which they happened."""

from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from sqlalchemy import ColumnElement, Select, bindparam, exists, func, literal_column, or_, select, tuple_

from ..statements import select_fields, storable_text
from ..tables import EVENTS, RUNS, STEPS, is_erased
from ..transactions import Transaction
from .runs import GUARD
from .threads import EventRow

# Entries of the same moment come in this order.
EntryKind: TypeAlias = Literal["run_started", "said", "step", "run_ended"]
KINDS: tuple[EntryKind, ...] = get_args(EntryKind)


class EntryKey(NamedTuple):
    """An entry's place on its thread. `rank` is its kind's in `KINDS`, and `number` is a step's or a message's."""

    time: float
    rank: int
    run: str
    number: int


class ThreadEntryRow(NamedTuple):
    """`id` is that of the run or the step, and is empty for a message."""

    key: EntryKey
    id: str

    @property
    def kind(self) -> EntryKind:
        return KINDS[self.key.rank]


class PartyRow(NamedTuple):
    """The runs that one agent or coalition has made on a thread for one user."""

    kind: str
    agent: str
    user_id: str | None
    tenant_id: str | None
    runs: int
    started_at: float
    updated_at: float


_run, _step, _event = RUNS.c, STEPS.c, EVENTS.c
_THREAD: ColumnElement[str] = bindparam("thread")
# A run that was given no thread has one of its own, named after the run.
_IS_ON_THREAD = or_(_run.thread_id == _THREAD, (_run.id == _THREAD) & _run.thread_id.is_(None))
_STEPS_ON_THREAD = _step.run.in_(select(_run.id).where(_IS_ON_THREAD))
_NOTHING: ColumnElement[Any] = literal_column("''")
_ZERO: ColumnElement[Any] = literal_column("0")

# Of each kind: its time, run, number and id, and which rows are the thread's.
_SOURCES: dict[EntryKind, tuple[ColumnElement[Any], ...]] = {
    "run_started": (_run.started_at, _run.id, _ZERO, _run.id, _IS_ON_THREAD),
    "said": (_event.said_at, _NOTHING, _event.position, _NOTHING, _event.thread == _THREAD),
    "step": (_step.created_at, _step.run, _step.number, _step.id, _STEPS_ON_THREAD),
    # That a guard was closed in good order says nothing.
    "run_ended": (
        *(_run.ended_at, _run.id, _ZERO, _run.id),
        _IS_ON_THREAD & or_(_run.runtime != GUARD, _run.error.is_not(None)),
    ),
}


def entries(
    tx: Transaction,
    thread: str,
    beyond: EntryKey | None,
    *,
    backwards: bool,
    limit: int,
    kinds: tuple[EntryKind, ...] = KINDS,
) -> list[ThreadEntryRow]:
    """The entries that come next after a key, or next before it, nearest first. With no key, those at that end."""
    given = {"thread": thread, "limit": limit, **(beyond._asdict() if beyond else {})}
    found = [
        ThreadEntryRow(EntryKey(time, KINDS.index(kind), run, number), identifier)
        for kind in kinds
        for time, run, number, identifier in tx.all(_entries(kind, beyond is not None, backwards), **given)
    ]
    return sorted(found, reverse=backwards)[:limit]


@cache
def _entries(kind: EntryKind, has_key: bool, backwards: bool) -> Select[Any]:
    time, run, number, identifier, is_on_thread = _SOURCES[kind]
    query = select(time, run.label("of_run"), number.label("place"), identifier.label("entry"))
    query = query.where(is_on_thread, time.is_not(None))
    if has_key:
        key = tuple_(time, literal_column(str(KINDS.index(kind))), run, number)
        given = tuple_(*(bindparam(name) for name in EntryKey._fields))
        # The second condition follows from the first, and lets an index of times be used.
        near: ColumnElement[float] = bindparam("time")
        query = query.where(key < given, time <= near) if backwards else query.where(key > given, time >= near)
    order = [each for each in (time, run, number) if each is not _NOTHING and each is not _ZERO]
    return query.order_by(*(each.desc() if backwards else each for each in order)).limit(bindparam("limit"))


_MESSAGES = select_fields(EventRow, EVENTS).where(
    _event.thread == _THREAD, _event.position.in_(bindparam("positions", expanding=True))
)
_HAS_MESSAGE = select(
    exists().where(_event.thread == _THREAD, _event.said_at.between(bindparam("since"), bindparam("until")))
)
_PARTIES = (
    select(_run.kind, _run.agent, _run.user_id, _run.tenant_id)
    .add_columns(func.count(), func.min(_run.started_at), func.max(_run.updated_at))
    .where(_IS_ON_THREAD)
    .group_by(_run.kind, _run.agent, _run.user_id, _run.tenant_id)
    .order_by(func.min(_run.started_at))
)
_CALLS_BY_STATE = select(_step.state, func.count()).where(_STEPS_ON_THREAD, _step.kind == "call").group_by(_step.state)
# Few steps are open. This condition can use no index of runs, so the database starts from the open steps.
_OPEN_STEPS = (
    select(_step.id)
    .join(RUNS, _run.id == _step.run)
    .where(_step.open_since.is_not(None), func.coalesce(_run.thread_id, _run.id) == _THREAD)
    .order_by(_step.open_since)
    .limit(bindparam("limit"))
)


def messages(tx: Transaction, thread: str, positions: list[int]) -> list[EventRow]:
    return tx.rows(EventRow, _MESSAGES, thread=thread, positions=positions) if positions else []


def has_message(tx: Transaction, thread: str, *, since: float, until: float) -> bool:
    return bool(tx.value(_HAS_MESSAGE, thread=thread, since=since, until=until))


def parties(tx: Transaction, thread: str) -> list[PartyRow]:
    return tx.rows(PartyRow, _PARTIES, thread=thread)


def calls_by_state(tx: Transaction, thread: str) -> dict[str, int]:
    return dict(tx.all(_CALLS_BY_STATE, thread=thread))


def open_step_ids(tx: Transaction, thread: str, *, limit: int) -> list[str]:
    return tx.values(_OPEN_STEPS, thread=thread, limit=limit)


def latest_runs(
    tx: Transaction, *, containing: str | None, user: str | None, agent: str | None, before: str | None, limit: int
) -> list[str]:
    """The id of the newest matching run of each named thread that is not erased. `containing` is part of its name."""
    later = RUNS.alias("later")
    query = select(_run.id).where(_run.thread_id.is_not(None), ~is_erased(_run.thread_id))
    newer = exists().where(later.c.thread_id == _run.thread_id, later.c.id > _run.id)
    for name, value in (("user_id", user), ("agent", agent)):
        if value is not None:
            # `concat` keeps the database to the indexes of named threads, where an agent's runs may be mostly unnamed.
            query = query.where(_run[name].concat("") == storable_text(value))
            newer = newer.where(later.c[name].concat("") == storable_text(value))
    if containing is not None:
        query = query.where(_run.thread_id.icontains(storable_text(containing), autoescape=True))
    if before is not None:
        query = query.where(_run.id < storable_text(before))
    return tx.values(query.where(~newer).order_by(_run.id.desc()).limit(limit))
