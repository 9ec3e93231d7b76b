"""Summaries of runs, steps and certificates for the dashboard."""

from typing import Any, NamedTuple

from sqlalchemy import CompoundSelect, bindparam, func, literal_column, select, union_all

from ..statements import select_fields
from ..tables import PINS, RUNS, STEPS
from ..transactions import Transaction


class PinnedRevisionRow(NamedTuple):
    kind: str
    agent: str
    revision: str
    generation: int
    id: str


class PinningRunRow(NamedTuple):
    generation: int
    id: str
    agent: str
    revision: str
    state: str
    ready: bool
    started_at: float


_IS_LIVE = RUNS.c.live_thread.is_not(None)
_PINNED: CompoundSelect[Any] = union_all(
    select_fields(PinnedRevisionRow, RUNS).where(_IS_LIVE),
    select(literal_column("'agent'"), PINS.c.agent, PINS.c.revision, RUNS.c.generation, RUNS.c.id)
    .join(RUNS, RUNS.c.id == PINS.c.run)
    .where(PINS.c.run.in_(select(RUNS.c.id).where(_IS_LIVE))),
)
_ranked = (
    select_fields(PinningRunRow, RUNS)
    .add_columns(func.row_number().over(partition_by=RUNS.c.generation, order_by=RUNS.c.id).label("place"))
    .where(_IS_LIVE)
    .subquery()
)
_OLDEST_LIVE = (
    select(*(_ranked.c[name] for name in PinningRunRow._fields))
    .where(_ranked.c.place <= bindparam("most"))
    .order_by(_ranked.c.id)
)
_OPEN_STEPS = (
    select(STEPS.c.id)
    .where(STEPS.c.open_since.is_not(None))
    .order_by(STEPS.c.open_since, STEPS.c.id)
    .limit(bindparam("most"))
    .offset(bindparam("skip"))
)
_recent_steps = (
    select(STEPS.c.actor, STEPS.c.tool, STEPS.c.kind, STEPS.c.state)
    .where(STEPS.c.run == bindparam("run"))
    .order_by(STEPS.c.number.desc())
    .limit(bindparam("recent"))
    .subquery()
).c
_TOOLS_CALLED = (
    select(_recent_steps.tool)
    .where(_recent_steps.actor == bindparam("actor"), _recent_steps.kind == "call", _recent_steps.state != "denied")
    .distinct()
)


def pinned_revisions(tx: Transaction) -> list[PinnedRevisionRow]:
    """One row for each revision that each live run holds: its own, and those of a coalition's members."""
    return tx.rows(PinnedRevisionRow, _PINNED)


def oldest_live_runs(tx: Transaction, per_generation: int) -> list[PinningRunRow]:
    return tx.rows(PinningRunRow, _OLDEST_LIVE, most=per_generation)


def tools_called(tx: Transaction, run: str, actor: str, *, recent: int) -> list[str]:
    """Those of the agent's calls in the run's last `recent` steps. A model may have made up one that was denied."""
    return tx.values(_TOOLS_CALLED, run=run, actor=actor, recent=recent)


def open_step_ids(tx: Transaction, *, skip: int, limit: int) -> list[str]:
    """The steps that wait for a person, oldest first."""
    return tx.values(_OPEN_STEPS, most=limit, skip=skip)
