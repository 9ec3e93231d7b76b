"""The SQL of the indexes in which rules look up past calls, on one thread or across threads, and of their entries."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Select, String, bindparam, delete, exists, func, literal_column, or_, select, tuple_, update

from ..statements import insert_missing, insert_row, select_fields, upsert_row
from ..tables import EVENTS, INDEX_ENTRIES, INDEXED_TOOLS, KEY, REGISTRY, SHARED_INDEXES, THREAD_INDEXES, is_erased
from ..transactions import Transaction


class SharedIndexRow(NamedTuple):
    """An index of calls across threads. `definition` is JSON, and `filled_to` is None once it is built."""

    id: str
    definition: str
    fingerprint: str | None
    seconds: float
    shape: str
    filled_to: float | None
    read_at: float


class EntryRow(NamedTuple):
    """A call in an index. `at` is in microseconds, and `position` is that of the event with which the call began."""

    index_id: str
    bucket: str
    at: int
    thread: str
    position: int
    call: str
    shape: str
    sums: str | None


class CallsStatus(NamedTuple):
    """The current generation, the fingerprint of the store's key, and the time of the newest call."""

    generation: int
    fingerprint: str | None
    latest_at: float | None


# Shared indexes

_index, _tools = SHARED_INDEXES.c, INDEXED_TOOLS.c
_EVERY = literal_column("''", String)
_COVERS = (
    or_(_tools.agent == _EVERY, _tools.agent == bindparam("actor")),
    or_(_tools.tool == _EVERY, _tools.tool == bindparam("tool")),
)
_INDEXES = select_fields(SharedIndexRow, SHARED_INDEXES)
_THIS_INDEX = _index.id == bindparam("index")
_BY_ID = _INDEXES.where(_THIS_INDEX)
_COVERING = _INDEXES.where(_index.id.in_(select(_tools.index_id).where(*_COVERS)))
_STATUS = select(
    REGISTRY.c.generation,
    select(KEY.c.fingerprint).scalar_subquery(),
    select(func.max(EVENTS.c.at)).where(EVENTS.c.at <= bindparam("until")).scalar_subquery(),
)
_SAVE_INDEX = upsert_row(SHARED_INDEXES)
_COVER = insert_missing(INDEXED_TOOLS)
_MARK_READ = update(SHARED_INDEXES).where(_THIS_INDEX).values(read_at=bindparam("now"))
_SET_SHAPE = update(SHARED_INDEXES).where(_THIS_INDEX).values(shape=bindparam("usual"))
_DROP = (
    delete(SHARED_INDEXES).where(_THIS_INDEX),
    *(delete(table).where(table.c.index_id == bindparam("index")) for table in (INDEXED_TOOLS, INDEX_ENTRIES)),
)

# Read under a share of `registry_state.LOCK`, this stays true until the transaction ends.
NOT_INDEXED = ~exists().where(*_COVERS)


def status_and_covering(
    tx: Transaction, agents: Sequence[str], tool: str, *, until: float
) -> tuple[CallsStatus, list[SharedIndexRow]]:
    """The store's status, with no call later than `until`, and the indexes that take in the agents' calls of a tool."""
    status, covering = tx.queue(_STATUS, until=until), [tx.queue(_COVERING, actor=each, tool=tool) for each in agents]
    return CallsStatus(*status.rows()[0]), [SharedIndexRow(*row) for found in covering for row in found.rows()]


def find_shared(tx: Transaction, index_id: str) -> SharedIndexRow | None:
    return tx.row(SharedIndexRow, _BY_ID, index=index_id)


def all_shared(tx: Transaction) -> list[SharedIndexRow]:
    return tx.rows(SharedIndexRow, _INDEXES)


def save_shared(tx: Transaction, row: SharedIndexRow) -> None:
    tx.queue(_SAVE_INDEX, **row._asdict())


def cover(tx: Transaction, index_id: str, agents: Sequence[str] | None, tools: Sequence[str] | None) -> None:
    """Says which calls a shared index takes in. None stands for every agent, or every tool."""
    pairs = [(agent, tool) for agent in agents or [""] for tool in tools or [""]]
    tx.run_many(_COVER, [{"agent": agent, "tool": tool, "index_id": index_id} for agent, tool in pairs])


