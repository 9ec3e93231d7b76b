"""Puts into words what will become of a call that has been approved, or is about to be."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from cc2.errors import NotFound, Refused

from ..calls import Approval, EditCheck, StepRecord
from ..registry import Registry
from ..runs import foreseen_verdict
from ..store import KeyUnavailable, Transaction
from ..wording import until

_UNCHECKED = "This cannot foresee the tool's own validators, a worker's hooks and policies, or what happens meanwhile."


@dataclass(frozen=True, slots=True)
class Forecast:
    """What becomes of an approved call if nothing else changes. With `escalate`, it goes on waiting.

    `notes` say what else the approval does, and what the forecast cannot know.
    """

    outcome: Literal["allow", "deny", "escalate", "unknown"]
    sentence: str
    notes: list[str] = field(default_factory=list)


def forecast(tx: Transaction, registry: Registry, before: StepRecord, after: StepRecord) -> Forecast:
    """`after` is the step as an approval leaves it."""
    wait, notes = after.wait, []
    if voided := [each.reviewer.name for each in before.wait.given if each not in wait.given]:
        notes.append(f"The edit starts the count again: it voids the approval of {', '.join(dict.fromkeys(voided))}.")
    if after.expires_at is not None:
        notes.append(f"It expires, and is denied, unless it has run{until(after.expires_at)}.")
    remaining = wait.remaining if after.state == "waiting" else ""
    if after.kind != "call":
        sentence = f"it goes on waiting, for {remaining}" if remaining else "the run goes on"
        return Forecast("escalate" if remaining else "allow", sentence, notes)
    last = _verdict(tx, registry, before, _with_all_approvals(after) if remaining else after)
    if not remaining:
        return replace(last, notes=[*notes, _UNCHECKED])
    then = "It would then be allowed" if last.outcome == "allow" else f"After that, {last.sentence}"
    outcome = "escalate" if last.outcome == "allow" else last.outcome
    return Forecast(outcome, f"it goes on waiting, as it still needs {remaining}. {then}", [*notes, _UNCHECKED])


def _with_all_approvals(step: StepRecord) -> StepRecord:
    wait = step.wait
    last = replace(wait.given[-1], counts_for=tuple(need.key for need in wait.needs))
    given = (*wait.given, *[last] * max(map(wait.lacking, wait.needs)))
    approval = Approval(last.reviewer.name, last.reason, any(each.edited for each in given))
    return replace(
        step, state="approved", notes=step.notes._replace(wait=replace(wait, given=given), approval=approval)
    )


def _verdict(tx: Transaction, registry: Registry, before: StepRecord, approved: StepRecord) -> Forecast:
    check = EditCheck(before, approved.arguments)
    try:
        entry, unseen = foreseen_verdict(tx, registry, approved, check.completed)
    except (Refused, NotFound, KeyUnavailable) as error:
        return Forecast("unknown", f"the verdict cannot be foreseen: {error}")
    decision = entry.decision
    assert decision is not None
    if check.doubts and decision.rule not in ("revocation", "expiry"):
        names = ", ".join(sorted(check.doubts))
        as_written = {"allow": "allow", "deny": "deny", "escalate": "ask again about"}[decision.outcome]
        doubt = f"the tool's validation or a hook may change or refuse {names}"
        return Forecast(
            "unknown", f"the verdict cannot be foreseen: {doubt}. The rules would {as_written} it as written"
        )
    deciding = [each for each in decision.findings if each.effect == decision.outcome]
    if unseen and deciding and all(each.status == "unknown" for each in deciding):
        return Forecast("unknown", f"the verdict may depend on {', '.join(unseen)}, which cannot be read here")
    # An explanation names the first rule's place twice: in its headline, and on that rule's own line.
    sentence = re.sub(r": (.+)\n +\1: ", r": \1: ", decision.explanation or decision.sentence).removesuffix(".")
    if decision.outcome == "escalate":
        wait = replace(approved, **entry.changes).wait
        return Forecast("escalate", f"{sentence}. It then needs {wait.remaining}{until(wait.expires_at)}")
    return Forecast("allow" if decision.outcome == "allow" else "deny", sentence)
