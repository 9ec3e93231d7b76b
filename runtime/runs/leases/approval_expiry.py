"""Denies the steps that have waited past their `expires:`, in a run that no worker holds.

Nothing depends on this being prompt: an answer and a verdict each compare the deadline with the clock themselves.
"""

from cc2.runtime.calls import expiry_entry
from cc2.runtime.store import Transaction, certificates
from cc2.runtime.store.repositories import steps
from cc2.runtime.store.repositories.runs import RunRow

from ..stored import ready_after_answer, save_step, to_steps
from .guard_expiry import end_guard


def expire_steps(tx: Transaction, row: RunRow) -> None:
    """The caller must have locked the run's row."""
    # Its worker may be storing a verdict that it gave just before the deadline, and would overwrite the denial.
    if row.state in ("running", "cancelling") and not row.is_guard:
        return
    for step in to_steps(tx, steps.overdue(tx, row.id)):
        _, changes, decision, _ = expiry_entry(step)
        assert decision is not None
        call = {"call_id": step.call_id, "tool": step.tool, "arguments": step.arguments} if step.tool else {}
        issued = certificates.append(
            tx,
            kind=decision.kind,
            outcome=decision.outcome,
            sentence=decision.sentence,
            data={"step": step.id, "thread": row.thread, **decision.data, **call},
            agent=step.actor,
            revision=step.revision or None,
            generation=row.generation,
            run=row.id,
            rule=decision.rule,
        )
        changes = {**changes, "sentence": decision.sentence, "certificate": issued.id}
        save_step(tx, step.changed(tx.now(), **changes))
        ready_after_answer(tx, row, step)
        if row.is_guard and step.kind != "call":
            end_guard(tx, row, "failed", decision.sentence)
