"""Step 6 of a guard's call: one transaction stores how it ended, in whichever process hears of that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cc2.errors import Refused
from cc2.runtime.calls import (
    CallResult,
    Completion,
    RunningCall,
    StepChanges,
    StepRecord,
    ToolEnd,
    ToolReturn,
    completion_of,
    dumps,
    outcome_entry,
    readable,
    same_form,
)
from cc2.runtime.gate import Outcome
from cc2.runtime.observability import MASK
from cc2.runtime.store import certificates
from cc2.runtime.store.repositories import runs

from ..dispatch import outcome_write
from ..leases import current_row
from ..pins import Pin
from ..stored import find_step, ready_after_answer, save_step
from .decisions import GuardDecision, decision_on
from .journal import GuardJournal

# Who is named as having settled a call that is completed after its time limit.
CALLER = "its caller"


class EndedCall(NamedTuple):
    """How a call ended. With the decision that allowed it come its `arguments`, and the `secrets` among them."""

    call_id: str
    end: ToolEnd
    arguments: Mapping[str, Any] | None = None
    secrets: Sequence[Any] = ()


class StoredOutcome(NamedTuple):
    """A completed call. It has no `result` if it had been completed before.

    `violation` says that it reported a fact which it may not, and `indexed` that a shared index may take it in.
    """

    decision: GuardDecision
    step: StepRecord
    pin: Pin | None = None
    result: CallResult | None = None
    violation: str | None = None
    indexed: bool = False


def store_outcome(journal: GuardJournal, ended: EndedCall) -> StoredOutcome:
    tx, step = journal.tx, journal.own_step(ended.call_id)
    if step.state not in ("running", "unknown"):
        return _completed_before(step, ended)
    journal.read(pin_of(journal, step), step.run)
    if step.state == "running":
        journal.record_endings(but=step.id)
        completion, running = _completion(journal, step, ended)
        prepared = outcome_write(journal.claim, outcome_entry(journal.caller, running, completion), tx.now())
        if journal.apply(prepared):
            return _stored(journal, prepared.step, completion)
    # It has been cut off, and is in the inbox. Whoever settles a step locks its run's row first.
    row = current_row(tx, step.run)
    step = find_step(tx, step.id) or step
    if step.state != "unknown":
        return _completed_before(step, ended)
    # The tool has answered after all, so nothing remains for a person to find out.
    known = replace(step, notes=step.notes._replace(message=None, reported_status=None))
    completion, _ = _completion(journal, known, ended)
    if completion.event is None or completion.changes["state"] not in ("returned", "failed"):
        return StoredOutcome(decision_on(step), step)
    sentence = f"{CALLER} reported late that {step.tool} {completion.changes['state']}"
    changes: StepChanges = {"sentence": sentence, "facts": completion.event.changes, "reviewer": CALLER}
    settled = known.changed(tx.now(), **(changes | completion.changes))
    data = {"step": step.id, "state": settled.state, "answers": step.certificate, "reviewer": CALLER, "reason": ""}
    data |= {"call_id": step.call_id, "tool": step.tool}
    certificates.append(
        tx,
        kind="answer",
        outcome="settled",
        sentence=sentence,
        data={**data, "arguments": step.arguments, "facts": settled.facts},
        agent=step.actor,
        revision=step.revision,
        generation=row.generation,
        run=step.run,
    )
    save_step(tx, settled)
    ready_after_answer(tx, row, step)
    return _stored(journal, settled, completion)._replace(indexed=False)


def pin_of(journal: GuardJournal, step: StepRecord) -> Pin:
    """The pin on which the step was last judged."""
    head, pin = journal.head, journal.guard.pin
    if head is not None and pin is not None and (head.run, head.generation) == (step.run, pin.generation):
        return pin
    row = runs.get(journal.tx, step.run)
    return journal.services.pins.at(journal.tx, row.generation, row.kind, row.agent)


def _completion(journal: GuardJournal, step: StepRecord, ended: EndedCall) -> tuple[Completion, RunningCall]:
    caller = journal.caller
    if ended.secrets:
        caller = replace(caller, masker=caller.masker.meeting(ended.secrets))
    arguments = step.arguments if ended.arguments is None else ended.arguments
    running = RunningCall(step=step, arguments=arguments, member=step.actor if caller.history.team else None)
    return completion_of(caller, running, ended.end), running


def _stored(journal: GuardJournal, step: StepRecord, completion: Completion) -> StoredOutcome:
    assert journal.view is not None
    pin, indexed = journal.claim.pin, step.tool in journal.view.indexed
    if not isinstance(result := completion.result, CallResult):
        return StoredOutcome(decision_on(step), step, pin, indexed=indexed)
    decision = decision_on(step, result=result.value, extra=result.extra)
    return StoredOutcome(decision, step, pin, result, completion.violation, indexed)


def _completed_before(step: StepRecord, ended: EndedCall) -> StoredOutcome:
    """A repeat of the same report changes nothing, so that a caller who has lost the answer may send it again."""
    if step.notes.due_at is None:
        raise Refused(f"the call {step.call_id} cannot be completed, as it was never allowed: it is {step.state}")
    if not isinstance(end := ended.end, ToolReturn) or end.failed:
        agrees = step.state != "returned"
    else:
        value = end.value.value if isinstance(end.value, Outcome) else end.value
        is_kept_in_part = step.notes.result_truncated or MASK in dumps(step.result)
        agrees = step.state == "returned" and (is_kept_in_part or same_form(readable(value), step.result))
    if not agrees:
        how = f"settled by {step.reviewer}" if step.ended_at and step.notes.reported_status else "completed"
        raise Refused(f"the call {step.call_id} has already been {how}, with another outcome")
    return StoredOutcome(decision_on(step), step)
