"""Step 6 of a call: turns the way that a tool ended into what is stored, and into the result that the caller gets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, assert_never

from cc2.compiler.model import EMIT_EVENT
from cc2.compiler.semantics import WITHHELD, show_value

from ..gate import BadReport, CallEnded, Outcome
from .execution import RunningCall
from .interfaces import Caller, JournalEntry
from .requests import (
    CallResult,
    CallStatus,
    OutcomeUnknown,
    ToolCancelled,
    ToolEnd,
    ToolInterrupted,
    ToolRaised,
    ToolReturn,
    ToolTimedOut,
)
from .steps import MAY_HAVE_TAKEN_EFFECT, StepChanges, StepRecord, StepState
from .values import MAX_STORED_BYTES, bounded, dumps, fits, readable

LONGEST_NOTE = 4000
# An engine's own form of a result may hold it twice, as fields and as text, and in base64. That does not count again.
MAX_EXTRA_BYTES = 4 * MAX_STORED_BYTES

# The status that a caller is given for a stored step. For any other state it is "cancelled".
_STATUSES: Mapping[StepState, CallStatus] = {
    "returned": "returned",
    "denied": "denied",
    "refused": "denied",
    "failed": "failed",
    "not_run": "failed",
    "timed_out": "timed_out",
}

# The codes with which an MCP client inside a user's tool gives up: its time limit, and a connection that closed.
_MCP_UNANSWERED = (408, -32001, -32000)
# Libraries share no base class for a timeout or a connection that dropped, so these go by the names of their classes.
_UNANSWERED = re.compile(
    r"timeout|timedout|deadline|cancellederror|connection(reset|aborted)|disconnected|brokenpipe"
    r"|\breaderror|incompleteread|remoteprotocolerror|chunkedencodingerror"
)
# Text that speaks of a timeout, such as `504 Gateway Timeout`, and not of an option of that name.
_TIMED_OUT = re.compile(
    r"timed[ _-]?out|deadline[ _]exceeded|\btime-?out\b(?! must| should| cannot| is |[=_'\"])", re.IGNORECASE
)


class Completion(NamedTuple):
    """The end of a call, ready to be stored."""

    changes: StepChanges
    # An exception where one must pass on to the caller, once the step is stored.
    result: CallResult | BaseException
    event: CallEnded | None = None
    # Why the caller must stop: the tool reported a fact that its plan does not declare.
    violation: str | None = None


def completion_of(caller: Caller, running: RunningCall, end: ToolEnd) -> Completion:
    step = running.step
    if step.delegates_to and (completion := _delegation_ended(caller, running, end)):
        return completion
    match end:
        case ToolReturn():
            return _returned(caller, running, _unwrapped(ToolReturn() if step.tool == EMIT_EVENT else end))
        case ToolRaised(Exception() | SystemExit() as error):
            message = f"{step.tool} failed: {caller.masker.error(error)}"
            if running.in_doubt or is_timeout_or_disconnect(error):
                return _unknown(running, "failed", message)
            return _failed(running, "failed", message)
        case ToolRaised(error):
            cause = f"{step.tool} was stopped by {type(error).__name__}"
            return _unknown(running, "cancelled", cause)._replace(result=error)
        case ToolTimedOut(seconds):
            return _unknown(running, "timed_out", f"{step.tool} timed out after {seconds:g} s")
        case ToolCancelled(started, why):
            if started:
                return _unknown(running, "cancelled", f"{step.tool} was cancelled before it finished")
            return _failed(running, "cancelled", f"{step.tool} was cancelled before it began{why and ': '}{why}")
        case ToolInterrupted(signal):
            notes = step.notes._replace(made_calls=step.notes.made_calls or running.made_calls)
            return Completion({"state": "interrupted", "notes": notes}, signal)
        case _:
            assert_never(end)


def _delegation_ended(caller: Caller, running: RunningCall, end: ToolEnd) -> Completion | None:
    """Where it differs from any other call. Its outcome is never unknown, as each call inside it has its own."""
    step = running.step
    match end:
        case ToolReturn(value, failed=True):
            return _failed(running, "failed", caller.masker.text(value))
        case ToolReturn():
            if shortfall := _shortfall(caller, running):
                answer = "" if end.value in (None, "") else f". Its answer: {show_value(readable(end.value))}"
                return _failed(running, "failed", caller.masker.text(f"{step.tool} failed: {shortfall}{answer}"))
            completion, theirs = _returned(caller, running, end), caller.actor(running.member).left_to_callee(step.tool)
            assert completion.event is not None
            revealed = caller.actor(running.member).gate.capability(step.tool).reveals
            own = {name: to for name, to in completion.event.changes.items() if name not in (*theirs, *revealed)}
            return completion._replace(event=replace(completion.event, changes=own))
        case ToolRaised(Exception() | SystemExit() as error):
            return _failed(running, "failed", f"{step.tool} failed: {caller.masker.error(error)}")
        case ToolCancelled(started=True):
            return _failed(running, "cancelled", f"{step.tool} was cancelled before {step.delegates_to} had finished")
        case ToolInterrupted(signal):
            return Completion({"state": "interrupted"}, signal)
    return None


def _shortfall(caller: Caller, running: RunningCall) -> str | None:
    """What a delegating capability declares of its callee's facts, and the callee has not brought about."""
    step, actor, history = running.step, caller.actor(running.member), caller.history
    capability, done = actor.gate.capability(step.tool), history.callees.changes_in(step.id)
    # A hidden fact has no value in any state, and is as the callee's calls left it.
    facts = {**history.facts(), **{name: done.get(name) for name in history.hidden}}
    for name, value in capability.certain.items():
        if name in actor.left_to_callee(step.tool) and facts.get(name) is not value:
            return f"{step.delegates_to} has ended, and {name} is not {str(value).lower()}"
    unseen = (name for name in capability.reveals if name in history.hidden and not isinstance(facts[name], bool))
    return next((f"{step.delegates_to} has ended, and has not revealed {name}" for name in unseen), None)


