"""The request body of each operator's action. A form and a JSON body both become one, which calls the operation."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from cc2.errors import Refused
from cc2.runtime.operations import EditMode, PublishResult, answers, lifecycle, revoking, run_control
from cc2.runtime.store import certificates

from .http import RequestContext, kind_in
from .settings import MAX_REASON_CHARACTERS

_UNCHANGED = "The action fails if this is no longer"

Reason = Annotated[str, Meta(pattern=r"\S", max_length=MAX_REASON_CHARACTERS, examples=["Say why"])]
ExpectedVersion = Annotated[int | None, Meta(description=f"{_UNCHANGED} the call's version.")]
EditedArguments = Annotated[dict[str, Any] | None, Meta(description="All the arguments, as edited. Null keeps them.")]
_Generation = Annotated[int | None, Meta(description=f"{_UNCHANGED} the current generation's number.")]
_Facts = Annotated[dict[str, bool] | None, Meta(description="Facts to set, each to true or false.")]
_Tool = Annotated[
    Annotated[str, Meta(min_length=1, max_length=200)] | None,
    Meta(description="Null means the whole agent.", examples=["refund"]),
]


@dataclass(frozen=True, slots=True)
class ActionResponse:
    """The certificate of an action that was taken, and its sentence."""

    sentence: str
    certificate: str


class ActionRequest(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """What every action takes.

    Each `expected_` field that is given makes the action fail if things have changed since it was read.
    """

    reason: Reason
    reviewer: Annotated[str, Meta(min_length=1, max_length=200, description="A key or a proxy overrides it.")] = (
        "dashboard"
    )

    def perform(self, request: RequestContext, target: str) -> ActionResponse:
        signed = {"reason": self.reason.strip(), "reviewer": request.reviewer(self.reviewer)}
        certificate = self._apply(request, target, signed)
        with request.store.read() as tx:
            return ActionResponse(certificates.get(tx, certificate).sentence, certificate)

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        """Returns the id of the certificate."""
        raise NotImplementedError


class Retire(ActionRequest, kw_only=True, frozen=True):
    """Retires an agent or coalition."""

    with_coalitions: Annotated[bool, Meta(description="Also retires the coalitions that need the agent.")] = False
    expected_generation: _Generation = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        options: dict[str, Any] = {
            "kind": kind_in(request),
            "with_coalitions": self.with_coalitions,
            "expected_generation": self.expected_generation,
            **signed,
        }
        return _certificate(lifecycle.retire(request.registry, target, **options), f"{target} is already retired")


class RollBack(ActionRequest, kw_only=True, frozen=True):
    """Makes an earlier revision live again."""

    revision: Annotated[str, Meta(min_length=1, max_length=200, examples=["1"])]
    expected_generation: _Generation = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        options: dict[str, Any] = {"kind": kind_in(request), "expected_generation": self.expected_generation, **signed}
        result = lifecycle.roll_back(request.registry, target, self.revision, **options)
        return _certificate(result, f"{target}@{self.revision} is already live")


class Revoke(ActionRequest, kw_only=True, frozen=True):
    """Revokes one tool of an agent or, without `tool`, the whole agent."""

    tool: _Tool = None
    expected_revision: Annotated[str | None, Meta(description=f"{_UNCHANGED} the agent's revision.")] = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        expected = self.expected_revision
        return revoking.revoke(request.store, target, tool=self.tool, expected_revision=expected, **signed).certificate


class Lift(ActionRequest, kw_only=True, frozen=True):
    """Lifts one revocation."""

    tool: _Tool = None
    expected_certificate: Annotated[str | None, Meta(description=f"{_UNCHANGED} the revocation's certificate.")] = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        expected = self.expected_certificate
        return revoking.lift(request.store, target, tool=self.tool, expected_certificate=expected, **signed).certificate


class Cancel(ActionRequest, kw_only=True, frozen=True):
    """Ends a run."""

    expected_state: Annotated[str | None, Meta(description=f"{_UNCHANGED} the run's state.")] = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        return run_control.cancel(request.store, target, expected_state=self.expected_state, **signed).certificate


class Resume(ActionRequest, kw_only=True, frozen=True):
    """Asks a worker to resume a run."""

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        return run_control.wake(request.store, target, **signed).certificate


class Approve(ActionRequest, kw_only=True, frozen=True):
    """Approves a waiting call. `arguments` is the whole edited map. The gate judges it afresh."""

    edit_mode: ClassVar[EditMode] = "checked"
    arguments: EditedArguments = None
    facts: _Facts = None
    expected_version: ExpectedVersion = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        answer: dict[str, Any] = {"arguments": self.arguments, "facts": self.facts, **_by_visitor(request, signed)}
        answer |= {"edit_mode": self.edit_mode, "expected_version": self.expected_version}
        return answers.approve(request.store, target, **answer).certificate


class ApproveAsShown(Approve, kw_only=True, frozen=True):
    """Approves from an editor that showed every argument, so one that is left out was removed."""

    edit_mode: ClassVar[EditMode] = "whole"


class Deny(ActionRequest, kw_only=True, frozen=True):
    """Denies a waiting call."""

    expected_version: ExpectedVersion = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        signed = _by_visitor(request, signed)
        return answers.deny(request.store, target, expected_version=self.expected_version, **signed).certificate


class Settle(ActionRequest, kw_only=True, frozen=True):
    """Says whether a call with an unknown outcome took effect."""

    happened: Annotated[bool, Meta(description="Whether the call took effect.", examples=[True])]
    result: Any = None
    facts: _Facts = None
    expected_version: ExpectedVersion = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        signed = _by_visitor(request, signed)
        found: dict[str, Any] = {"happened": self.happened, "result": self.result, "facts": self.facts, **signed}
        return answers.settle(request.store, target, expected_version=self.expected_version, **found).certificate


def _by_visitor(request: RequestContext, signed: dict[str, Any]) -> dict[str, Any]:
    """An answer is weighed by who gives it, so it takes the visitor's groups and how they were let in."""
    return {**signed, "reviewer": request.visitor.as_reviewer(signed["reviewer"])}


def _certificate(result: PublishResult, if_unchanged: str) -> str:
    certificate = result.unless_refused().certificate
    if certificate is None:
        raise Refused(if_unchanged)
    return certificate
