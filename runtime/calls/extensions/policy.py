"""Policy providers: the host app's own authorization, which can deny a call but never overrides the gate's denial."""

from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from cc2.runtime.observability import Redactor

from .awaiting import maybe_await
from .hooks import ToolCall, copy_containers


@dataclass(frozen=True, slots=True)
class PolicyDecision:
    """A policy provider's answer. With `needs_approval`, an allowed call waits for a person."""

    allowed: bool
    reason: str = ""
    needs_approval: bool = False


ALLOWED = PolicyDecision(True)


class PolicyProvider(Protocol):
    """The value of the `POLICY` capability, which is asked about each call."""

    def check(self, call: ToolCall, /) -> PolicyDecision | bool | Awaitable[PolicyDecision | bool]: ...


class GrantPolicy:
    """A policy provider that allows a call when every permission that its tool needs has been granted."""

    def __init__(self, permissions: Iterable[str]) -> None:
        self.granted = frozenset([permissions] if isinstance(permissions, str) else permissions)

    def check(self, call: ToolCall, /) -> PolicyDecision:
        lacking = [permission for permission in call.permissions if permission not in self.granted]
        return PolicyDecision(False, f"{', '.join(lacking)} is not granted") if lacking else ALLOWED


async def authorize(providers: Iterable[PolicyProvider], call: ToolCall, redactor: Redactor) -> PolicyDecision:
    """Asks every provider, all of which must allow. One that raises, or answers anything but yes, denies."""
    decision = ALLOWED
    for provider in providers:
        try:
            answer: object = await maybe_await(
                provider.check(replace(call, arguments=copy_containers(dict(call.arguments))))
            )
        except Exception as error:
            return PolicyDecision(False, f"the policy provider failed: {redactor.error(error)}")
        if not isinstance(answer, PolicyDecision):
            answer = PolicyDecision(answer is True)
        if answer.allowed is not True:
            return PolicyDecision(False, redactor.text(answer.reason) or "the policy provider did not allow it")
        if answer.needs_approval:
            decision = replace(answer, reason=redactor.text(answer.reason))
    return decision
