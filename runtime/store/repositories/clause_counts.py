"""The SQL of what each clause has made of each call, and of the counts of that over time."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sqlalchemy import BigInteger, bindparam, delete, func, literal_column, select, text, tuple_, update

from ..statements import insert_row, select_fields, upsert_row
from ..tables import CLAUSE_COUNTS, CLAUSE_MARKS, CLAUSES, RUNS, STEPS
from ..transactions import Transaction


class ClauseRow(NamedTuple):
    """A clause that has judged a call. `behavior` is set if one of the holder's behaviors has it."""

    id: str
    holder_kind: str
    holder: str
    behavior: str | None
    text: str
    first_judged: float
    last_fired: float | None


class Mark(NamedTuple):
    """One call in one figure of one clause, dated by the verdict `certificate`. `answer` is that of its answer."""

    clause: str
    figure: str
    time: float
    certificate: str
    step: str | None
    answer: str | None = None


class CountKey(NamedTuple):
    """A figure of a clause over the `span` seconds from `start`."""

    clause: str
    span: int
    start: int
    figure: str


# Clauses

_SOME_CLAUSES = select_fields(ClauseRow, CLAUSES).where(CLAUSES.c.id.in_(bindparam("ids", expanding=True)))
_LAST_FIRED = select(CLAUSES.c.id, CLAUSES.c.last_fired)
_FIRST_JUDGED = select(func.min(CLAUSES.c.first_judged))
_SAVE_CLAUSE = upsert_row(CLAUSES)
# A statement takes only so many parameters.
_AT_A_TIME = 10_000


def clauses(tx: Transaction, ids: Collection[str]) -> dict[str, ClauseRow]:
    wanted = list(ids)
    parts = (wanted[start : start + _AT_A_TIME] for start in range(0, len(wanted), _AT_A_TIME))
    return {row.id: row for part in parts for row in tx.rows(ClauseRow, _SOME_CLAUSES, ids=part)}


def last_fired(tx: Transaction) -> dict[str, float | None]:
    return dict(tx.queue(_LAST_FIRED).rows())


def first_judged(tx: Transaction) -> float | None:
    time: float | None = tx.value(_FIRST_JUDGED)
    return time


def save_clauses(tx: Transaction, rows: Iterable[ClauseRow]) -> None:
    tx.run_many(_SAVE_CLAUSE, [row._asdict() for row in rows])


# Marks

_mark = CLAUSE_MARKS.c
_MARKS = select_fields(Mark, CLAUSE_MARKS)
_OF_STEPS = _mark.step.in_(bindparam("steps", expanding=True))
_IN_FIGURE = (_mark.clause == bindparam("clause"), _mark.figure == bindparam("figure"))
_IN_RANGE = (*_IN_FIGURE, _mark.time >= bindparam("since"), _mark.time < bindparam("until"))
_NEWEST = (
    _MARKS.where(
        *_IN_FIGURE,
        _mark.time >= bindparam("since"),
        tuple_(_mark.time, _mark.certificate) < tuple_(bindparam("until"), bindparam("before")),
    )
    .order_by(_mark.time.desc(), _mark.certificate.desc())
    .limit(bindparam("most"))
)
_COUNT = select(func.count()).where(*_IN_RANGE)
_MARKS_OF_STEPS = _MARKS.where(_OF_STEPS)
_FORGET = update(CLAUSE_MARKS).where(_OF_STEPS).values(step=None)
_ADD = insert_row(CLAUSE_MARKS)
_REMOVE = delete(CLAUSE_MARKS).where(
    *_IN_FIGURE, _mark.time == bindparam("time"), _mark.certificate == bindparam("certificate")
)


def marks_of_steps(tx: Transaction, steps: Collection[str]) -> list[Mark]:
    return tx.rows(Mark, _MARKS_OF_STEPS, steps=list(steps)) if steps else []


def newest_marks(
    tx: Transaction, clause: str, figure: str, *, since: float, before: tuple[float, str], most: int
) -> list[Mark]:
    """`before` is a time and a certificate."""
    return tx.rows(
        Mark, _NEWEST, clause=clause, figure=figure, since=since, until=before[0], before=before[1], most=most
    )


