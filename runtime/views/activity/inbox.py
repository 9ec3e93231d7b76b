"""The inbox: each waiting call, with the rule that stopped it and what an answer would do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cc2.errors import BadInput
from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.calls.values.edits import normalized
from cc2.runtime.calls.values.storable import blanked, dumps
from cc2.runtime.gate.evidence import escaped, rejudge
from cc2.runtime.observability.redaction import MASK
from cc2.runtime.registry.registry import Registry
from cc2.runtime.runs import inbox
from cc2.runtime.runs.stored.records import Run
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.repositories import reports
from cc2.runtime.store.transactions import Transaction

from ..paging import Page
from .certificates import CitedRule, gates

INBOX_PAGE = 5
_LATER = "The worker judges the call before the tool runs."


@dataclass(frozen=True, slots=True, kw_only=True)
class WaitingCall:
    """A call that waits for a person.

    `totals` leave this call out. `asks` names the facts that an approval must give, or a settlement may.
    """

    step: StepRecord
    run: Run
    rules: list[CitedRule]
    totals: Mapping[str, int | float | None]
    today: inbox.CurrentVerdict | None
    asks: list[str]


@dataclass(frozen=True, slots=True)
class Forecast:
    outcome: str
    sentence: str


def listing(tx: Transaction, registry: Registry, *, skip: int = 0, limit: int = INBOX_PAGE) -> Page[WaitingCall]:
    """Oldest first. The cursor is the number to skip."""
    ids = reports.open_step_ids(tx, skip=skip, limit=limit + 1)
    items = [one(tx, registry, step_id) for step_id in ids[:limit]]
    return Page(items, str(skip + limit) if len(ids) > limit else None)


def one(tx: Transaction, registry: Registry, step_id: str) -> WaitingCall:
    item = inbox.item(tx, registry, step_id)
    step, asks = item.step, item.step.details.get("needs_facts", [])
    if step.state == "unknown" and (view := registry.agent(tx, step.actor, item.run.generation)):
        capability = view.verdict_plan.capabilities.get(step.tool)
        asks = sorted({*capability.may_set, *capability.may_clear}) if capability else []
    rules = [rule for gate in gates(tx, _certified(tx, step)) for rule in gate.rules]
    return WaitingCall(step=step, run=item.run, rules=rules, totals=item.totals, today=item.today, asks=asks)


def forecast(tx: Transaction, registry: Registry, step: StepRecord, arguments: Mapping[str, Any]) -> Forecast:
    """What the run's own plan says to an approval with these arguments, on the state in which the call paused.

    The outcome is "unknown" where it turns on what only a worker has: a default, a secret, a validator or a hook.
    """
    data = _certified(tx, step)
    plan = registry.plan(tx, data["plan"]) if "evidence" in data and step.tool else None
    if plan is None:
        raise BadInput("only the worker can judge this call; it does so before the tool runs")
    if revoked := registry.revocation(tx, step.actor, step.tool):
        return Forecast("deny", f"the call is denied: {revoked.sentence}")
    form = normalized(dict(arguments), step.notes.types)
    if names := [name for name in step.notes.rewritten if form.get(name) != step.arguments.get(name)]:
        return Forecast("unknown", f"the tool's validators or a hook may change {', '.join(names)}. {_LATER}")
    unseen = step.arguments.keys() - form.keys()
    for name in form.keys() - set(step.notes.secret_arguments):
        if MASK in dumps(form[name]):
            form[name] = blanked(form[name], lambda text: MASK in text)
            unseen.add(name)
    verdict = rejudge(plan, {**data["evidence"], "arguments": escaped(form), "approved": True})
    if verdict.outcome == "deny" and unseen and all(finding.status == "unknown" for finding in verdict.deciding):
        return Forecast("unknown", f"the verdict may depend on {', '.join(sorted(unseen))}, not seen here. {_LATER}")
    return Forecast(verdict.outcome, verdict.explanation)


def _certified(tx: Transaction, step: StepRecord) -> Mapping[str, Any]:
    return certificates.get(tx, step.certificate).data if step.certificate else {}
