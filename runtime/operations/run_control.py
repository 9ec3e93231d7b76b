"""Steering a run: cancel it, ask a worker to resume it, or report a move of the opposition. Each is one transaction."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from cc2.errors import BadInput, Refused

from ..calls import StepRecord, step_id
from ..observability import MASK, Redactor
from ..registry import Stale
from ..runs import LIVE_STATES, Run, checked_name, current_row, cut_off_steps, reads, save_step, withdraw_steps
from ..store import KeyUnavailable, Store, Transaction, certificates
from ..store.repositories import runs, steps
from ..store.repositories.runs import RunRow
from .answer_edits import storable
from .answer_secrets import AnswerMasker
from .answers import with_reason
from .previews import ActionPreview


class RunUpdate(NamedTuple):
    """A run as an action left it, and the id of the action's certificate."""

    run: Run
    certificate: str


def cancel(
    store: Store,
    run: str,
    *,
    reason: str,
    reviewer: str,
    expected_state: str | None = None,
    known: Redactor | None = None,
) -> RunUpdate:
    """Ends a run, which starts no further call. A running one keeps its thread until its worker has stopped it."""
    with store.write() as tx:
        row = current_row(tx, run)
        _require_cancellable(row)
        if expected_state not in (None, row.state):
            raise Stale(f"run {run} is now {row.state}, not {expected_state}; look again before cancelling it")
        try:
            reason = AnswerMasker(tx, row, row.agent, [reason], known).masked(reason)
        except KeyUnavailable:
            # A run must be stoppable when its key is lost. The note cannot be checked, so it is not kept.
            reason = MASK
        cause = with_reason(f"cancelled by {reviewer}", reason)
        if row.state == "running" and not row.is_guard:
            runs.request_cancel(tx, run, cause)
        else:
            runs.release(tx, run, epoch=row.epoch, was=row.state, state="cancelled", thread=None, error=cause)
            withdraw_steps(tx, run)
        return _certify(tx, row, "cancelled", f"{reviewer} cancelled run {run} of {row.agent}", reason, reviewer)


def preview_cancel(tx: Transaction, run: Run) -> ActionPreview:
    _require_cancellable(run)
    in_flight = "A call in flight is cut off, and what it did may be unknown."
    if run.is_guard:
        in_flight = "A call that has been allowed goes on. To keep the program from opening another guard, revoke it."
    effects = [
        "The run starts no more calls, and cannot be resumed. What it has already done is not undone.",
        *([in_flight] if run.state == "running" else []),
        *(
            f"This is withdrawn, and never runs: {step.sentence}"
            if step.state == "waiting"
            else f"This must still be settled: {step.sentence}"
            for step in reads.waiting(tx, run.id)
        ),
        f"It releases {run.generation_id}, and its thread is free for a new run. No other run is touched.",
    ]
    return ActionPreview(effects=effects, expected={"expected_state": run.state})


def wake(store: Store, run: str, *, reason: str, reviewer: str) -> RunUpdate:
    """Asks any worker to resume a lost or paused run."""
    with store.write() as tx:
        row = current_row(tx, run)
        _require_wakeable(tx, row)
        reason = AnswerMasker(tx, row, row.agent, [reason], None).masked(reason)
        runs.set_ready(tx, run)
        return _certify(
            tx, row, "woken", f"{reviewer} asked for run {run} of {row.agent} to be resumed", reason, reviewer
        )


def preview_wake(tx: Transaction, run: Run) -> ActionPreview:
    _require_wakeable(tx, run)
    effects = [f"A worker resumes the run from its last checkpoint, on {run.identity}.", "No finished call runs again."]
    return ActionPreview(effects=effects, expected={})


def observe(store: Store, run: str, actor: str, move: str, *, facts: Mapping[str, bool] | None = None) -> StepRecord:
    """Queues a move of the opposition. Whether the program allows it is judged when the run reaches it."""
    actor, move = checked_name("an actor", actor) or "", checked_name("a move", move) or ""
    with store.write() as tx:
        row = current_row(tx, run)
        if row.kind != "coalition":
            raise BadInput(f"run {run} is of the agent {row.agent}, and only a coalition's run has an opposition")
        if row.live_thread is None:
            raise Refused(f"run {run} is {row.state}, so it takes no more moves")
        queued = StepRecord(
            id=step_id(run, os.urandom(16).hex()),
            run=run,
            kind="move",
            actor=actor,
            tool=move,
            number=steps.last_number(tx, run) + 1,
            details={"reported": storable("the facts", facts or {})},
        ).changed(tx.now(), state="queued", sentence=f"{actor} was seen to {move}")
        save_step(tx, queued)
        return queued


def _require_cancellable(run: Run | RunRow) -> None:
    if run.state not in LIVE_STATES or run.state == "cancelling":
        raise Refused(f"run {run.id} is already {run.state}")


def _require_wakeable(tx: Transaction, run: Run | RunRow) -> None:
    if run.is_guard:
        raise Refused(f"{run.id} is a guard, which no worker resumes: its own program asks for the call again")
    if run.state not in ("lost", "paused") or run.ready:
        raise Refused(f"run {run.id} is {'already waiting for a worker' if run.ready else run.state}")
    if unknown := cut_off_steps(tx, run.id):
        raise Refused(f"settle {unknown[0].id} first: nobody knows whether {unknown[0].tool} took effect")


def _certify(tx: Transaction, row: RunRow, outcome: str, sentence: str, reason: str, reviewer: str) -> RunUpdate:
    issued = certificates.append(
        tx,
        kind="run",
        outcome=outcome,
        sentence=with_reason(sentence, reason),
        data={"reviewer": reviewer, "reason": reason},
        agent=row.agent,
        revision=row.revision or None,
        generation=row.generation,
        run=row.id,
    )
    return RunUpdate(reads.run(tx, row.id), issued.id)
