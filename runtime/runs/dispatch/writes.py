"""Builds the fenced write for a journal entry: its step, its certificate, its events and any new secrets."""

from typing import NamedTuple

from cc2.runtime.calls import CertifiedDecision, JournalEntry, StepRecord
from cc2.runtime.gate import CallRestarted, CallStarted
from cc2.runtime.store import FencedWrite, certificates
from cc2.runtime.store.repositories import notices, runs, secrets, steps, threads

from ..claim import RunClaim
from ..stored import event_rows, notice_of, outcome_columns, secret_rows, step_row


class StepWrite(NamedTuple):
    """A write that is ready to commit, with what it stores: its entry, the changed step and a number of secrets.

    `last_certificate` is the thread's last once the write has been committed.
    """

    write: FencedWrite
    entry: JournalEntry
    step: StepRecord
    secret_count: int
    last_certificate: str | None = None


def entry_write(
    claim: RunClaim,
    entry: JournalEntry,
    last_certificate: str | None,
    now: float,
    lease_until: float | None,
    *,
    unless_revoked: bool,
    unless_indexed: bool = False,
) -> StepWrite:
    """A write that applies only while the claim holds and the run has not been cancelled.

    With `unless_indexed`, it charges no call that a shared index takes in.
    """
    changes, issued = entry.changes, None
    if (decision := entry.decision) is not None:
        issued = _certificate(claim, entry, decision, last_certificate, now)
        changes = {"sentence": decision.sentence, "rule": decision.rule, "certificate": issued.id, **changes}
        last_certificate = issued.reference
    step = entry.step.changed(now, **changes)
    write = runs.write_while_held(
        claim.run_id,
        epoch=claim.epoch,
        last_certificate=last_certificate,
        now=now,
        lease_until=lease_until,
        unless_revoked=(step.actor, step.tool) if unless_revoked else None,
        unless_indexed=unless_indexed and any(isinstance(event, CallStarted | CallRestarted) for event in entry.events),
    )
    if issued is not None:
        certificates.append_to(write, issued)
    steps.save_with(write, step_row(step, claim.key))
    if step.open and "state" in changes:
        notices.add_with(write, notice_of(step))
    return _with_thread_rows(claim, write, entry, step)._replace(last_certificate=last_certificate)


def outcome_write(claim: RunClaim, entry: JournalEntry, now: float) -> StepWrite:
    """A write of a call's outcome. The step's version is its fence, as losing a run changes every call in flight."""
    step = entry.step.changed(now, **entry.changes)
    write = steps.write_outcome(step.id, outcome_columns(step, claim.key), version=entry.step.version)
    if step.open:
        notices.add_with(write, notice_of(step))
    return _with_thread_rows(claim, write, entry, step)


def _with_thread_rows(claim: RunClaim, write: FencedWrite, entry: JournalEntry, step: StepRecord) -> StepWrite:
    threads.append_events_with(write, event_rows(claim.thread, claim.history, entry.events, claim.key))
    new_secrets = secret_rows(claim.thread, claim.masker.unsaved, claim.key)
    secrets.save_for_thread_with(write, new_secrets)
    return StepWrite(write, entry, step, len(new_secrets))


def _certificate(
    claim: RunClaim, entry: JournalEntry, decision: CertifiedDecision, follows: str | None, now: float
) -> certificates.IssuedCertificate:
    step = entry.step
    data = {"step": step.id, "thread": claim.thread, **decision.data}
    if step.tool:
        data["call_id"], data["tool"] = step.call_id, step.tool
        data["arguments"] = entry.changes.get("arguments", step.arguments)
    if step.parent:
        data["parent"], data["callers"] = step.parent, [call.agent for call in step.notes.callers]
    if claim.pin.team is not None:
        data["coalition"] = claim.pin.name
    portable = None if decision.actor is None else {"gates": data.pop("gates"), **decision.actor.citation}
    return certificates.issue(
        now,
        kind=decision.kind,
        outcome=decision.outcome,
        sentence=decision.sentence,
        data=data,
        agent=step.actor,
        revision=step.revision or None,
        generation=claim.pin.generation,
        run=claim.run_id,
        rule=decision.rule,
        follows=follows,
        portable=portable,
    )
