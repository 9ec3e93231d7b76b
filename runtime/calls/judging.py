"""Step 3 of a call: asks the gate, and turns its verdict into the journal entry that step 4 writes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cc2.arith.resource import exact, inexact
from cc2.compiler.semantics import WITHHELD, call_time, reads_cost

from ..gate import CallRestarted, CallStarted, Event, ProposedCall, ThreadState
from .approvals import ApprovalWait
from .decisions import CertifiedDecision, decide_on_expiry, decide_outside_plan, judge
from .delegation import without_facts
from .interfaces import Caller, Journal, JournalEntry, Judgment, Moment
from .precheck import CheckedCall
from .repeats import decide_on_repeat, repeated_calls
from .requests import CallRequest
from .steps import StepChanges, StepRecord
from .tool_schemas import schema_to_store
from .values import StoredArguments, blanked, bounded


async def judge_call(
    caller: Caller, journal: Journal, step: StepRecord, call: CheckedCall, *, is_coalition_step: bool
) -> Judgment:
    """What will make the step denied, waiting or running. Hold the journal's lock until it is written."""
    history = caller.history
    # The charge for a call that was interrupted holds only for the same arguments.
    restarted = history.overall.open_calls.get(step.id) if call.unchanged else None
    if restarted is not None and call.request.callee:
        # Its verdict was on the state before its callee began, and each call that the callee makes gets its own.
        return Judgment(step, call.actor, lambda _: JournalEntry(step, {"state": "running"}))
    if restarted is not None:
        history = history.without(await journal.thread_events(), step.id)
    state, delegation = history.before_call(call.request.actor, call.request.tool), call.request.delegation
    above = [history.of(path) for path in delegation.paths[:-1]] if delegation else []
    repeated = await repeated_calls(caller, journal, step, call, is_coalition_step=is_coalition_step)

    def entry_at(moment: Moment) -> JournalEntry:
        own, theirs = moment.reading(state), list(map(moment.reading, above))
        return verdict_entry(caller, step, call, own, moment.now, repeated, charged=bool(restarted), above=theirs)

    return Judgment(step, call.actor, entry_at, restarted)


def verdict_entry(
    caller: Caller,
    step: StepRecord,
    call: CheckedCall,
    state: ThreadState,
    now: float,
    repeated: list[StepRecord],
    *,
    charged: bool = False,
    above: Sequence[ThreadState] = (),
) -> JournalEntry:
    """Judges the call in that state. `repeated` are the calls of unknown outcome that it would repeat.

    `above` are the states of a callee's callers, outermost first.
    """
    situations = call.request.delegation.situations if call.request.delegation else (caller.situation,)
    *questions, proposed = (ProposedCall(call.request.tool, call.judged, replace(each, now=now)) for each in situations)
    if step.is_overdue(now):
        return expiry_entry(step)
    # An approval holds only for the same arguments, and for the repeats that were shown with it.
    stands = call.unchanged and all(each.id in step.notes.repeats for each in repeated)
    request, approval, wait = call.request, step.notes.approval if stands else None, step.notes.wait
    if wait is not None and not stands:
        wait = wait.restarted(step.version + 1)
    approved = approval is not None
    settled = approved if wait is None else wait.met
    callers = [
        (each.prepaying(step.parent or "", call.capability.cost), asked)
        for each, asked in zip(above, questions, strict=True)
    ]
    decision = judge(call.actor, state, proposed, caller.masker, approved=settled, stored=call.stored, callers=callers)
    findings = decision.findings
    if decision.outcome != "deny" and above and (overdraft := _past_declared_cost(caller, step, call, above[0])):
        decision = decide_outside_plan(step.tool, call.stored, gate="cost", why=overdraft)
    if decision.outcome == "allow" and call.needs_approval and not approved:
        why = call.needs_approval
        decision = decide_outside_plan(step.tool, call.stored, gate="approval", why=why, outcome="escalate")
    if decision.outcome != "deny":
        decision = decide_on_repeat(step, call, decision, repeated, caller.masker, approved=approved)
    if decision.outcome == "deny":
        return _denial(caller, request, step, call.stored, decision)

    notes = call.notes._replace(approval=None, wait=wait)
    events = [] if charged else abandonment(caller, request, step)
    if decision.outcome == "escalate":
        details = {"rules": decision.data["rules"]}
        if wait is None or step.state == "interrupted":
            # A call that has begun has used its approvals, so this wait is a new one.
            wait = ApprovalWait.begun(now, wait)
        schema = schema_to_store(call, caller.masker)
        notes = notes._replace(wait=wait.asking(findings, step.version + 1), schema=schema)
        if repeated:
            notes = notes._replace(repeats=[each.id for each in repeated])
            details["unknown_outcomes"] = [each.id for each in repeated if each.state == "unknown"]
        changes: StepChanges = {"state": "waiting", "arguments": call.stored, "notes": notes, "details": details}
        waiting = replace(step, **changes)
        if waiting.is_overdue(now):
            return expiry_entry(waiting)._replace(step=step, events=events)
        return JournalEntry(step, changes, decision, events)

    if notes.schema is not None:
        notes = notes._replace(schema=None)
    if approval is not None:
        notes = notes._replace(approval=approval)
        decision = decision._replace(data={**decision.data, "approval": approval._asdict()})
    if wait is not None and wait.given:
        decision = decision._replace(data={**decision.data, "approvals": [each.to_json() for each in wait.given]})
    if charged:
        events.append(CallRestarted(id=step.id, at=call_time(proposed.situation.now)))
    else:
        could_change = call.own_changes
        before = {name: state.beliefs.get(name, state.facts.get(name)) for name in could_change}
        notes = notes._replace(facts_before=before)
        events.append(_charge(caller, step, call, proposed))
    return JournalEntry(step, {"state": "running", "arguments": call.stored, "notes": notes}, decision, events)


