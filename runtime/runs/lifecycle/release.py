"""Letting go of a run: what the store is told when the run pauses or ends."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import and_, bindparam, delete, exists, literal_column, or_, select, update

from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.calls.values.storable import bounded_text, readable
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.run_tables import EVENTS, PINS, RUNS, STEPS, THREADS
from cc2.runtime.store.secret_tables import THREAD_SECRETS
from cc2.runtime.store.statements import Statement
from cc2.runtime.store.store import Store
from cc2.runtime.store.transactions import Transaction

from ..leases.expiry import lose
from ..stored.encrypted import column_text
from ..stored.rows import (
    awaited_steps,
    cut_off_steps,
    open_in_unnamed_threads,
    open_steps,
    release_run,
    run_row,
    withdraw_steps,
)
from .acquire import RunClaim, holder_of

KEPT_IN_MEMORY = 1000

_SET_READY = Statement(update(RUNS).where(RUNS.c.id == bindparam("run")).values(ready=True))
_CUTOFF = Statement(select(RUNS.c.id).order_by(RUNS.c.id.desc()).limit(1).offset(KEPT_IN_MEMORY))
_OLD = (RUNS.c.id <= bindparam("cutoff"), RUNS.c.live_thread.is_(None))
# The next run on a thread may need the results of one that did not complete, or a call whose outcome is unknown.
_OPEN = STEPS.alias("open_steps")
_FINISHED = and_(
    RUNS.c.state == literal_column("'completed'"),
    ~exists().where(_OPEN.c.run == RUNS.c.id, _OPEN.c.open_since.is_not(None)),
)
_SPARE = (*_OLD, or_(RUNS.c.thread_id.is_(None), _FINISHED))
_UNNAMED = select(RUNS.c.id).where(*_OLD, RUNS.c.thread_id.is_(None))
_TRIM = (
    *(Statement(delete(table).where(table.c.thread.in_(_UNNAMED))) for table in (EVENTS, THREADS, THREAD_SECRETS)),
    Statement(delete(STEPS).where(STEPS.c.run.in_(select(RUNS.c.id).where(*_SPARE)))),
    Statement(delete(PINS).where(PINS.c.run.in_(select(RUNS.c.id).where(*_SPARE)))),
    Statement(delete(RUNS).where(*_SPARE)),
)


class Release(NamedTuple):
    """`undo` puts a resumed run back as it was found, since its engine never started."""

    state: str
    output: str = "null"
    error: str | None = None
    undo: bool = False


def release_claim(
    tx: Transaction, ticket: RunClaim, closing: Release, again: bool
) -> tuple[str | None, list[StepRecord]]:
    """The state that the run is left in, or None if it is no longer ours, and the steps that wait for a person."""
    run_id, state = ticket.run_id, closing.state
    if state == "lost" and not closing.undo:
        if (row := run_row(tx, run_id, lock=True)).epoch == ticket.epoch:
            lose(tx, row, closing.error or "")
        return None, []
    stays = state in ("paused", "lost")
    ending = {"thread": ticket.thread if stays else None, "output": closing.output, "error": closing.error}
    if not release_run(tx, run_id, epoch=ticket.epoch, was="running", state=state, **ending):  # type: ignore[arg-type]
        row = run_row(tx, run_id, lock=True)
        if again and row.epoch == ticket.epoch + 1 and row.state == state:
            return state, awaited_steps(tx, run_id)
        state, stays = "cancelled", False
        if not release_run(tx, run_id, epoch=ticket.epoch, was="cancelling", state=state, thread=None, error=row.error):
            return None, []
    if stays:
        if closing.undo and ticket.earlier.ready:
            set_ready(tx, run_id)
        return state, awaited_steps(tx, run_id)
    if ticket.steps or ticket.pin.team is not None:
        withdraw_steps(tx, run_id, completed=state == "completed")
    if state == "failed":
        pin = ticket.pin
        about: dict[str, Any] = {"agent": pin.name, "revision": pin.revision, "generation": pin.generation}
        sentence = f"run {run_id} of {pin.identity} failed: {closing.error}"
        certificates.append(tx, kind="run", outcome="failed", sentence=sentence, run=run_id, **about)
    return state, []


def complete_unwritten(store: Store, ticket: RunClaim, closing: Release) -> bool:
    """While its row is in the backlog, the run has made no call and nobody has cancelled it."""
    if ticket.unwritten is None or store.backlog is None or closing.state != "completed" or store.closed:
        return False
    (row, receipt), now = ticket.unwritten, time.time()
    changes = {"state": "completed", "live_thread": None, "output": closing.output, "updated_at": now, "ended_at": now}
    return store.backlog.amend(row, changes, receipt)


def set_ready(tx: Transaction, run_id: str) -> None:
    tx.run(_SET_READY, run=run_id)


def ready_after_answer(tx: Transaction, row: Any, asked: StepRecord) -> None:
    """Marks the thread's live run for a worker, if it was waiting for this step of the run in `row`.

    A run goes on past a call that timed out, so it waits for that only when it has tried to repeat it.
    """
    if row.thread_id is None and asked.state == "unknown":
        for step in open_in_unnamed_threads(tx, "waiting", row.agent, row.tenant_id, row.user_id):
            if asked.id in step.unknown_outcomes and not cut_off_steps(tx, step.run):
                set_ready(tx, step.run)
    if (live := holder_of(tx, row.thread_id or row.id)) is None or cut_off_steps(tx, live.id):
        return
    own = live.id == row.id and (asked.state == "waiting" or asked.holds_run)
    if own or any(asked.id in step.unknown_outcomes for step in open_steps(tx, live.id)):
        set_ready(tx, live.id)


def stored_output(ticket: RunClaim, output: Any) -> str:
    """Of a conversation only the last message is kept here, as the engine's checkpoints hold the rest."""
    if isinstance(output, Mapping) and isinstance(messages := output.get("messages"), list):
        output = {**output, "messages": [_summary(message) for message in messages[-1:]]}
    return column_text(bounded_text(ticket.masks.shown(readable(output), ticket.masks.inputs))[0], ticket.key)


def _summary(message: Any) -> Any:
    return (
        {"type": getattr(message, "type", None), "content": message.content} if hasattr(message, "content") else message
    )


def trim(tx: Transaction) -> None:
    """Keeps a store in memory from growing with the number of runs."""
    if (cutoff := tx.value(_CUTOFF)) is not None:
        for statement in _TRIM:
            tx.run(statement, cutoff=cutoff)