def mark_read(tx: Transaction, index_id: str, now: float) -> None:
    tx.queue(_MARK_READ, index=index_id, now=now)


def set_shape(tx: Transaction, index_id: str, shape: str) -> None:
    tx.queue(_SET_SHAPE, index=index_id, usual=shape)


def drop_shared(tx: Transaction, index_id: str) -> None:
    for statement in _DROP:
        tx.run(statement, index=index_id)


# Indexes of one thread

_POSITION = select(THREAD_INDEXES.c.position).where(
    THREAD_INDEXES.c.thread == bindparam("thread"), THREAD_INDEXES.c.index_id == bindparam("index")
)
_SAVE_POSITION = upsert_row(THREAD_INDEXES)


def position_on(tx: Transaction, thread: str, index_id: str) -> int:
    """How many of the thread's events the index has taken in."""
    return int(tx.value(_POSITION, thread=thread, index=index_id) or 0)


def save_position(tx: Transaction, thread: str, index_id: str, position: int) -> None:
    tx.queue(_SAVE_POSITION, thread=thread, index_id=index_id, position=position)


# Entries

_entry = INDEX_ENTRIES.c
_IN_INDEX = _entry.index_id == bindparam("index")
_ADD = insert_row(INDEX_ENTRIES)
_REMOVE = delete(INDEX_ENTRIES).where(
    _IN_INDEX, _entry.bucket == bindparam("bucket"), _entry.at == bindparam("at"), _entry.thread == bindparam("thread")
)
_ERASED_ENTRIES = select_fields(EntryRow, INDEX_ENTRIES).where(
    is_erased(_entry.thread),
    _entry.index_id.in_(bindparam("indexes", expanding=True)),
    _entry.at.between(bindparam("since"), bindparam("until")),
)
_NEXT_SHAPE = select(func.min(_entry.shape)).where(_IN_INDEX, _entry.shape > bindparam("after"))


class EntryRange(NamedTuple):
    """The entries of an index that have one bucket or one shape, from the time `since` on."""

    index_id: str
    column: Literal["bucket", "shape"]
    value: str
    since: int


@cache
def _page(column: str, newest_first: bool, continued: bool) -> Select[Any]:
    rows = select_fields(EntryRow, INDEX_ENTRIES).where(_IN_INDEX, _entry[column] == bindparam("value"))
    place, last = tuple_(_entry.at, _entry.thread), tuple_(bindparam("at"), bindparam("thread"))
    if continued:
        rows = rows.where(place < last if newest_first else place > last)
    order = (_entry.at.desc(), _entry.thread.desc()) if newest_first else (_entry.at, _entry.thread)
    return rows.where(_entry.at >= bindparam("since")).order_by(*order).limit(bindparam("most"))


def page(
    tx: Transaction, entries: EntryRange, *, newest_first: bool, most: int, after: EntryRow | None = None
) -> Callable[[], list[EntryRow]]:
    """Asks for the first entries of the range, or the next. The function that it returns waits for them."""
    place = {} if after is None else {"at": after.at, "thread": after.thread}
    statement = _page(entries.column, newest_first, after is not None)
    queued = tx.queue(statement, index=entries.index_id, value=entries.value, since=entries.since, most=most, **place)
    return lambda: [EntryRow(*row) for row in queued.rows()]


def other_shapes(tx: Transaction, index_id: str, shape: str) -> list[str]:
    """The shapes of the index's entries, but for this one. Each is found without reading the entries that have it."""
    below, above = (tx.queue(_NEXT_SHAPE, index=index_id, after=start) for start in ("", shape))
    found, following = [], below.rows()[0][0]
    while following is not None:
        if following == shape:
            following = above.rows()[0][0]
        else:
            found.append(following)
            following = tx.value(_NEXT_SHAPE, index=index_id, after=following)
    return found


def erased_entries(tx: Transaction, index_ids: Sequence[str], *, since: int, until: int) -> list[EntryRow]:
    return tx.rows(EntryRow, _ERASED_ENTRIES, indexes=list(index_ids), since=since, until=until)


def add_entry(tx: Transaction, row: EntryRow) -> None:
    tx.queue(_ADD, **row._asdict())


def remove_entry(tx: Transaction, index_id: str, bucket: str, at: int, thread: str) -> None:
    tx.queue(_REMOVE, index=index_id, bucket=bucket, at=at, thread=thread)
