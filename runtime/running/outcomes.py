"""How a call ended: what is stored of it, and the one result that the engine gets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..gate.history import CallEnded, Outcome
from ..gate.reports import BadReport
from ..gate.state import ThreadState
from .calls import CallResult, CallStatus, Returned
from .keeping import MAX_STORED_BYTES, bounded, dumps, readable
from .ledger import Entry
from .pins import Actor
from .records import Step
from .ticket import Ticket

_STATUSES: Mapping[str, CallStatus] = {
    "returned": "returned",
    "denied": "denied",
    "refused": "denied",
    "failed": "failed",
    "not_run": "failed",
    "timed_out": "timed_out",
}


def result_of(step: Step, *, replayed: bool = False) -> CallResult:
    """The result that the store holds for a call."""
    status = _STATUSES.get(step.state, "cancelled")
    message = "" if status == "returned" else step.kept.get("message", step.sentence)
    if step.state == "cancelled" and "message" not in step.kept:
        message = f"{step.tool} was cancelled with its run, and did not finish"
    return CallResult(
        status=status,
        value=f"{step.tool} returned, but its result was too large to keep" if "partial" in step.kept else step.result,
        extra=step.kept.get("extra"),
        message=message,
        rule=step.rule,
        step=step.id,
        certificate=step.certificate,
        arguments=step.arguments,
        replayed=replayed,
    )


@dataclass(frozen=True, slots=True)
class Ending:
    """`result` is an exception when one must pass on to the engine. `breach` is why the run must stop."""

    step: Step
    changes: Mapping[str, Any]
    result: CallResult | BaseException
    event: CallEnded | None = None
    breach: str | None = None

    def entry(self, state: ThreadState) -> Entry:
        if (event := self.event) is None:
            return Entry(self.step, self.changes)
        if event.ending != "returned":
            # Judged against the facts as they stood before the call, whatever its pauses have made of them since.
            start, before = state.open_calls[event.id], self.step.kept["before"]
            could = [(name, True) for name in start.could_set] + [(name, False) for name in start.could_clear]
            doubts = {name: None for name, value in could if before.get(name) is not value}
            event = replace(event, changes=doubts | state.doubts(start))
        return Entry(self.step, {**self.changes, "facts": event.changes}, events=[event])


class Endings:
    """The ways in which one running call can end."""

    def __init__(self, ticket: Ticket, actor: Actor, step: Step, arguments: Mapping[str, Any]) -> None:
        self._ticket, self._actor, self._step, self._arguments = ticket, actor, step, arguments

    def interrupted(self, passing: BaseException) -> Ending:
        return Ending(self._step, {"state": "interrupted"}, passing)

    def failed(self, status: CallStatus, message: str) -> Ending:
        step = self._step
        changes = {"state": status, "sentence": message, "kept": {**step.kept, "message": message}}
        event = CallEnded(id=step.id, ending="timed_out" if status == "timed_out" else "raised")
        return Ending(step, changes, self._result(status, message=message), event)

    def returned(self, given: Any) -> Ending:
        step, masks = self._step, self._ticket.masks
        report = _as_returned(given)
        copies = [readable(report.value), readable(report.extra)]
        value, extra = shown = masks.shown(copies)
        # What could not be read could not be searched for secrets either.
        masked = shown != copies or (value is None and report.value is not None)
        if report.failed:
            ending = self.failed("failed", masks.text(value if isinstance(value, str) else dumps(value)))
        else:
            start = self._ticket.history.overall.open_calls[step.id]
            try:
                event = self._actor.gate.returned(start, Outcome(report.value, facts=report.facts))
            except BadReport as error:
                return replace(self.failed("failed", masks.text(str(error))), breach=str(error))
            event = replace(event, result=bounded(masks.judged(event.result)))
            ending = Ending(step, {"state": "returned", "kept": step.kept}, self._result("returned"), event)
        stored = {"result": value, "kept": {**ending.changes["kept"], "extra": extra}}
        if len(dumps(shown)) > MAX_STORED_BYTES:
            stored = {"result": bounded(value), "kept": {**ending.changes["kept"], "partial": True}}
        assert isinstance(ending.result, CallResult)
        value, extra = shown if masked else (report.value, report.extra)
        result = replace(ending.result, value=value, extra=extra, masked=masked)
        return Ending(step, {**ending.changes, **stored}, result, ending.event)

    def _result(self, status: CallStatus, *, message: str = "") -> CallResult:
        step = self._step
        return CallResult(
            status=status, message=message, step=step.id, certificate=step.certificate, arguments=self._arguments
        )


def _as_returned(given: Any) -> Returned:
    if isinstance(given, Outcome):
        return Returned(given.value, given.facts)
    if not isinstance(given, Returned):
        return Returned(given)
    if isinstance(given.value, Outcome):
        return replace(given, value=given.value.value, facts=given.value.facts)
    return given
