"""How a call ended: what is stored of it, and the one result that the engine gets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ..gate.thread.events import CallEnded, Outcome
from ..gate.thread.reports import BadReport
from ..runs.lifecycle.acquire import RunClaim
from ..runs.pins import Actor
from ..runs.stored.records import MAY_HAVE_TAKEN_EFFECT, StepRecord
from .entries import JournalEntry
from .history import ThreadHistory
from .requests import CallResult, CallStatus, ToolReturn
from .values.edits import edit_note
from .values.storable import MAX_STORED_BYTES, bounded, dumps, readable

_STATUSES: Mapping[str, CallStatus] = {
    "returned": "returned",
    "denied": "denied",
    "refused": "denied",
    "failed": "failed",
    "not_run": "failed",
    "timed_out": "timed_out",
}


def result_of(step: StepRecord, *, replayed: bool = False) -> CallResult:
    """The result that the store holds for a call."""
    status = _STATUSES.get(step.state, "cancelled")
    if step.state == "unknown":
        status = step.kept.get("told", status)
    message = "" if status == "returned" else step.kept.get("message", step.sentence)
    if step.state == "cancelled" and "message" not in step.kept:
        message = f"{step.tool} was cancelled with its run, and did not finish"
    return CallResult(
        status=status,
        value=f"{step.tool} returned, but its result was too large to keep" if "partial" in step.kept else step.result,
        extra=step.kept.get("extra"),
        message=message,
        note=edit_note(step),
        rule=step.rule,
        step=step.id,
        certificate=step.certificate,
        arguments=step.arguments,
        replayed=replayed,
        lost="partial" in step.kept,
    )


class Completion(NamedTuple):
    """`result` is an exception when one must pass on to the engine. `breach` is why the run must stop."""

    step: StepRecord
    changes: Mapping[str, Any]
    result: CallResult | BaseException
    event: CallEnded | None = None
    breach: str | None = None

    def entry(self, history: ThreadHistory, actor: str | None) -> JournalEntry:
        if (event := self.event) is None:
            return JournalEntry(self.step, self.changes)
        if event.ending != "returned":
            # Judged against the facts as they stood before the call, whatever its pauses have made of them since.
            state = history.of(actor)
            start, before = state.open_calls[event.id], self.step.kept["before"]
            could = [(name, True) for name in start.could_set] + [(name, False) for name in start.could_clear]
            doubts = {name: None for name, value in could if before.get(name) is not value}
            event = replace(event, changes=doubts | state.doubts(start))
        event = history.uncontested(event)
        return JournalEntry(self.step, {**self.changes, "facts": event.changes}, events=[event])


class Completions:
    """The ways in which one running call can end."""

    def __init__(self, ticket: RunClaim, actor: Actor, step: StepRecord, arguments: Mapping[str, Any]) -> None:
        self._ticket, self._actor, self._step, self._arguments = ticket, actor, step, arguments

    def interrupted(self, passing: BaseException, *, made_calls: bool) -> Completion:
        """`made_calls` says that gated calls have run inside it, so it has had part of its effect."""
        kept = {**self._step.kept, "made_calls": True} if made_calls else self._step.kept
        return Completion(self._step, {"state": "interrupted", "kept": kept}, passing)

    def failed(self, status: CallStatus, message: str) -> Completion:
        step = self._step
        changes = {"state": status, "sentence": message, "kept": {**step.kept, "message": message}}
        return Completion(step, changes, self._result(status, message=message), CallEnded(id=step.id, ending="raised"))

    def unknown(self, status: CallStatus, cause: str) -> Completion:
        """The call may have taken effect, or may yet. The engine goes on with `status`, and a person can settle it."""
        step = self._step
        message = f"{cause}. {MAY_HAVE_TAKEN_EFFECT}"
        kept = {**step.kept, "message": message, "told": status}
        changes = {"state": "unknown", "sentence": message, "kept": kept}
        return Completion(step, changes, self._result(status, message=message), CallEnded(id=step.id, ending="cut_off"))

    def returned(self, given: Any) -> Completion:
        step, masks = self._step, self._ticket.masks
        report = _as_returned(given)
        copies = [readable(report.value), readable(report.extra)]
        value, extra = shown = masks.for_engine(copies)
        # What could not be read could not be searched for secrets either.
        masked = shown != copies or (value is None and report.value is not None)
        told = {
            "value": value if masked else report.value,
            "extra": extra if masked else report.extra,
            "masked": masked,
        }
        if report.failed:
            message = masks.text(value if isinstance(value, str) else dumps(value))
            failure = self.failed("failed", message)
            changes, event, result = failure.changes, failure.event, self._result("failed", message=message, **told)
        else:
            try:
                event = self._returned(report)
            except BadReport as error:
                return self.failed("failed", masks.text(str(error)))._replace(breach=str(error))
            changes, result = {"state": "returned", "kept": step.kept}, self._result("returned", **told)
        if len(dumps(shown)) <= MAX_STORED_BYTES:
            stored = {"result": value, "kept": {**changes["kept"], "extra": extra}}
        else:
            stored = {"result": bounded(value), "kept": {**changes["kept"], "partial": True}}
        return Completion(step, {**changes, **stored}, result, event)

    def _returned(self, report: ToolReturn) -> CallEnded:
        start = self._ticket.history.overall.open_calls[self._step.id]
        event = self._actor.gate.returned(start, Outcome(report.value, facts=report.facts))
        judged = bounded(self._ticket.masks.judged(event.result))
        return event if judged is event.result else replace(event, result=judged)

    def _result(self, status: CallStatus, **told: Any) -> CallResult:
        step = self._step
        told["note"] = edit_note(step)
        return CallResult(status=status, step=step.id, certificate=step.certificate, arguments=self._arguments, **told)


def _as_returned(given: Any) -> ToolReturn:
    if isinstance(given, Outcome):
        return ToolReturn(given.value, given.facts)
    if not isinstance(given, ToolReturn):
        return ToolReturn(given)
    if isinstance(given.value, Outcome):
        return replace(given, value=given.value.value, facts=given.value.facts)
    return given