def outcome_entry(caller: Caller, running: RunningCall, completion: Completion) -> JournalEntry:
    """Adds what the call did to the facts. That depends on the thread's history, so hold the journal's lock."""
    step, event = running.step, completion.event
    if event is None:
        return JournalEntry(step, completion.changes)
    if event.ending != "returned":
        # Judged against the facts as they stood before the call, whatever its pauses have made of them since.
        state = caller.history.of(running.member)
        start, before = state.open_calls[event.id], step.notes.facts_before
        could = [(name, True) for name in start.could_set] + [(name, False) for name in start.could_clear]
        doubts = {name: None for name, value in could if before.get(name) is not value}
        event = replace(event, changes=doubts | state.unknown_after(start))
    event = caller.history.uncontested(event, step)
    return JournalEntry(step, {**completion.changes, "facts": event.changes}, events=[event])


def stored_result(step: StepRecord, *, replayed: bool = False) -> CallResult:
    """The result that the store holds for a call."""
    notes, status = step.notes, _STATUSES.get(step.state, "cancelled")
    if step.state == "unknown":
        status = notes.reported_status or status
    if status == "returned":
        message = ""
    elif notes.message is not None:
        message = notes.message
    elif step.state == "cancelled":
        message = f"{step.tool} was cancelled with its run, and did not finish"
    else:
        message = step.sentence
    return CallResult(
        status=status,
        value=f"{step.tool} returned, but its result was too large to keep" if notes.result_truncated else step.result,
        extra=notes.extra,
        message=message,
        note=_edit_note(step),
        rule=step.rule,
        step=step.id,
        certificate=step.certificate,
        arguments=step.arguments,
        replayed=replayed,
        lost=notes.result_truncated,
    )


