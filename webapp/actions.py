"""What an operator can do. A form and a JSON body are both read into one of these, and then performed alike."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from cc2.errors import Refused
from cc2.runtime.operations import answers
from cc2.runtime.operations.publishing import publish_without_app
from cc2.runtime.registry import history, revocations
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.store.audit import certificates

from .http.context import RequestContext
from .http.kinds import kind_in
from .settings import MAX_REASON_CHARACTERS

_Name = Annotated[str, Meta(min_length=1, max_length=200)]


@dataclass(frozen=True, slots=True)
class ActionResponse:
    sentence: str
    certificate: str


class ActionRequest(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """Each `expected_` field that is given makes the action fail if things have changed since it was read."""

    reason: Annotated[str, Meta(pattern=r"\S", max_length=MAX_REASON_CHARACTERS)]
    reviewer: Annotated[str, Meta(min_length=1, max_length=200, description="An identity header overrides it.")] = (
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
    with_coalitions: bool = False
    expected_generation: int | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        expected = self.expected_generation
        change = Change(retire=(target,), with_coalitions=self.with_coalitions, expected_generation=expected, **signed)
        return _publish(request, target, change, unchanged=f"{target} is already retired")


class RollBack(ActionRequest, kw_only=True, frozen=True):
    revision: _Name
    expected_generation: int | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        change = Change(rollback=(target, self.revision), expected_generation=self.expected_generation, **signed)
        return _publish(request, target, change, unchanged=f"{target}@{self.revision} is already live")


class Revoke(ActionRequest, kw_only=True, frozen=True):
    """Without a tool, the whole agent."""

    tool: _Name | None = None
    expected_revision: str | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        expected = self.expected_revision
        return revocations.revoke(
            request.store, target, tool=self.tool, expected_revision=expected, **signed
        ).certificate


class Lift(ActionRequest, kw_only=True, frozen=True):
    tool: _Name | None = None
    expected_certificate: str | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        expected = self.expected_certificate
        return revocations.lift(request.store, target, tool=self.tool, expected_certificate=expected, **signed)


class Cancel(ActionRequest, kw_only=True, frozen=True):
    expected_state: str | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        run = answers.cancel(request.store, target, expected_state=self.expected_state, **signed)
        return _just_issued(request, run.id, "run", outcome="cancelled")


class Resume(ActionRequest, kw_only=True, frozen=True):
    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        return _just_issued(request, answers.wake(request.store, target, **signed).id, "run", outcome="woken")


class Approve(ActionRequest, kw_only=True, frozen=True):
    """`arguments` is the whole edited map. The gate judges it afresh."""

    arguments: dict[str, Any] | None = None
    facts: dict[str, bool] | None = None
    expected_version: int | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        answer: dict[str, Any] = {"arguments": self.arguments, "facts": self.facts, **signed}
        step = answers.approve(request.store, target, expected_version=self.expected_version, **answer)
        return _just_issued(request, step.run, "answer", step=step.id)


class Deny(ActionRequest, kw_only=True, frozen=True):
    expected_version: int | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        step = answers.deny(request.store, target, expected_version=self.expected_version, **signed)
        return _just_issued(request, step.run, "answer", step=step.id)


class Settle(ActionRequest, kw_only=True, frozen=True):
    happened: bool
    result: Any = None
    facts: dict[str, bool] | None = None
    expected_version: int | None = None

    def _apply(self, request: RequestContext, target: str, signed: dict[str, Any]) -> str:
        found: dict[str, Any] = {"happened": self.happened, "result": self.result, "facts": self.facts, **signed}
        step = answers.settle(request.store, target, expected_version=self.expected_version, **found)
        return _just_issued(request, step.run, "answer", step=step.id)


def _publish(request: RequestContext, name: str, change: Change, *, unchanged: str) -> str:
    with request.store.read() as tx:
        history.status(tx, kind_in(request), name)
    published = publish_without_app(request.registry, change).unless_refused()
    if published.certificate is None:
        raise Refused(unchanged)
    return published.certificate


def _just_issued(
    request: RequestContext, run: str, kind: str, *, outcome: str | None = None, step: str | None = None
) -> str:
    with request.store.read() as tx:
        found = certificates.search(tx, certificates.CertificateFilter(run=run, kind=kind, outcome=outcome))
    return next(each.id for each in found if each.data.get("step") == step)
