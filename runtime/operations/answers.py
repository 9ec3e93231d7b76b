"""Answering a call that waits for a person: approve, deny and settle.

Each is one transaction with its certificate, and moves the step along the table in `calls.steps`. `known` holds the
secrets of the caller's harness, if it has one; without it, only those that the store can recognise are masked.
A `reviewer` that is only a name is one who has been stated, in no group.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cc2.compiler.semantics import plain
from cc2.errors import BadInput, Refused

from ..calls import Approval, NotAnApprover, Reviewer, StepChanges, StepRecord
from ..gate import BadReport, GateVerdict, Outcome
from ..observability import Redactor
from ..registry import Registry, Stale
from ..runs import (
    PinCache,
    current_row,
    end_after_answer,
    notice_of,
    reads,
    ready_after_answer,
    requesters_of,
    save_step,
)
from ..store import Store, Transaction, certificates, display
from ..store.repositories import notices, runs
from ..store.repositories.runs import RunRow
from .answer_edits import EditMode, edit_changes, storable
from .answer_forecasts import Forecast, forecast
from .answer_secrets import AnswerMasker


class Answered(NamedTuple):
    """A step as an answer left it, and the id of the answer's certificate."""

    step: StepRecord
    certificate: str


def approve(
    store: Store,
    step: str,
    *,
    arguments: Mapping[str, Any] | None = None,
    edit_mode: EditMode = "checked",
    facts: Mapping[str, bool] | None = None,
    reason: str,
    reviewer: str | Reviewer,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> Answered:
    """Adds an approval. With the last that its rules need, the call may go ahead, once the gate has judged it again.

    `arguments` replaces the call's own, and voids the earlier approvals.
    """
    reviewer = _as_reviewer(reviewer)
    with store.write() as tx:
        row, asked = _lock_open_step(tx, step, "waiting", expected_version)
        masker = AnswerMasker(tx, row, asked.actor, [reason, arguments], known)
        reason = masker.masked(reason)
        changes: StepChanges = {"facts": _given_facts(asked, facts or {})}
        changes |= edit_changes(asked, arguments, masker, edit_mode)
        sentence, changes = _approval(tx, row, asked, changes, reason, reviewer)
        if asked.certificate and tx.kind != "memory" and (shown := display.named(tx, asked.certificate)).damage:
            sentence += f", though its certificate is {shown.outcome}"
        return _record(tx, row, asked, "approved", sentence, reason, reviewer, changes)


def preview_approve(
    tx: Transaction,
    registry: Registry,
    step: StepRecord,
    arguments: Mapping[str, Any] | None = None,
    *,
    edit_mode: EditMode = "checked",
    reviewer: str | Reviewer = "a reviewer",
    expected_version: int | None = None,
) -> Forecast:
    """What would become of the call if it were approved now. It raises what `approve` would, and writes nothing."""
    row = runs.get(tx, step.run)
    _require_open(tx, row, step, "waiting", expected_version)
    edit = edit_changes(step, arguments, AnswerMasker(tx, row, step.actor, [arguments], None), edit_mode)
    _, changes = _approval(tx, row, step, edit, "", _as_reviewer(reviewer))
    return forecast(tx, registry, step, step.changed(tx.now(), **changes))


def outlook(tx: Transaction, registry: Registry, step: StepRecord) -> Forecast | None:
    """What will become of a call that has all its approvals and has yet to be judged again. None for any other step."""
    return forecast(tx, registry, step, step) if step.state == "approved" and step.kind == "call" else None


def _approval(
    tx: Transaction, row: RunRow, asked: StepRecord, changes: StepChanges, reason: str, reviewer: Reviewer
) -> tuple[str, StepChanges]:
    """The sentence of one more approval, and `changes` with what it adds to them."""
    edited, notes = "arguments" in changes, changes.get("notes", asked.notes)
    wait = asked.wait.restarted(asked.version + 1) if edited else asked.wait
    wait = wait.approved_by(reviewer, requesters_of(tx, row, asked), reason, tx.now(), edited=edited)
    subject = _subject(asked, changes.get("arguments", asked.arguments))
    sentence = f"{_signature(reviewer, asked)} approved {subject}"
    if edited:
        sentence += f", edited from {_subject(asked, asked.arguments)}"
    if wait.unmet:
        sentence += f", which still needs {wait.remaining}"
    else:
        changes = {**changes, "state": "approved"}
        notes = notes._replace(approval=Approval(reviewer.name, reason, any(each.edited for each in wait.given)))
    return sentence, {**changes, "notes": notes if asked.notes.wait is None else notes._replace(wait=wait)}


def deny(
    store: Store,
    step: str,
    *,
    reason: str,
    reviewer: str | Reviewer,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> Answered:
    """Refuses a waiting call, whatever approvals it has. The model is told why."""
    reviewer = _as_reviewer(reviewer)
    with store.write() as tx:
        row, asked = _lock_open_step(tx, step, "waiting", expected_version)
        if why := asked.wait.why_not_deny(reviewer, requesters_of(tx, row, asked)):
            raise NotAnApprover(f"only those who may approve the call may deny it, and {why}")
        reason = AnswerMasker(tx, row, asked.actor, [reason], known).masked(reason)
        sentence = f"{_signature(reviewer, asked)} denied {_subject(asked, asked.arguments)}"
        messages = " ".join(rule["message"] for rule in asked.details.get("rules", ()) if "message" in rule)
        cause = f"because: {messages}" if messages else f"under the rule {asked.rule}"
        message = with_reason(sentence, reason) + (f" (it waited {cause})" if asked.tool else "")
        changes: StepChanges = {"state": "refused", "notes": asked.notes._replace(message=message)}
        return _record(tx, row, asked, "refused", sentence, reason, reviewer, changes)


def settle(
    store: Store,
    step: str,
    *,
    happened: bool,
    result: Any = None,
    facts: Mapping[str, bool | float] | None = None,
    reason: str,
    reviewer: str | Reviewer,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> Answered:
    """Says whether a call of unknown outcome took effect.

    One that happened counts as returned. One that did not leaves the facts as they were, and stays charged.
    """
    reviewer = _as_reviewer(reviewer)
    if not happened and (result is not None or facts):
        raise BadInput("a call that did not happen has no result and no facts")
    with store.write() as tx:
        row, asked = _lock_open_step(tx, step, "unknown", expected_version)
        masker = AnswerMasker(tx, row, asked.actor, [reason, result], known)
        reason = masker.masked(reason)
        subject = _subject(asked, asked.arguments)
        if not happened:
            sentence = f"{reviewer.name} found that {subject} was cut off before it took effect"
            notes = asked.notes._replace(message=with_reason(sentence, reason))
            changes: StepChanges = {"state": "not_run", "facts": {}, "notes": notes}
            return _record(tx, row, asked, "settled", sentence, reason, reviewer, changes)
        gate = PinCache(Registry(store)).at(tx, row.generation, row.kind, row.agent).gate(asked.path)
        try:
            _, landed = gate.reported(asked.tool, Outcome(facts=facts or {}))
        except BadReport as error:
            raise BadInput(str(error)) from None
        storable("the result", result)
        changes = {"state": "returned", "result": masker.result(plain(result)), "facts": landed}
        changes["notes"] = asked.notes._replace(settled=True)
        sentence = f"{reviewer.name} found that {subject} took effect"
        answered = _record(tx, row, asked, "settled", sentence, reason, reviewer, changes)
        return answered._replace(step=reads.step(tx, asked.id))


def _lock_open_step(tx: Transaction, name: str, state: str, expected_version: int | None) -> tuple[RunRow, StepRecord]:
    """Locks the step's run, and refuses unless the step still waits in this state and version."""
    named = reads.named_step(tx, name, state)
    row = current_row(tx, named.run)
    step = reads.step(tx, named.id)
    _require_open(tx, row, step, state, expected_version)
    return row, step


def _require_open(tx: Transaction, row: RunRow, step: StepRecord, state: str, expected_version: int | None) -> None:
    if step.is_overdue(tx.now()) or step.has_expired:
        raise Stale(f"{step.id} does not wait for a person: it has expired, and is denied")
    if not step.open:
        state = f"it is {step.state.replace('_', ' ')}"
        if step.answer is not None:
            state = with_reason(f"it was already answered by {step.reviewer}, who {step.answer}", step.reason or "")
        raise Stale(f"{step.id} does not wait for a person: {state}")
    if step.state != state:
        advice = (
            "has an unknown outcome, so settle it" if step.state == "unknown" else "has not run, so approve or deny it"
        )
        raise Refused(f"{step.id} {advice}")
    if step.run != row.id:
        # Another guard took it over while this waited for the lock, which is thus on the wrong run.
        raise Stale(f"{step.id} has just been judged again; look again before answering")
    # Another person's approval changes nothing that this one has judged.
    unchanged_from = step.wait.version if state == "waiting" else step.version
    if expected_version is not None and not unchanged_from <= expected_version <= step.version:
        raise Stale(f"{step.id} has changed since it was shown; look again before answering")


def _given_facts(step: StepRecord, facts: Mapping[str, bool]) -> dict[str, bool]:
    needed = step.details.get("needs_facts", [])
    if spare := [name for name in facts if name not in needed]:
        raise BadInput(f"{step.id} does not ask about {', '.join(map(str, spare))}")
    if lacking := [name for name in needed if not isinstance(facts.get(name), bool)]:
        raise BadInput(
            f"approving {step.id} takes true or false for {', '.join(lacking)}, as in --fact {lacking[0]}=true"
        )
    return dict(facts)


def _record(
    tx: Transaction,
    row: RunRow,
    step: StepRecord,
    outcome: str,
    sentence: str,
    reason: str,
    reviewer: Reviewer,
    changes: StepChanges,
) -> Answered:
    """Saves the answered step with its certificate, and readies the run if nothing else holds it up."""
    asked, sentence = step, with_reason(sentence, reason)
    if "state" in changes:
        changes = {**changes, "sentence": sentence, "reviewer": reviewer.name, "reason": reason}
    elif step.tool:
        # A question that still waits keeps its sentence, which is all that it has to show.
        changes = {**changes, "sentence": sentence}
    if row.is_guard and row.id not in (notes := changes.get("notes", step.notes)).answered_in:
        changes = {**changes, "notes": notes._replace(answered_in=[*notes.answered_in, row.id])}
    step = step.changed(tx.now(), **changes)
    data = {"step": step.id, "state": step.state, "answers": step.certificate, "reason": reason, **reviewer.to_json()}
    call = {"call_id": step.call_id, "tool": step.tool, "arguments": step.arguments} if step.tool else {}
    issued = certificates.append(
        tx,
        kind="answer",
        outcome=outcome,
        sentence=sentence,
        data={**data, **call, "facts": step.facts},
        agent=step.actor,
        revision=step.revision or None,
        generation=row.generation,
        run=step.run,
        rule=step.rule,
    )
    save_step(tx, step)
    if not step.open:
        ready_after_answer(tx, row, asked)
        if row.is_guard and step.kind != "call":
            end_after_answer(tx, row, step)
    elif step.state == "waiting" and step.wait.version != asked.wait.version:
        # An edit has started the count again, so those who had approved must be told.
        notices.add(tx, notice_of(step))
    return Answered(step, issued.id)


def _as_reviewer(given: str | Reviewer) -> Reviewer:
    return given if isinstance(given, Reviewer) else Reviewer(given)


def _signature(reviewer: Reviewer, step: StepRecord) -> str:
    """Where a rule turns on who answers, the sentence says so if that has only been stated."""
    is_stated = reviewer.identity == "stated" and step.wait.has_terms
    return f"{reviewer.name} (stated, not signed in)" if is_stated else reviewer.name


def _subject(step: StepRecord, arguments: Mapping[str, Any]) -> str:
    return GateVerdict("allow", step.tool, arguments).subject if step.tool else f"“{step.sentence}”"


def with_reason(sentence: str, reason: str) -> str:
    return f"{sentence}: {reason}" if reason else sentence