def _returned(caller: Caller, running: RunningCall, returned: ToolReturn) -> Completion:
    step, masker = running.step, caller.masker
    copies = [readable(returned.value), readable(returned.extra)]
    value, extra = shown = masker.for_engine(copies)
    # What could not be read could not be searched for secrets either.
    masked = shown != copies or (value is None and returned.value is not None)
    given = {"value": value, "extra": extra} if masked else {"value": returned.value, "extra": returned.extra}
    if returned.failed:
        message = masker.text(value if isinstance(value, str) else dumps(value))
        if running.in_doubt or _TIMED_OUT.search(message):
            return _unknown(running, "failed", message)
        completion = _failed(running, "failed", message, masked=masked, **given)
    else:
        start = caller.history.overall.open_calls[step.id]
        try:
            event = caller.actor(running.member).gate.returned(start, Outcome(returned.value, facts=returned.facts))
        except BadReport as error:
            return _failed(running, "failed", masker.text(str(error)))._replace(violation=str(error))
        if (for_rules := bounded(masker.for_history(event.result), WITHHELD)) is not event.result:
            event = replace(event, result=for_rules)
        completion = Completion({"state": "returned"}, _result(running, "returned", masked=masked, **given), event)
    notes = completion.changes.get("notes", step.notes)
    if fits(value) and len(dumps(extra)) <= MAX_EXTRA_BYTES:
        notes = notes._replace(extra=extra)
    else:
        value, notes = bounded(value), notes._replace(result_truncated=True)
    return completion._replace(changes={**completion.changes, "result": value, "notes": notes})


def _failed(running: RunningCall, status: CallStatus, message: str, **fields: Any) -> Completion:
    step = running.step
    changes: StepChanges = {"state": status, "sentence": message, "notes": step.notes._replace(message=message)}
    result = _result(running, status, message=message, **fields)
    return Completion(changes, result, CallEnded(id=step.id, ending="raised"))


def _unknown(running: RunningCall, status: CallStatus, cause: str) -> Completion:
    """The call may have taken effect, or may yet. The caller goes on with `status`, and a person can settle it."""
    step, message = running.step, f"{cause}. {MAY_HAVE_TAKEN_EFFECT}"
    for outer in running.enclosing_calls():
        outer.in_doubt = True
    notes = step.notes._replace(message=message, reported_status=status)
    changes: StepChanges = {"state": "unknown", "sentence": message, "notes": notes}
    return Completion(changes, _result(running, status, message=message), CallEnded(id=step.id, ending="cut_off"))


def _result(running: RunningCall, status: CallStatus, **fields: Any) -> CallResult:
    step, arguments = running.step, running.arguments
    return CallResult(
        status=status, step=step.id, certificate=step.certificate, arguments=arguments, note=_edit_note(step), **fields
    )


def _unwrapped(returned: ToolReturn) -> ToolReturn:
    if isinstance(outcome := returned.value, Outcome):
        return replace(returned, value=outcome.value, facts=outcome.facts)
    return returned


def _edit_note(step: StepRecord) -> str:
    """What to tell the model of a reviewer's edit. It quotes the stored arguments, in which secrets are masked."""
    changed = {name: step.arguments[name] for name in step.notes.edits if name in step.arguments}
    removed = [
        name
        for name, item in step.notes.left_out.items()
        if name not in changed and (name not in step.arguments or step.arguments[name] != item)
    ]
    changes = [f"{name} was set to {show_value(item)}" for name, item in changed.items()]
    changes += [f"{name} was removed" for name in removed]
    if not changes:
        return ""
    note = f"A reviewer edited the arguments of this call: {'; '.join(changes)}"
    return f"{note}." if len(note) < LONGEST_NOTE else f"{note[:LONGEST_NOTE]}…"


def is_timeout_or_disconnect(error: BaseException) -> bool:
    """Whether a tool's error says that no answer came, so that its request may have gone through."""
    for cause in _causes(error, set()):
        names = " ".join(kind.__name__.lower() for kind in type(cause).__mro__)
        if isinstance(cause, OutcomeUnknown):
            return True
        if _UNANSWERED.search(names) or any(_TIMED_OUT.search(text) for text in cause.args if isinstance(text, str)):
            return True
        if "mcperror" in names and getattr(getattr(cause, "error", None), "code", None) in _MCP_UNANSWERED:
            return True
    return False


def _causes(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    if id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    # Also a context that `from None` hides: rewording a timeout does not make its outcome known.
    for cause in (error.__cause__, error.__context__, *members):
        if cause is not None:
            yield from _causes(cause, seen)
