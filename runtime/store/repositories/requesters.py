"""The SQL of a run's `requesters`: the people other than its user who have had a part in it.

The column has a line break before and after each name, as no name holds one.
"""

from collections.abc import Iterable

from sqlalchemy import String, bindparam, exists, func, select, update

from ..tables import RUNS, STEPS
from ..transactions import Transaction
from .runs import RunRow

_SCAN_SECONDS = 600

_run = RUNS.c
_ON_THREAD = (
    select(_run.user_id, _run.requesters)
    .where(_run.thread_id == bindparam("thread"), _run.started_at <= bindparam("until"))
    .distinct()
)
_SET = update(RUNS).where(_run.id == bindparam("run")).values(requesters=bindparam("names"))
_WITHOUT = func.replace(_run.requesters, bindparam("line", type_=String), "\n")
_FORGET = (
    update(RUNS)
    .where(
        _run.requesters != _WITHOUT,
        _run.live_thread.is_(None),
        ~exists().where(STEPS.c.run == _run.id, STEPS.c.state.in_(("waiting", "approved"))),
    )
    .values(requesters=_WITHOUT)
)


def as_column(names: Iterable[str | None], user: str | None) -> str | None:
    others = sorted(set(filter(None, names)) - {user})
    return "\n".join(["", *others, ""]) if others else None


def names_in(column: str | None) -> tuple[str, ...]:
    return tuple(filter(None, (column or "").split("\n")))


def on_thread(tx: Transaction, thread: str, *, until: float) -> set[str]:
    """The users and other requesters of the runs that had begun on the thread by then."""
    rows = tx.all(_ON_THREAD, thread=thread, until=until)
    return {name for user, others in rows for name in (user, *names_in(others)) if name}


def add(tx: Transaction, row: RunRow, names: Iterable[str | None]) -> RunRow:
    """The caller must have locked the row."""
    if (column := as_column([*names_in(row.requesters), *names], row.user_id)) != row.requesters:
        tx.run(_SET, run=row.id, names=column)
    return row._replace(requesters=column)


def forget(tx: Transaction, name: str) -> None:
    """Takes the name out of every run that has ended and has no call left to approve."""
    tx.allow(_SCAN_SECONDS)
    tx.run(_FORGET, line=f"\n{name}\n")
