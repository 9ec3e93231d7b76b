"""Runs and steps, read from the store alone. Call `leases.mark_lost` first to see dead workers' runs as lost."""

from collections import Counter
from dataclasses import replace
from typing import Any, get_args

from sqlalchemy import Select, bindparam, func, select

from cc2.errors import BadInput, NotFound
from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.store.run_tables import PINS, RUNS, STEPS
from cc2.runtime.store.statements import Statement
from cc2.runtime.store.transactions import Transaction

from ..lifecycle.acquire import holder_of
from .encrypted import for_people
from .records import LIVE_STATES, Run, RunState
from .rows import find_step, open_steps, run_row, thread_of, to_run, to_steps

STATES = ("live", *get_args(RunState))

_IS_LIVE = RUNS.c.live_thread.is_not(None)
_IS_OPEN = STEPS.c.open_since.is_not(None)
_LIVE = Statement(select(RUNS.c.state, RUNS.c.generation).where(_IS_LIVE))
_OPEN_COUNT = Statement(select(func.count()).where(_IS_OPEN))
_OPEN_CALLED = Statement(select(STEPS).where(_IS_OPEN, STEPS.c.call_id == bindparam("call")))
_IS_RUN = Statement(select(RUNS.c.id).where(RUNS.c.id == bindparam("id")))


def runs(
    tx: Transaction,
    *,
    state: str | None = None,
    agent: str | None = None,
    revision: str | None = None,
    generation: int | None = None,
    thread_id: str | None = None,
    before: str | None = None,
    limit: int = 50,
) -> list[Run]:
    """Newest first. `agent` and `revision` also match the members of a coalition's run."""
    if state is not None and state not in STATES:
        raise BadInput(f"no run can be {state}; the states are {', '.join(STATES)}")
    query = _matching(select(RUNS), RUNS, generation=generation, thread_id=thread_id)
    if state is not None:
        query = query.where(RUNS.c.state.in_(LIVE_STATES) if state == "live" else RUNS.c.state == state)
    if before is not None:
        query = query.where(RUNS.c.id < before)
    if state in ("live", *LIVE_STATES):
        # Few runs are live, so the database is kept from walking all of an agent's runs or a coalition's pins.
        query = query.where(RUNS.c.id.in_(select(RUNS.c.id).where(_IS_LIVE)))
    own = _matching(query, RUNS, agent=agent, revision=revision)
    rows = tx.all(own.order_by(RUNS.c.id.desc()).limit(limit))
    if agent is not None:
        joined = _matching(query.join(PINS, PINS.c.run == RUNS.c.id), PINS, agent=agent, revision=revision)
        rows += tx.all(joined.order_by(PINS.c.run.desc()).limit(limit))
    newest = sorted({row.id: row for row in rows}.items(), reverse=True)[:limit]
    return [to_run(tx, row) for _, row in newest]


def _matching(query: Select[Any], table: Any, **wanted: object) -> Select[Any]:
    return query.where(*(table.c[name] == value for name, value in wanted.items() if value is not None))


def run(tx: Transaction, run_id: str) -> Run:
    return to_run(tx, run_row(tx, run_id))


def ready_after(tx: Transaction, answered: StepRecord) -> str | None:
    """The run that can go on now that the step has been answered: its own, or a later one on its thread."""
    live = holder_of(tx, run(tx, answered.run).thread)
    return live.id if live is not None and to_run(tx, live).ready else None


def live_counts(tx: Transaction) -> dict[str, int]:
    return dict.fromkeys(LIVE_STATES, 0) | Counter(row.state for row in tx.all(_LIVE))


def holders(tx: Transaction) -> dict[int, int]:
    """How many live runs hold each generation."""
    return dict(Counter(row.generation for row in tx.all(_LIVE)))


def steps(tx: Transaction, run: str, *, after: int | None = None, limit: int | None = 500) -> list[StepRecord]:
    """In order. `after` is the `number` of the last step of the previous page."""
    thread = thread_of(run_row(tx, run))
    query = select(STEPS).where(STEPS.c.run == run, STEPS.c.number > (after or 0))
    return _shown(tx, thread, to_steps(tx, tx.all(query.order_by(STEPS.c.number, STEPS.c.created_at).limit(limit))))


def step(tx: Transaction, step_id: str) -> StepRecord:
    if (found := find_step(tx, step_id)) is None:
        raise NotFound(f"there is no call {step_id}; `cc2 runs` lists those that wait")
    return found if found.result is None else _shown(tx, thread_of(run_row(tx, found.run)), [found])[0]


def _shown(tx: Transaction, thread: str, found: list[StepRecord]) -> list[StepRecord]:
    results = for_people(tx, thread, [each.result for each in found])
    return [replace(each, result=result) for each, result in zip(found, results, strict=True)]


def named_step(tx: Transaction, name: str, state: str = "waiting") -> StepRecord:
    """A step by its id; or the only one that waits in the run of that id, or under that id of the engine's.

    Where some of those are in `state`, the others are not meant.
    """
    if find_step(tx, name) is not None:
        return step(tx, name)
    is_run = tx.value(_IS_RUN, id=name) is not None
    candidates = open_steps(tx, name) if is_run else to_steps(tx, tx.all(_OPEN_CALLED, call=name)) if name else []
    candidates = [each for each in candidates if each.state == state] or candidates
    if len(candidates) > 1:
        listed = "".join(f"\n  {each.id}  {each.sentence}" for each in candidates[:20])
        raise BadInput(f"{name} could mean any of {len(candidates)} calls; name one:{listed}")
    if is_run and not candidates:
        raise NotFound(f"nothing in run {name} waits for a person")
    return candidates[0] if candidates else step(tx, name)


def waiting(tx: Transaction, run: str | None = None, *, limit: int | None = 100) -> list[StepRecord]:
    """What waits for a person, oldest first."""
    if run is not None:
        return open_steps(tx, run)[:limit]
    return to_steps(tx, tx.all(select(STEPS).where(_IS_OPEN).order_by(STEPS.c.open_since).limit(limit)))


def waiting_count(tx: Transaction) -> int:
    return int(tx.value(_OPEN_COUNT))
