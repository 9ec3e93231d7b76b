"""What an operator does to runs. Each is one transaction with its certificate.

`known` are the secrets of the caller's harness, if it has one. Without one, those that the store can recognise count.
"""

import os
from collections.abc import Mapping
from typing import Any

from cc2.compiler.semantics.values import plain
from cc2.errors import BadInput, Refused

from ..calls.steps import Approval, StepChanges, StepRecord
from ..calls.values.identity import step_id
from ..calls.values.storable import MAX_STORED_BYTES, dumps, jsonable
from ..gate.thread.events import Outcome
from ..gate.thread.reports import BadReport, split_outcome
from ..gate.verdicts import Verdict
from ..observability.redaction import MASK, Redactor
from ..registry.errors import Stale
from ..registry.registry import Registry
from ..runs.leases.expiry import current_row
from ..runs.lifecycle.acquire import checked_name
from ..runs.pins import PinCache
from ..runs.stored import reads
from ..runs.stored.records import Run
from ..runs.stored.steps import cut_off_steps, ready_after_answer, save_step, withdraw_steps
from ..store.audit import certificates
from ..store.keys import KeyUnavailable
from ..store.repositories import runs, steps
from ..store.repositories.runs import RunRow
from ..store.store import Store
from ..store.transactions import Transaction
from .answer_secrets import AnswerCheck


def approve(
    store: Store,
    step: str,
    *,
    arguments: Mapping[str, Any] | None = None,
    facts: Mapping[str, bool] | None = None,
    reason: str,
    reviewer: str,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> StepRecord:
    """`arguments` replaces the call's own. One that it leaves out is dropped, unless the tool requires it."""
    with store.write() as tx:
        row, asked = _open_step(tx, step, "waiting", expected_version)
        check = AnswerCheck(tx, row, asked.actor, [reason, arguments], known)
        reason = check.masked(reason)
        changes: StepChanges = {"state": "approved", "facts": _given_facts(asked, facts or {})}
        changes |= _edits(asked, arguments, check)
        edited = changes.get("arguments", asked.arguments)
        approval = Approval(reviewer, reason, edited="arguments" in changes)
        changes["notes"] = changes.get("notes", asked.notes)._replace(approval=approval)
        sentence = f"{reviewer} approved {_subject(asked, edited)}"
        if approval.edited:
            sentence += f", edited from {_subject(asked, asked.arguments)}"
        return _record(tx, row, asked, "approved", sentence, reason, reviewer, changes)


def deny(
    store: Store,
    step: str,
    *,
    reason: str,
    reviewer: str,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> StepRecord:
    with store.write() as tx:
        row, asked = _open_step(tx, step, "waiting", expected_version)
        reason = AnswerCheck(tx, row, asked.actor, [reason], known).masked(reason)
        sentence = f"{reviewer} denied {_subject(asked, asked.arguments)}"
        message = _because(sentence, reason) + (f" (it waited under the rule {asked.rule})" if asked.tool else "")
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
    reviewer: str,
    expected_version: int | None = None,
    known: Redactor | None = None,
) -> StepRecord:
    """A call that happened counts as returned. One that did not leaves the facts as they were, and stays charged."""
    if not happened and (result is not None or facts):
        raise BadInput("a call that did not happen has no result and no facts")
    with store.write() as tx:
        row, asked = _open_step(tx, step, "unknown", expected_version)
        check = AnswerCheck(tx, row, asked.actor, [reason, result], known)
        reason = check.masked(reason)
        subject = _subject(asked, asked.arguments)
        if not happened:
            sentence = f"{reviewer} found that {subject} was cut off before it took effect"
            notes = asked.notes._replace(message=_because(sentence, reason))
            changes: StepChanges = {"state": "not_run", "facts": {}, "notes": notes}
            return _record(tx, row, asked, "settled", sentence, reason, reviewer, changes)
        gate = PinCache(Registry(store)).at(tx, row.generation, row.kind, row.agent).gate(asked.actor)
        try:
            _, landed = split_outcome(gate.capability(asked.tool), Outcome(facts=facts or {}))
        except BadReport as error:
            raise BadInput(str(error)) from None
        _storable("the result", result)
        changes = {"state": "returned", "result": check.result(plain(result)), "facts": landed}
        _record(tx, row, asked, "settled", f"{reviewer} found that {subject} took effect", reason, reviewer, changes)
        return reads.step(tx, asked.id)


def cancel(
    store: Store,
    run: str,
    *,
    reason: str,
    reviewer: str,
    expected_state: str | None = None,
    known: Redactor | None = None,
) -> Run:
    """From here on the run starts no call. A running one keeps its thread until its worker has stopped it."""
    with store.write() as tx:
        row = current_row(tx, run)
        if row.live_thread is None or row.state == "cancelling":
            raise Refused(f"run {run} is already {row.state}")
        if expected_state not in (None, row.state):
            raise Stale(f"run {run} is now {row.state}, not {expected_state}; look again before cancelling it")
        try:
            reason = AnswerCheck(tx, row, row.agent, [reason], known).masked(reason)
        except KeyUnavailable:
            # A run must be stoppable when its key is lost. The note cannot be checked, so it is not kept.
            reason = MASK
        cause = _because(f"cancelled by {reviewer}", reason)
        if row.state == "running":
            runs.request_cancel(tx, run, cause)
        else:
            runs.release(tx, run, epoch=row.epoch, was=row.state, state="cancelled", thread=None, error=cause)
            withdraw_steps(tx, run)
        _certify_run(tx, row, "cancelled", f"{reviewer} cancelled run {run} of {row.agent}", reason, reviewer)
        return reads.run(tx, run)


def wake(store: Store, run: str, *, reason: str, reviewer: str) -> Run:
    """Asks any worker to resume a lost or paused run."""
    with store.write() as tx:
        row = current_row(tx, run)
        if row.state not in ("lost", "paused") or row.ready:
            raise Refused(f"run {run} is {'already waiting for a worker' if row.ready else row.state}")
        if unknown := cut_off_steps(tx, run):
            raise Refused(f"settle {unknown[0].id} first: nobody knows whether {unknown[0].tool} took effect")
        reason = AnswerCheck(tx, row, row.agent, [reason], None).masked(reason)
        runs.set_ready(tx, run)
        _certify_run(tx, row, "woken", f"{reviewer} asked for run {run} of {row.agent} to be resumed", reason, reviewer)
        return reads.run(tx, run)


def observe(store: Store, run: str, actor: str, move: str, *, facts: Mapping[str, bool] | None = None) -> StepRecord:
    """Queues a move. Whether the program allows it is judged when the run reaches it."""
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
            details={"reported": _storable("the facts", facts or {})},
        ).changed(tx.now(), state="queued", sentence=f"{actor} was seen to {move}")
        save_step(tx, queued)
        return queued


