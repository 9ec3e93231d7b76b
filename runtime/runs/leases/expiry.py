"""Marks a run as lost when its lease has run out. Any process may do so, and it fences the run's last worker."""

from collections.abc import Collection

from cc2.runtime.calls import StepRecord
from cc2.runtime.store import Store, Transaction, certificates
from cc2.runtime.store.repositories import guards, notices, runs, steps
from cc2.runtime.store.repositories.runs import RunRow

from ..stored import find_steps, notice_of_loss, save_step, save_unknown, steps_in, withdraw_steps
from .approval_expiry import expire_steps
from .guard_expiry import abandon, time_out_calls


def mark_lost(store: Store) -> None:
    """Marks every run whose lease has run out, and each call that is past its time limit or its expiry.

    Mostly it only reads.
    """
    with store.lookup() as tx:
        expired = {*runs.with_expired_lease(tx), *guards.with_overdue_calls(tx), *steps.runs_with_overdue(tx)}
    for run_id in expired:
        with store.write() as tx:
            expire_steps(tx, current_row(tx, run_id))


def state_of(store: Store, run_id: str) -> str:
    """The run's state, once it has been marked as lost if its lease has run out."""
    with store.lookup() as tx:
        row = runs.get(tx, run_id)
    if row.lease_until is None or row.lease_until >= store.now():
        return row.state
    with store.write() as tx:
        return current_row(tx, run_id).state


def current_row(tx: Transaction, run_id: str) -> RunRow:
    """Locks the run's row and returns it, first marking the run as lost if its lease has run out."""
    row = runs.get(tx, run_id, lock=True)
    if row.is_guard:
        time_out_calls(tx, run_id)
    if row.lease_until is None or row.lease_until >= tx.now():
        return row
    if row.is_guard:
        abandon(tx, row)
    else:
        lose(tx, row, f"its worker {row.worker} stopped answering")
    return runs.get(tx, run_id)


def guards_running_calls(tx: Transaction, ids: Collection[str]) -> list[StepRecord]:
    """Those of the calls that guards are running, once any that is overdue or abandoned has been cut off."""
    for run_id in sorted({step.run for step in guards.not_under_way(tx, ids) if step.state == "running"}):
        current_row(tx, run_id)
    return [step for step in find_steps(tx, ids) if step.state == "running" and step.notes.due_at is not None]


def lose(tx: Transaction, row: RunRow, cause: str) -> None:
    """Takes the run from its worker. Its calls in flight get an unknown outcome, and a pending cancel takes effect."""
    running = steps_in(tx, row.id, "running")
    cut_off = [step for step in running if not step.delegates_to]
    # A delegating call has no effect of its own to doubt. It goes on from its callee's checkpoint.
    for step in (step for step in running if step.delegates_to):
        save_step(tx, step.changed(tx.now(), state="interrupted"))
    for step in cut_off:
        sentence = f"{step.tool} was cut off, so its outcome is unknown: {cause}"
        save_unknown(tx, step.changed(tx.now(), state="unknown", sentence=sentence))
    state, error = ("cancelled", row.error) if row.state == "cancelling" else ("lost", cause)
    thread = row.live_thread if state == "lost" else None
    runs.release(tx, row.id, epoch=row.epoch, was=row.state, state=state, thread=thread, output=row.output, error=error)
    if state == "cancelled":
        withdraw_steps(tx, row.id)
    else:
        notices.add(tx, notice_of_loss(row.id, row.epoch + 1, tx.now()))
    certificates.append(
        tx,
        kind="run",
        outcome="lost",
        sentence=f"run {row.id} of {row.agent} was lost: {cause}",
        data={"unknown_outcomes": [step.id for step in cut_off]},
        agent=row.agent,
        revision=row.revision or None,
        generation=row.generation,
        run=row.id,
    )
