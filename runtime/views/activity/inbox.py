"""The inbox: each waiting call, with the rule that stopped it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cc2.runtime.calls import Requesters, StepRecord
from cc2.runtime.registry import Registry
from cc2.runtime.runs import Run, find_steps, inbox, requesters_of
from cc2.runtime.store import Transaction, display
from cc2.runtime.store.repositories import reports, runs

from ..paging import Page
from .call_context import CallContext, context_of
from .certificates import CitedRule, PastReading, gates, readings

INBOX_PAGE = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingCall:
    """A call that waits for a person.

    `totals` leave this call out. `asks` names the facts that an approval must give, or a settlement may.
    `approvals` has what its rules need of people, and who has approved; no group's approval can come from its
    `requesters`. `damage` says so if the certificate of its verdict was altered or is missing; `rules` and `readings`
    are then empty.
    """

    step: StepRecord
    run: Run
    rules: list[CitedRule]
    readings: list[PastReading]
    totals: Mapping[str, int | float | None]
    today: inbox.CurrentVerdict | None
    asks: list[str]
    approvals: Mapping[str, Any] | None
    requesters: Requesters
    damage: str | None
    context: CallContext


def listing(
    tx: Transaction, registry: Registry, *, skip: int = 0, limit: int = INBOX_PAGE, keep: Mapping[str, int] = {}
) -> Page[WaitingCall]:
    """Oldest first. The cursor is the number to skip.

    The steps in `keep` are listed too, at the positions given, even if they have been answered or are on another page.
    """
    ids = reports.open_step_ids(tx, skip=skip, limit=limit + 1)
    listed = ids[:limit]
    for step in sorted(find_steps(tx, keep.keys() - listed), key=lambda step: keep[step.id]):
        listed.insert(keep[step.id], step.id)
    return Page([one(tx, registry, step_id) for step_id in listed], str(skip + limit) if len(ids) > limit else None)


def one(tx: Transaction, registry: Registry, step_id: str) -> WaitingCall:
    item = inbox.item(tx, registry, step_id)
    step, asks = item.step, item.step.details.get("needs_facts", [])
    if step.state == "unknown" and (view := registry.agent(tx, step.actor, item.run.generation)):
        capability = view.verdict_plan.capabilities.get(step.tool)
        asks = sorted({*capability.may_set, *capability.may_clear, *capability.reveals}) if capability else []
    certificate = display.named(tx, step.certificate) if step.certificate else None
    verdict = certificate.data if certificate else {}
    rules = [rule for gate in gates(tx, verdict) for rule in gate.rules]
    return WaitingCall(
        step=step,
        run=item.run,
        rules=rules,
        readings=readings(verdict, of_everything=True),
        context=context_of(tx, registry, item.run, step, verdict),
        totals=item.totals,
        today=item.today,
        asks=asks,
        approvals=None if step.notes.wait is None else step.notes.wait.to_json(),
        requesters=requesters_of(tx, runs.get(tx, step.run), step),
        damage=certificate.warning if certificate else None,
    )