def count_marks(tx: Transaction, clause: str, figure: str, *, since: float, until: float) -> int:
    return int(tx.value(_COUNT, clause=clause, figure=figure, since=since, until=until))


def change_marks(tx: Transaction, removed: Iterable[Mark], added: Iterable[Mark]) -> None:
    tx.run_many(_REMOVE, [mark._asdict() for mark in removed])
    tx.run_many(_ADD, [mark._asdict() for mark in added])


def forget_steps(tx: Transaction, steps: Collection[str]) -> None:
    if steps:
        tx.run(_FORGET, steps=list(steps))


# The steps that marks name

_WAITING = select(STEPS.c.id).where(STEPS.c.open_since.is_not(None), STEPS.c.state == literal_column("'waiting'"))
# The other conditions can use no index, so the database starts from that of open steps.
_MARKS_OF_WAITING = _MARKS.where(
    _mark.step.in_(_WAITING),
    _mark.figure.concat("") == bindparam("figure"),
    _mark.clause.concat("").in_(bindparam("clauses", expanding=True)),
)
_WAITING_AMONG = select(STEPS.c.id).where(
    STEPS.c.id.in_(bindparam("steps", expanding=True)), STEPS.c.state == literal_column("'waiting'")
)
_THREADS = (
    select(STEPS.c.id, func.coalesce(RUNS.c.thread_id, RUNS.c.id))
    .join(RUNS, RUNS.c.id == STEPS.c.run)
    .where(STEPS.c.id.in_(bindparam("steps", expanding=True)))
)


def marks_of_waiting_steps(tx: Transaction, clauses: Collection[str], figure: str) -> list[Mark]:
    return tx.rows(Mark, _MARKS_OF_WAITING, clauses=list(clauses), figure=figure)


def waiting_among(tx: Transaction, steps: Collection[str]) -> set[str]:
    return set(tx.values(_WAITING_AMONG, steps=list(steps))) if steps else set()


def threads_of(tx: Transaction, steps: Collection[str]) -> dict[str, str]:
    """The thread of each of the steps that is still stored."""
    return dict(tx.all(_THREADS, steps=list(steps))) if steps else {}


# Counts

_count = CLAUSE_COUNTS.c
_ADD_TO_COUNT = text(
    "INSERT INTO cc2_clause_counts (clause, span, start, figure, calls)"
    " VALUES (:clause, :span, :start, :figure, :calls) ON CONFLICT (clause, span, start, figure)"
    " DO UPDATE SET calls = cc2_clause_counts.calls + excluded.calls"
)
_SINCE = bindparam("since", type_=BigInteger)
_counted = (
    select(
        _count.clause,
        _count.figure,
        ((_count.start - _SINCE) // bindparam("width", type_=BigInteger)).label("number"),
        _count.calls,
    )
    .where(
        _count.clause.in_(bindparam("clauses", expanding=True)),
        _count.span == bindparam("span"),
        _count.start >= _SINCE,
        _count.start < bindparam("until", type_=BigInteger),
    )
    .subquery()
).c
_SUMS = select(_counted.clause, _counted.figure, _counted.number, func.sum(_counted.calls)).group_by(
    _counted.clause, _counted.figure, _counted.number
)
_DROP_COUNTS = delete(CLAUSE_COUNTS).where(
    text("span < 86400"), _count.span == bindparam("span"), _count.start < bindparam("before")
)


def add_to_counts(tx: Transaction, changes: Mapping[CountKey, int]) -> None:
    tx.run_many(_ADD_TO_COUNT, [{**key._asdict(), "calls": calls} for key, calls in changes.items() if calls])


def sums(
    tx: Transaction, clauses: Collection[str], *, span: int, since: int, until: int, width: int
) -> list[tuple[str, str, int, int]]:
    """Each clause and figure, the number of an interval of `width` seconds from `since`, and the calls in that."""
    rows = tx.all(_SUMS, clauses=list(clauses), span=span, since=since, until=until, width=width)
    return [(clause, figure, int(number), int(calls)) for clause, figure, number, calls in rows]


def drop_counts(tx: Transaction, span: int, *, before: int) -> None:
    """For spans shorter than a day."""
    tx.run(_DROP_COUNTS, span=span, before=before)