def _open_step(tx: Transaction, name: str, state: str, expected_version: int | None) -> tuple[RunRow, StepRecord]:
    named = reads.named_step(tx, name, state)
    row = current_row(tx, named.run)
    step = reads.step(tx, named.id)
    if not step.open:
        by = f" by {step.reviewer}" if step.reviewer else ""
        raise Stale(
            f"{step.id} does not wait for a person: it is {step.state.replace('_', ' ')}" + (by and f", answered{by}")
        )
    if step.state != state:
        advice = (
            "has an unknown outcome, so settle it" if step.state == "unknown" else "has not run, so approve or deny it"
        )
        raise Refused(f"{step.id} {advice}")
    if expected_version not in (None, step.version):
        raise Stale(f"{step.id} has changed since it was shown; look again before answering")
    return row, step


def _given_facts(step: StepRecord, facts: Mapping[str, bool]) -> dict[str, bool]:
    needed = step.details.get("needs_facts", [])
    if spare := [name for name in facts if name not in needed]:
        raise BadInput(f"{step.id} does not ask about {', '.join(map(str, spare))}")
    if lacking := [name for name in needed if not isinstance(facts.get(name), bool)]:
        raise BadInput(
            f"approving {step.id} takes true or false for {', '.join(lacking)}, as in --fact {lacking[0]}=true"
        )
    return dict(facts)


def _edits(step: StepRecord, arguments: Mapping[str, Any] | None, check: AnswerCheck) -> StepChanges:
    """Kept as differences, so that an argument shown masked goes on with its real value."""
    if arguments is None:
        return {}
    if step.kind != "call" or not isinstance(arguments, Mapping):
        raise BadInput("edited arguments are a JSON object, and only a tool call has any")
    old, new = step.arguments, check.arguments(step, _storable("the arguments", arguments))
    edits = {name: item for name, item in new.items() if name not in old or dumps(item) != dumps(old[name])}
    if not edits and new.keys() == old.keys():
        return {}
    edits = {**step.notes.edits, **edits}
    left_out = {name: item for name, item in {**step.notes.left_out, **old}.items() if name not in new}
    return {"arguments": new, "notes": step.notes._replace(edits=edits, left_out=left_out)}


def _storable(what: str, value: Any) -> Any:
    try:
        copy = jsonable(value)
    except ValueError as error:
        raise BadInput(f"{what} cannot be stored: {error}") from None
    if len(dumps(copy)) > MAX_STORED_BYTES:
        raise BadInput(f"{what} cannot be stored: the limit is {MAX_STORED_BYTES:,} bytes")
    return copy


def _record(
    tx: Transaction,
    row: RunRow,
    step: StepRecord,
    outcome: str,
    sentence: str,
    reason: str,
    reviewer: str,
    changes: StepChanges,
) -> StepRecord:
    asked = step
    changes = {**changes, "sentence": _because(sentence, reason), "reviewer": reviewer, "reason": reason}
    step = step.changed(tx.now(), **changes)
    data = {"step": step.id, "state": step.state, "answers": step.certificate, "reviewer": reviewer, "reason": reason}
    call = {"call_id": step.call_id, "tool": step.tool, "arguments": step.arguments} if step.tool else {}
    certificates.append(
        tx,
        kind="answer",
        outcome=outcome,
        sentence=step.sentence,
        data={**data, **call, "facts": step.facts},
        agent=step.actor,
        revision=step.revision or None,
        generation=row.generation,
        run=step.run,
        rule=step.rule,
    )
    save_step(tx, step)
    ready_after_answer(tx, row, asked)
    return step


def _certify_run(tx: Transaction, row: RunRow, outcome: str, sentence: str, reason: str, reviewer: str) -> None:
    about = {"agent": row.agent, "revision": row.revision or None, "generation": row.generation, "run": row.id}
    data = {"reviewer": reviewer, "reason": reason}
    certificates.append(tx, kind="run", outcome=outcome, sentence=_because(sentence, reason), data=data, **about)


def _subject(step: StepRecord, arguments: Mapping[str, Any]) -> str:
    return Verdict("allow", step.tool, arguments).subject if step.tool else f"“{step.sentence}”"


def _because(sentence: str, reason: str) -> str:
    return f"{sentence}: {reason}" if reason else sentence
