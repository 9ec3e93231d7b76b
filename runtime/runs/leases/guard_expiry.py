"""Ends guards, and cuts off their calls that nobody has completed. The caller must have locked the guard's row."""

from typing import Any

from cc2.runtime.calls import MAY_HAVE_TAKEN_EFFECT, StepRecord
from cc2.runtime.store import Transaction, certificates
from cc2.runtime.store.repositories import guards, notices, runs, steps
from cc2.runtime.store.repositories.runs import RunRow

from ..stored import notice_of, outcome_columns, to_steps


def time_out_calls(tx: Transaction, run_id: str) -> None:
    """Gives each call of the guard that is past its time limit an unknown outcome."""
    for step in to_steps(tx, guards.running_calls(tx, run_id)):
        if (due_at := step.notes.due_at or 0) < tx.now():
            _cut_off(tx, step, f"{step.tool} was not completed within {round(due_at - step.updated_at, 2):g} s")


def abandon(tx: Transaction, row: RunRow) -> None:
    """Ends a guard whose lease has run out. One that belongs to no process has only been idle."""
    if row.worker is None:
        return end_guard(tx, row, "completed")
    cause = f"its process {row.worker} stopped answering"
    for step in to_steps(tx, guards.running_calls(tx, row.id)):
        _cut_off(tx, step, f"{step.tool} was never completed, as {cause}")
    return end_guard(tx, row, "abandoned", cause)


def end_guard(tx: Transaction, row: RunRow, state: str, error: str | None = None, *, output: str = "null") -> None:
    """Releases the guard's pin. Its calls belong to its thread, and stay as they are."""
    kept = {"may_have_progress": False, "may_have_checkpoints": False}
    runs.release(
        tx, row.id, epoch=row.epoch, was=row.state, state=state, thread=None, output=output, error=error, **kept
    )
    if state == "failed":
        about: dict[str, Any] = {"agent": row.agent, "revision": row.revision, "generation": row.generation}
        sentence = f"the guard {row.id} of {row.agent}@{row.revision} failed: {error}"
        certificates.append(tx, kind="run", outcome="failed", sentence=sentence, run=row.id, **about)


def _cut_off(tx: Transaction, step: StepRecord, cause: str) -> None:
    message = f"{cause}. {MAY_HAVE_TAKEN_EFFECT}"
    notes = step.notes._replace(message=message, reported_status="timed_out")
    unknown = step.changed(tx.now(), state="unknown", sentence=message, notes=notes)
    # Fenced by the step's version, as the call may be completed at this very moment.
    if steps.write_outcome(step.id, outcome_columns(unknown, None), version=step.version).apply(tx):
        notices.add(tx, notice_of(unknown))