def _past_declared_cost(caller: Caller, step: StepRecord, call: CheckedCall, state: ThreadState) -> str | None:
    """Why a callee's call would spend more than a coalition's proof has allowed for its step, if it would."""
    top, team, cost = step.notes.callers[0], caller.history.team, call.capability.cost
    if team is None or not cost or exact(cost) <= (left := state.unspent(top.step)):
        return None
    if not reads_cost(caller.actor(top.agent).gate.plan, team.gates.plan.clauses, top.tool):
        return None
    return f"it costs {cost}, and {inexact(left)} is left of the cost that {top.tool} declares"


def expiry_entry(step: StepRecord) -> JournalEntry:
    """The entry for a step that is past its `expires:`, whatever approvals it has."""
    decision = decide_on_expiry(step)
    notes, details = step.notes._replace(message=decision.explanation), {"rules": decision.data["rules"]}
    return JournalEntry(step, {"state": "denied", "notes": notes, "details": details}, decision)


def denial_outside_plan(
    caller: Caller, request: CallRequest, step: StepRecord, stored: StoredArguments, gate: str, why: str
) -> JournalEntry:
    """The entry for a call that a precheck or a revocation denies."""
    return _denial(caller, request, step, stored, decide_outside_plan(step.tool, stored, gate=gate, why=why))


def abandonment(caller: Caller, request: CallRequest, step: StepRecord) -> list[Event]:
    """The event, if any, that ends an interrupted call which will not restart. It stays charged, its facts in doubt."""
    state = caller.history.of(request.actor)
    if (start := state.open_calls.get(step.id)) is None or caller.history.unknown.is_open(step.id):
        return []
    return [caller.actor(request.actor).gate.failed(state, start)]


def _denial(
    caller: Caller, request: CallRequest, step: StepRecord, stored: StoredArguments, decision: CertifiedDecision
) -> JournalEntry:
    changes: StepChanges = {
        "state": "denied",
        "arguments": stored,
        "notes": step.notes._replace(message=decision.explanation),
        "details": {"rules": decision.data["rules"]},
    }
    return JournalEntry(step, changes, decision, abandonment(caller, request, step))


def _charge(caller: Caller, step: StepRecord, call: CheckedCall, proposed: ProposedCall) -> CallStarted:
    """The event that counts the call against budgets and totals, with no secret in it."""
    if call.secret_texts:
        without = _by_argument(proposed.arguments, lambda value: blanked(value, call.secret_texts.__contains__))
        proposed = replace(proposed, arguments=without)
    start, masked = call.actor.gate.started(step.id, proposed), caller.masker.for_history
    if call.request.callee:
        start = without_facts(start, call.actor.left_to_callee(step.tool))
    if step.parent:
        start = replace(start, callers=tuple(each.agent for each in step.notes.callers), parent=step.parent)
    arguments, given = _by_argument(start.arguments, masked), bounded(masked(start.input), WITHHELD)
    if arguments is start.arguments and given is start.input:
        return start
    return replace(start, arguments=arguments, input=given)


def _by_argument(arguments: Any, withhold: Callable[[Any], Any]) -> Any:
    """The arguments after `withhold`. If it takes them all, their names stay, so that none of them reads as absent."""
    kept = withhold(arguments)
    return {name: WITHHELD for name in arguments if withhold(name) == name} if kept is WITHHELD else kept
