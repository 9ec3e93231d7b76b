"""What a guard tells its caller about a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, TypeAlias

from cc2.errors import Refused
from cc2.runtime.calls import StepRecord, StepState, stored_result

GuardOutcome: TypeAlias = Literal["allow", "deny", "escalate", "done", "running"]

# What a call in each state is to one who asks for it again. In any other state it will never run, and so is denied.
_OUTCOMES: Mapping[StepState, GuardOutcome] = {
    "waiting": "escalate",
    "approved": "escalate",
    "running": "running",
    "unknown": "running",
    "returned": "done",
    "failed": "done",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardDecision:
    """A guard's answer about one call. Only `allow` lets it run, and that is given once.

    `call_id` is the host's id of the call. `step` is the id by which a person answers it, and `state` is that step's.
    """

    outcome: GuardOutcome
    call_id: str
    tool: str
    # With `allow`, what the tool is to get. Otherwise as they are stored, with secrets masked.
    arguments: Mapping[str, Any] = field(repr=False)
    # Fit to give to a model: why the call has no result or, if it is allowed or has returned, any reviewer's edit.
    message: str
    result: Any = field(default=None, repr=False)
    # Why a call that is done has failed.
    error: str | None = None
    # What was given with the result as `ToolReturn.extra`.
    extra: Any = field(default=None, repr=False)
    rule: str | None = None
    step: str
    state: StepState
    certificate: str | None
    run_id: str
    # With `allow`: the seconds within which it must be completed, and the secrets among its arguments.
    timeout: float | None = None
    secrets: Sequence[Any] = field(default=(), repr=False)

    def __bool__(self) -> NoReturn:
        # Otherwise `if guard.authorize(...)` would take a denial for a yes.
        raise TypeError('a decision is neither true nor false: compare its `outcome` with "allow"')


def decision_on(step: StepRecord, **given: Any) -> GuardDecision:
    """The answer that a stored step gives, with the fields that are `given` in place of its own."""
    result = stored_result(step)
    message = result.message or result.note
    if step.state == "running" and step.notes.answer_owed:
        message = (
            f"an equal call of {step.tool} is still running or was cut off, so this one was not made. "
            "Make the same call again later to get its outcome"
        )
    elif step.state == "running":
        message = result.note if "outcome" in given else f"{step.tool} has been allowed, and has not been completed"
    elif step.state == "cancelled" and step.notes.message is None:
        message = f"{step.tool} was withdrawn, as its guard was cancelled"
    fields = {
        "outcome": _OUTCOMES.get(step.state, "deny"),
        "arguments": step.arguments,
        "message": message,
        "result": result.value,
        "error": message if step.state == "failed" else None,
        "extra": result.extra,
    }
    return GuardDecision(
        call_id=step.call_id,
        tool=step.tool,
        rule=step.rule,
        step=step.id,
        state=step.state,
        certificate=step.certificate,
        run_id=step.run,
        **(fields | given),
    )


class CallIdReused(Refused):
    """The thread has a call with that id, of another agent, tool or user, or with other arguments."""


class CallNotRun(Refused):
    """A wrapped function was not run. The error's text is fit to give to a model."""

    def __init__(self, decision: GuardDecision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message


class CallDenied(CallNotRun):
    """The call was denied, or the earlier one that it retries has failed."""


class CallWaiting(CallNotRun):
    """The call waits for a person, or the one that it retries has no outcome yet. Make the same call again later."""
