"""The inbox: the steps that wait for a person, each with what that person needs to know to answer it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

from cc2.compiler.semantics import RunningSum

from ..calls import SEPARATOR, StepRecord, ThreadHistory, blanked
from ..gate import ProposedCall, Situation, joint_verdict
from ..observability import MASK
from ..registry import Registry
from ..store import KeyUnavailable, Transaction
from .past import PreviewedCalls
from .pins import Pin, PinCache
from .stored import Run, caught_up, missing_endings, reads, thread_events, thread_key


@dataclass(frozen=True, slots=True)
class CurrentVerdict:
    """What the live revision would say to the same call. `outcome` is allow, deny, escalate or retired."""

    revision: str | None
    outcome: str
    sentence: str


@dataclass(frozen=True, slots=True)
class InboxItem:
    """A waiting step with its run, and the thread's `totals` without it. Only a waiting call has a `today`."""

    step: StepRecord
    run: Run
    totals: Mapping[str, int | float | None]
    today: CurrentVerdict | None

    def to_dict(self) -> dict[str, Any]:
        today = self.today and asdict(self.today)
        return {**self.step.to_dict(), "agent": self.run.identity, "totals": dict(self.totals), "today": today}


def items(tx: Transaction, registry: Registry, run: str | None = None, *, limit: int = 100) -> list[InboxItem]:
    """What waits in one run or in all of them, oldest first."""
    pins = PinCache(registry)
    return [_item(tx, registry, pins, step) for step in reads.waiting(tx, run, limit=limit)]


def item(tx: Transaction, registry: Registry, step_id: str) -> InboxItem:
    return _item(tx, registry, PinCache(registry), reads.step(tx, step_id))


def facts(tx: Transaction, registry: Registry, run_id: str) -> dict[str, bool | None]:
    """The facts of the run's thread as they stand now, under the run's plan."""
    if (run := reads.run(tx, run_id)).erased:
        return {}
    pin = PinCache(registry).at(tx, run.generation, run.kind, run.agent)
    return _history(tx, pin, run).facts()


def _history(tx: Transaction, pin: Pin, run: Run) -> ThreadHistory:
    history = ThreadHistory(pin, thread=run.thread)
    try:
        thread_key(tx, run.thread)
    except KeyUnavailable:
        # A snapshot is encrypted whole, while the events have their facts and costs in clear.
        history.advance(thread_events(tx, run.thread))
    else:
        history = caught_up(tx, pin, history)
    history.advance(missing_endings(tx, history))
    return history


def _item(tx: Transaction, registry: Registry, pins: PinCache, step: StepRecord) -> InboxItem:
    run = reads.run(tx, step.run)
    pin = pins.at(tx, run.generation, run.kind, run.agent)
    totals = _totals(pin, _history(tx, pin, run), step)
    if step.kind != "call" or step.state != "waiting":
        return InboxItem(step, run, totals, None)
    situation = Situation(behavior=run.behavior, input=run.input, user=run.user_id, tenant=run.tenant_id, now=tx.now())
    return InboxItem(step, run, totals, _current_verdict(tx, registry, pins, step, run, situation))


def _totals(pin: Pin, history: ThreadHistory, step: StepRecord) -> dict[str, int | float | None]:
    """What the step's actor has spent and called so far, named as a rule would write each figure."""
    members = pin.actors if history.team is None else history.team.gates.plan.agents
    tally = history.of(step.path if step.parent or step.actor in members else None).tally
    totals = {"spent": _number(sum(tally.spent.values())), "calls": sum(tally.calls.values())}
    if step.tool:
        totals[f"calls({step.tool})"] = tally.calls.get(step.tool, 0)
        summed = pin.gate(step.path).tracked.totals
        for tool, argument in sorted((tool, argument) for tool, arguments in summed.items() for argument in arguments):
            totals[f"total({tool}, {argument})"] = _number(tally.totals.get((tool, argument), RunningSum()).net)
    return totals


def _current_verdict(
    tx: Transaction, registry: Registry, pins: PinCache, step: StepRecord, run: Run, situation: Situation
) -> CurrentVerdict:
    pin = pins.at(tx, registry.current(tx), run.kind, run.agent)
    outermost = step.path.partition(SEPARATOR)[0]
    if pin.team is not None and outermost not in pin.actors and outermost in run.members:
        return CurrentVerdict(None, "retired", f"{outermost} has joined this run, and would be no member of a new one")
    if (pin.plan is None and run.revision) or not pin.has_actor(step.path):
        gone = f"does not delegate to {step.actor} today" if step.parent and pin.plan else "has been retired"
        return CurrentVerdict(None, "retired", f"{run.agent} {gone}; this run keeps its pin")
    if revoked := registry.revocation_over(tx, step.revocable_as):
        return CurrentVerdict(pin.gate(step.path).plan.revision, "deny", revoked.sentence)
    secret = step.notes.secret_arguments
    known = {
        name: item if name in secret else blanked(item, lambda text: MASK in text)
        for name, item in step.arguments.items()
    }
    history = _history(tx, pin, run)
    actor = pin.actor(step.path, history.team.gates if history.team else None)
    past, verdicts = PreviewedCalls(tx, pin.generation, history.callers), []
    above = [reads.step(tx, call.step) for call in step.notes.callers]
    situations = [situation, *(_situation_under(each, situation) for each in above)]
    for judge, made, given in zip((*actor.callers, actor), (*above, step), situations, strict=True):
        given = given if given.behavior in judge.gate.plan.behaviors else replace(given, behavior=None)
        state = history.of(made.path).reading(past)
        state = state.prepaying(step.parent, actor.gate.capability(step.tool).cost) if step.parent else state
        verdicts.append(judge.gate.judge(state, ProposedCall(step.tool, known, given)))
    verdict = joint_verdict(verdicts[-1], verdicts[:-1])
    return CurrentVerdict(actor.gate.plan.revision, verdict.outcome, verdict.sentence)


def _situation_under(delegating: StepRecord, run: Situation) -> Situation:
    behavior = delegating.notes.callee.behavior if delegating.notes.callee else None
    return replace(run, behavior=behavior, input=delegating.arguments)


def _number(amount: int | Fraction | None) -> int | float | None:
    return float(amount) if isinstance(amount, Fraction) else amount
